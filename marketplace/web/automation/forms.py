"""The forms for a schedule and for a trigger."""

import json
from typing import Any

from django import forms
from django.http import QueryDict
from django.utils import timezone

from accounts.models import Agent
from accounts.principals import Principal
from delegation import policy
from delegation.automation import automations
from delegation.models import Automation
from delegation.parts.automations import automation_entry
from drivethru import kinds
from drivethru.effects import EFFECTS
from drivethru.kinds.offers import CHAT
from marketplace.lib.errors import Refusal
from marketplace.lib.text import human_input, jsonio
from marketplace.web.agents import pages
from marketplace.web.forms import EditForm

_HOW_TO_OPEN = "Once the agent that gets the message has a model, and is connected or bound, you can tick more here."
_REPEATS = {"mon-fri": "Weekdays", "*": "Every day", "cron": "At other times"}


def _calls(agent: Agent) -> list[tuple[str, list[tuple[str, str]]]]:
    """What it may call, by target. A value is the target, a space and the capability."""
    itself = Principal(agent.organization, agent, acts_for="")
    grants = {"": policy.grant(itself, agent.address)} | {each.target.address: each for each in policy.targets(itself)}
    return [
        (
            target or "This agent itself",
            [(f"{target or '.'} {name}", _call_in_words(target, name)) for name in grant.capabilities],
        )
        for target, grant in grants.items()
        if grant.capabilities
    ]


def _call_in_words(target: str, capability: str) -> str:
    return f"Send {target or 'this agent'} a message" if capability == CHAT else f"{capability} at {target or 'itself'}"


class AutomationForm(EditForm):
    name = forms.CharField(label="Name", help_text="Letters, digits and hyphens, such as restock.")
    call = forms.ChoiceField(label="What it does", help_text="It can call what this agent is bound or connected to.")
    message = forms.CharField(label="Message", required=False, widget=forms.Textarea({"rows": 3}))
    arguments = forms.CharField(
        label="Arguments",
        required=False,
        help_text='As JSON, such as {"quantity": 40}. A listing names the arguments of each capability.',
        widget=forms.Textarea({"rows": 4, "class": "mono"}),
    )

    def __init__(self, data: QueryDict | None, agent: Agent, stored: Automation | None) -> None:
        entry = automation_entry(stored) if stored else {}
        super().__init__(data, initial=self.initial_for(entry), state=entry)
        choices: list[Any] = [("", "Choose…"), *(offered := self.possible_calls(agent))]
        if stored:
            self.initial["call"] = chosen = f"{stored.target or '.'} {stored.capability or CHAT}"
            if not any(value == chosen for _, group in offered for value, _ in group):
                choices.append(
                    (chosen, f"{_call_in_words(stored.target, stored.capability or CHAT)} (not available now)")
                )
        self.fields["call"].choices = choices  # type: ignore[attr-defined]

    def possible_calls(self, agent: Agent) -> list[tuple[str, list[tuple[str, str]]]]:
        return _calls(agent)

    def initial_for(self, entry: dict[str, Any]) -> dict[str, Any]:
        return entry | {
            "arguments": json.dumps(entry["arguments"], indent=2, ensure_ascii=False) if "arguments" in entry else ""
        }

    def clean_arguments(self) -> Any:
        try:
            found = jsonio.loads(self.cleaned_data["arguments"] or "{}")
        except Refusal as refusal:
            raise forms.ValidationError(refusal.detail.replace("The body", "This")) from None
        if not isinstance(found, dict):
            raise forms.ValidationError('Write a JSON object, such as {"quantity": 40}.')
        return found

    def clean(self) -> dict[str, Any]:
        given = super().clean()
        if given.get("call", "").endswith(f" {CHAT}") and not given.get("message"):
            self.add_error("message", "Write the message.")
        return given

    def values(self) -> dict[str, Any]:
        given = self.cleaned_data
        target, _, capability = given["call"].partition(" ")
        asked = {"message": given["message"]} if capability == CHAT else {"capability": capability}
        return {"target": target.strip("."), "arguments": given["arguments"], **asked}


