"""The box that asks the engine what would happen to an order."""

from dataclasses import dataclass
from typing import Any

from django import forms
from django.db import transaction
from django.db.models import Exists, OuterRef
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import render
from django.utils.text import get_text_list
from django.views.decorators.http import require_safe

from accounts import access
from accounts.models import MANAGERS
from accounts.principals import Principal
from delegation import policy
from delegation.engine import forecast
from delegation.engine.forecast import OrderForecast
from drivethru.models import Binding, Capability
from drivethru.protocol.money import Price
from marketplace.lib.errors import Refusal
from marketplace.web import session
from marketplace.web.calls.quote_panel import budget_lines
from marketplace.web.forms import Form
from marketplace.web.typed_fields import AmountField, read_amounts

_MOST_CAPABILITIES, _MOST_SUPPLIERS = 5, 200


@dataclass(frozen=True)
class Outcome:
    capability: Capability
    price: Price | None
    forecast: OrderForecast
    budgets: list[dict[str, Any]]


class WhatIf(Form):
    who = forms.ChoiceField(label="Who orders")
    supplier = forms.CharField(
        label="At which supplier",
        help_text="Its address, such as northwind/orders.",
        widget=forms.TextInput({"list": "suppliers", "autocapitalize": "none", "spellcheck": "false"}),
    )
    amount = AmountField(label="For how much", help_text="In that supplier's currency.")

    def __init__(self, data: QueryDict | None, actor: Principal) -> None:
        members = actor.organization.memberships.filter(role__in=MANAGERS).select_related("user", "organization")
        agents = [Principal.of_agent(each) for each in access.agents(actor)]
        people = [Principal.person(each) for each in members.order_by("user__email")]
        self.buyers = {each.address: each for each in (*agents, *people)}
        bindings = Binding.objects.filter(agent__organization=actor.organization, target__deleted=False)
        has_prices = Exists(Capability.objects.filter(agent=OuterRef("target"), overrides__contains='"price"'))
        priced_first = bindings.order_by(has_prices.desc(), "target__address")
        bound = list(priced_first.values_list("agent__address", "target__address")[:_MOST_SUPPLIERS])
        self.suppliers = list(dict.fromkeys(target for _, target in bound))
        super().__init__(data, initial=dict(zip(("who", "supplier"), bound[0], strict=True)) if bound else {})
        self.fields["who"].choices = [  # type: ignore[attr-defined]
            (label, [(each.address, each.address.partition("/")[2]) for each in group])
            for label, group in (("Agents", agents), ("People", people))
            if group
        ]
        self.outcomes: list[Outcome] = []
        self.refusal = ""

    def clean(self) -> dict[str, Any]:
        if not self.errors:
            self._ask_engine(self.buyers[self.cleaned_data["who"]], access.normal(self.cleaned_data["supplier"]))
        return self.cleaned_data

    @transaction.atomic
    def _ask_engine(self, buyer: Principal, supplier: str) -> None:
        try:
            granted = policy.grant(buyer, supplier)
        except Refusal:
            how = "It needs a binding to it." if buyer.agent else "It may serve only customers that it has accepted."
            if meant := [each for each in self.suppliers if each.startswith(f"{supplier}/")]:
                how = f"Do you mean {get_text_list(meant[:5], 'or')}?"
            self.refusal = f"{buyer.address} cannot call {supplier[:200]}, or there is no such supplier. {how}"
            return
        offered = sorted(granted.capabilities.values(), key=lambda each: (each.effect == "read", not each.price))
        orders = [each for each in offered if each.price or each.effect == "irreversible"][:_MOST_CAPABILITIES]
        read_amounts(self, next((each.price["currency"] for each in orders if each.price), ""))
        if granted.target.organization_id == buyer.organization.pk:
            self.refusal = f"{supplier} is your own agent, so no budget or tier applies to a call to it."
        elif not orders:
            self.refusal = f"Nothing that {buyer.address} may use at {supplier} has a price or cannot be undone."
        elif not self.errors:
            self.outcomes = [self._outcome(buyer, granted, each) for each in orders]

    def _outcome(self, buyer: Principal, granted: policy.Grant, capability: Capability) -> Outcome:
        order, terms = forecast.unsaved_order(buyer, granted, capability), capability.price
        order.test = granted.is_in_test_mode
        price = Price.of(terms.get("fixed", self.cleaned_data["amount"]), terms["currency"]) if terms else None
        found = forecast.of_order(order, granted, capability, price, {buyer.user.pk} if buyer.user else set())
        return Outcome(capability, price, found, budget_lines(order, price) if price else [])


@require_safe
@session.member
def answer(request: HttpRequest, actor: Principal) -> HttpResponse:
    form = WhatIf(request.GET, actor)
    form.is_valid()
    return render(request, "spending/what_if.html", {"form": form}, status=form.status)
