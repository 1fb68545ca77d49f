"""The form that binds an agent to a drive-thru, or edits that binding."""

import json
from dataclasses import replace
from typing import Any

from django import forms
from django.http import QueryDict
from django.utils.text import get_text_list

from accounts.models import Agent, Organization
from delegation import policy
from delegation.engine import forecast
from drivethru import kinds
from drivethru.effects import EFFECTS
from drivethru.grants import CustomerOffer
from drivethru.models import Binding
from drivethru.protocol import schemas
from drivethru.terms import LISTING
from marketplace.web.agents import pages
from marketplace.web.arguments import schema_description
from marketplace.web.forms import EditForm
from marketplace.web.typed_fields import NumberField

NEW = "+"


class BindingForm(EditForm):
    rare = ("tolerance_percent", "chat_tools")
    agent = forms.ChoiceField(
        label="Agent",
        error_messages={
            "required": "Choose the agent that will call it.",
            "invalid_choice": "That agent was bound or deleted meanwhile. Choose another, or edit its binding.",
        },
    )
    new_agent = forms.CharField(
        label="Name of the new agent",
        required=False,
        help_text="It only calls out, as your script or MCP client. You can give it a runtime later.",
    )
    capabilities = forms.MultipleChoiceField(
        label="Capabilities",
        error_messages={
            "required": "Switch on at least one.",
            "invalid_choice": "%(value)s is no longer offered.",
        },
    )
    confirm = forms.MultipleChoiceField(label="Ask us first", required=False)
    chat_tools = forms.MultipleChoiceField(
        label="What its model may use here for outsiders",
        required=False,
        widget=forms.CheckboxSelectMultiple,
        help_text="While it serves a customer, it has only what you tick, on your account. "
        "Tick only what any outsider may cause.",
    )
    seen = forms.JSONField(widget=forms.HiddenInput, required=False)
    tolerance_percent = NumberField(
        label="Rises that you agree to in advance, in percent (optional)",
        required=False,
        least=0,
        unit="%",
        help_text="With 5, an order that was quoted at 100 can be charged up to 105, within your budgets, "
        "and nobody is asked. Anything more waits for a person.",
    )
    guidance = forms.CharField(
        label="Guidance (optional)",
        required=False,
        help_text="Name the occasion, not the tool: “When the warehouse runs low on workwear”, not “Call place_order”.",
        widget=forms.Textarea({"rows": 3}),
    )

    def __init__(
        self,
        data: QueryDict | None,
        organization: Organization,
        offer: CustomerOffer,
        binding: Binding | None,
        free: list[Agent],
        initial: dict[str, Any],
    ) -> None:
        """`free` are the agents that could be bound, when there is no `binding` to edit."""
        if binding:
            initial = {"capabilities": list(binding.toggles), "confirm": binding.confirm, "guidance": binding.guidance}
            initial |= {"tolerance_percent": binding.tolerance_percent or None, "chat_tools": binding.chat_tools}
        # Switching a capability on accepts its terms, so they too must be as the person saw them.
        self.digests = offer.digests(offer.shown)
        super().__init__(data, initial=initial | {"seen": self.digests}, state=[initial if binding else None])
        self.changed_meanwhile: list[str] = []
        self.organization = organization
        self.offer, self.binding, self.shown = offer, binding, offer.shown
        self.names = list(dict.fromkeys([*self.shown, *(binding.toggles if binding else [])]))
        fields: dict[str, Any] = self.fields
        fields["capabilities"].choices = fields["confirm"].choices = [(name, name) for name in self.names]
        fields["capabilities"].required = bool(self.shown) and not binding
        self.agents = {each.slug: each for each in free}
        choices = [(each.slug, f"{each.name} ({each.address})") for each in free]
        fields["agent"].choices = [
            *([("", "Choose an agent")] if len(free) > 1 else []),
            *choices,
            (NEW, "A new agent"),
        ]
        if binding:
            del fields["agent"], fields["new_agent"]
        if binding and kinds.of(binding.agent.runtime).is_hosted:
            effects = {name: EFFECTS[self.shown[name].effect] if name in self.shown else "Gone" for name in self.names}
            fields["chat_tools"].choices = pages.described({name: (name, each) for name, each in effects.items()})
        else:
            del fields["chat_tools"]
        if not self.has_prices:
            del fields["tolerance_percent"]

    def clean(self) -> dict[str, Any]:
        if self.cleaned_data.get("agent") == NEW and self.cleaned_data.get("new_agent") == "":
            self.add_error("new_agent", "Give the new agent a name.")
        self._check_terms()
        return super().clean()

    def _check_terms(self) -> None:
        """Refuses once if something that is about to be accepted has changed since the form was drawn."""
        seen = given if isinstance(given := self.cleaned_data.get("seen"), dict) else {}
        accepting = [
            name for name in self._ticked("capabilities") if not (self.binding and name in self.binding.toggles)
        ]
        accepting += [] if self.binding else [LISTING]
        self.changed_meanwhile = [name for name in accepting if seen.get(name) != self.digests.get(name)]
        if self.changed_meanwhile:
            self.redraw_with(seen=json.dumps(self.digests))
            names = _and([name or self.offer.listing.agent.name for name in self.changed_meanwhile])
            self.add_error(
                None, f"{names} changed while this form was open, so nothing was saved. Read it again below."
            )

    @property
    def has_prices(self) -> bool:
        return bool(self["tolerance_percent"].value()) or any(each.price for each in self.shown.values())

    def _ticked(self, field: str) -> list[str]:
        ticked = self[field].value() or []
        return [name for name in self.names if name in ticked]

    @property
    def chosen(self) -> Agent | None:
        """None stands for a new agent, or for no choice yet."""
        return self.binding.agent if self.binding else self.agents.get(self["agent"].value())

    def groups(self) -> dict[str, list[dict[str, Any]]]:
        """The toggles by effect, and under "" those that the binding has but the listing no longer shows."""
        shown, offered = self.offer.shown, self.offer.offered
        on, confirmed = self._ticked("capabilities"), self._ticked("confirm")
        paused = self.offer.paused(self.binding) if self.binding else []
        groups: dict[str, list[dict[str, Any]]] = {effect: [] for effect in (*EFFECTS, "")}
        for name in self.names:
            schema = self.offer.schema(shown[name]) if name in shown else None
            required = [each for each in schemas.required_paths(schema) if "." not in each]
            row = {"name": name, "capability": shown.get(name), "required": required}
            row |= {"arguments": schema_description.rows(schema), "has_just_changed": name in self.changed_meanwhile}
            state = {"on": name in on, "confirm": name in confirmed, "paused": name in paused}
            groups[shown[name].effect if name in shown else ""].append({**row, **state, "offered": name in offered})
        return {effect: rows for effect, rows in groups.items() if rows}

    def summary(self) -> str:
        new_name = not self.binding and self["agent"].value() == NEW and self["new_agent"].value()
        who, where = self.chosen.name if self.chosen else new_name or "your agent", self.offer.listing.agent.name
        pending = self.offer.pending_changes(self.binding) if self.binding else None
        paused = pending.paused if pending else []
        on = [name for name in self._ticked("capabilities") if name in self.shown]
        usable = [name for name in on if name not in paused]
        forecasts = self._forecasts(usable)
        needs_person = pending.need_person if pending else []
        asked = [name for name in usable if forecasts[name].asks_buyer or name in needs_person]
        free = [name for name in usable if name not in asked]
        parts = [
            f"{_and(names)} {how}"
            for names, how in ((free, "without asking you"), (asked, "once you approve"))
            if names
        ]
        sentences = [f"At {where}, {who} may use {', and '.join(parts) or 'nothing yet'}."]
        further = {
            "Calls to {} can't be undone.": [name for name in usable if self.shown[name].effect == "irreversible"],
            "You are asked about {} past a budget.": [name for name in free if forecasts[name].is_budgeted],
            "Over an approval tier, {} needs its signatures.": [
                name for name in free if forecasts[name].takes_tier_if_dear
            ],
            "The publisher approves each call to {} first.": [name for name in usable if forecasts[name].asks_seller],
            "Paused until you accept the change: {}.": [name for name in on if name in paused],
        }
        if is_hosted := self.chosen and kinds.of(self.chosen.runtime).is_hosted:
            words = "Its model still asks you before {} once it has read another organization's words."
            further[words] = [name for name in free if forecasts[name].asks_buyer_after_outside_words]
        sentences += [words.format(_and(names)) for words, names in further.items() if names]
        if is_hosted:
            opened = [name for name in self._ticked("chat_tools") if name in on] if self.binding else []
            sentences.append(f"For callers from other organizations it may use {_and(opened) or 'nothing here'}.")
        return " ".join(sentences)

    def _forecasts(self, names: list[str]) -> dict[str, forecast.Forecast]:
        """What the engine would do with a call to each, under the binding as it stands on the form."""
        agent, target = self.chosen or forecast.new_agent(self.organization), self.offer.listing.agent
        binding = Binding(agent=agent, target=target, confirm=self._ticked("confirm"))
        granted = policy.Grant("", target, "binding", self.shown, self.offer.all, "", binding.confirm, self.offer)
        return forecast.of(agent, replace(granted, binding=binding), names)


def _and(names: list[Any]) -> str:
    return str(get_text_list(names, "and"))