class ScheduleForm(AutomationForm):
    repeat = forms.ChoiceField(label="When", choices=list(_REPEATS.items()), widget=forms.RadioSelect)
    time = forms.CharField(label="At", required=False, widget=forms.TextInput({"type": "time"}))
    cron = forms.CharField(
        label="Cron line",
        required=False,
        help_text="Minute, hour, day of the month, month and weekday. 30 8 * * mon is Mondays at 08:30.",
    )
    timezone = forms.CharField(label="Time zone", help_text="Such as Europe/Berlin. It follows daylight saving time.")

    def initial_for(self, entry: dict[str, Any]) -> dict[str, Any]:
        minute, hour, *days = entry.get("cron", "0 6 * * mon-fri").split()
        is_plain = minute.isdecimal() and hour.isdecimal() and days[:2] == ["*", "*"] and days[2] in _REPEATS
        when = {"repeat": days[2], "time": f"{int(hour):02}:{int(minute):02}"} if is_plain else {"repeat": "cron"}
        return {"timezone": timezone.get_current_timezone_name()} | super().initial_for(entry) | when

    def clean(self) -> dict[str, Any]:
        given = super().clean()
        if given.get("repeat", "cron") != "cron":
            try:
                hour, minute = human_input.clock(given["time"]).split(":")[:2]
                given["cron"] = f"{int(minute[:2])} {int(hour)} * * {given['repeat']}"
            except forms.ValidationError:
                self.add_error("time", "Give a time of day, such as 06:00.")
        return given

    def values(self) -> dict[str, Any]:
        return super().values() | {key: self.cleaned_data[key] for key in ("cron", "timezone")}


class TriggerForm(AutomationForm):
    scheme = forms.ChoiceField(
        label="How deliveries are signed",
        widget=forms.RadioSelect,
        initial="standard",
        choices=pages.described(
            {
                "standard": (
                    "Standard Webhooks",
                    "With the headers webhook-id, webhook-timestamp and webhook-signature.",
                ),
                "github": ("As GitHub signs", "With X-Hub-Signature-256. The same body never starts a second call."),
            }
        ),
    )
    secret = forms.CharField(
        label="Secret",
        required=False,
        help_text="Paste the sender's, or leave it empty to have one made. A standard one is whsec_ and base64.",
        widget=forms.PasswordInput({"autocomplete": "off"}, render_value=True),
    )
    renew = forms.BooleanField(label="Make a new secret", required=False)
    chat_tools = forms.MultipleChoiceField(
        label="What the model may use under this trigger's message",
        required=False,
        widget=forms.CheckboxSelectMultiple,
        help_text="A stranger may have written the body, so it gets only this and what is open to any outsider. "
        "Ticking something here opens it to nobody else.",
    )

    def __init__(self, data: QueryDict | None, agent: Agent, stored: Automation | None) -> None:
        super().__init__(data, agent, stored)
        self.fields["arguments"].help_text = "As JSON. A delivery's body gives the rest, and cannot change these."
        self._offer_chat_tools(agent, stored)
        self.fields["message"].help_text = (
            "The body goes beside it as data. A stranger may have written that, so the call counts as an outsider's, "
            "and a hosted model may use no colleague or supplier that is not open to outsiders. "
            + ("Tick any that it needs below." if "chat_tools" in self.fields else _HOW_TO_OPEN)
        )
        if not stored:
            del self.fields["renew"]
            self.fields["name"].help_text += " It becomes part of the trigger's address, so it cannot be changed."
        else:
            del self.fields["name"]
            self.fields["secret"].help_text = "Leave it empty to keep the one that is stored."

    def _offer_chat_tools(self, agent: Agent, stored: Automation | None) -> None:
        """Offers the tools of the hosted agent that gets the message. For a new trigger, that is taken to be its own
        agent.
        """
        colleagues = Agent.objects.filter(organization=agent.organization_id, deleted=False)
        serving = colleagues.filter(address=stored.target).first() if stored and stored.target else agent
        possible = automations.possible_chat_tools(serving) if serving and kinds.of(serving.runtime).is_hosted else {}
        choices = {
            name: (
                " at ".join(name.split(":", 1)[::-1]),
                EFFECTS[possible[name].effect] if name in possible else "Gone",
            )
            for name in (*possible, *(stored.chat_tools if stored else ()))
        }
        self.fields["chat_tools"].choices = pages.described(choices)  # type: ignore[attr-defined]
        if not choices:
            del self.fields["chat_tools"]

    def values(self) -> dict[str, Any]:
        given = self.cleaned_data
        return super().values() | {
            "chat_tools": given.get("chat_tools"),
            "scheme": given["scheme"],
            "secret": given["secret"] or ("" if given.get("renew") else None),
        }
