"""The form for a hook."""

from typing import Any

from django import forms
from django.http import QueryDict

from accounts import access
from accounts.models import Agent
from accounts.principals import Principal
from delegation import policy
from delegation.automation import hook_checks
from delegation.engine import hooks
from delegation.models import Automation
from drivethru import grants
from drivethru.effects import EFFECTS
from marketplace.web.agents import pages
from marketplace.web.automation.forms import AutomationForm

_STAGES = {
    "before": (
        "Before a call is sent, as a check",
        "It must only read. A result with allow: true lets the call go on, and allow: false refuses it with the "
        "result's reason. On anything else, a person decides.",
    ),
    "after": ("After a call has ended", "It runs once for each call, such as to book an order."),
}


def _possible_subjects(agent: Agent) -> dict[str, str]:
    served = {name: f"{name}, when this agent serves it" for name in grants.capabilities(agent)}
    made = {
        f"{granted.target.address}:{name}": f"{name} at {granted.target.address}"
        for granted in policy.targets(Principal(agent.organization, agent, acts_for=""))
        for name in granted.capabilities
    }
    return ({hooks.EVERYTHING: "Every call that this agent serves"} if served else {}) | served | made


class HookForm(AutomationForm):
    stage = forms.ChoiceField(label="When it runs", choices=pages.described(_STAGES), widget=forms.RadioSelect)
    calls = forms.MultipleChoiceField(label="For which calls", widget=forms.CheckboxSelectMultiple)
    on = forms.MultipleChoiceField(
        label="If the call has",
        required=False,
        choices=[(each, each.capitalize()) for each in hook_checks.ENDINGS],
        widget=forms.CheckboxSelectMultiple,
    )
    field_order = ("name", "stage", "calls", "on", "call", "arguments")

    def __init__(self, data: QueryDict | None, agent: Agent, stored: Automation | None) -> None:
        super().__init__(data, agent, stored)
        gone = {each: f"{each} (not available now)" for each in self.initial["calls"]}
        self.fields["calls"].choices = list((gone | _possible_subjects(agent)).items())  # type: ignore[attr-defined]
        self.fields["name"].help_text = "Letters, digits and hyphens, such as credit-check."
        self.fields["call"].help_text = "It can call this agent itself, or any colleague."
        self.fields["arguments"].help_text = (
            'As JSON, such as {"customer": "{customer_reference}", "amount": "{price.quoted}"}. '
            f"The slots are {', '.join(hooks.SLOTS)}, and afterwards {' and '.join(hooks.LATER_SLOTS)}. "
            "Left empty, the hook is sent all of them as the one argument event."
        )
        del self.fields["message"]
        if stored:
            del self.fields["name"]

    def possible_calls(self, agent: Agent) -> list[tuple[str, list[tuple[str, str]]]]:
        colleagues = list(access.live_agents().filter(organization=agent.organization_id).order_by("address"))
        offered, groups = grants.capabilities_of(each.pk for each in colleagues), []
        for each in colleagues:
            target = "." if each == agent else each.address
            usable = (one for one in offered[each.pk].values() if not one.is_chat)
            if choices := [(f"{target} {one}", f"{one} at {each} ({EFFECTS[one.effect].lower()})") for one in usable]:
                groups.append((each.address, choices))
        return groups

    def initial_for(self, entry: dict[str, Any]) -> dict[str, Any]:
        stage = "after" if "after" in entry else "before"
        return {"stage": stage, "calls": entry.get(stage, []), "on": ["completed"]} | super().initial_for(entry)

    def clean(self) -> dict[str, Any]:
        given = super().clean()
        if given.get("stage") == "after" and not given.get("on"):
            self.add_error("on", "Tick at least one.")
        return given

    def values(self) -> dict[str, Any]:
        given = self.cleaned_data
        is_usual = given["stage"] == "before" or given["on"] == ["completed"]
        return super().values() | {given["stage"]: given["calls"], "on": [] if is_usual else given["on"]}
