"""Setting a capability's price."""

from contextlib import nullcontext
from typing import Any

from django import forms
from django.http import HttpRequest, HttpResponse, QueryDict

from accounts.models import Agent
from accounts.principals import Principal
from delegation.actions import suppliers
from drivethru import grants
from drivethru.actions import prices
from drivethru.models import Capability
from marketplace.lib.errors import one
from marketplace.web.agents import pages
from marketplace.web.forms import EditForm, posted
from marketplace.web.typed_fields import AmountField, CurrencyField, read_amounts

_WAYS = {
    "none": ("No price", "A buyer's budgets cannot count it."),
    "fixed": ("A fixed price", "The same amount for every call that completes."),
    "quote": ("Quoted for each order", "We ask another of your capabilities for the price, before any approval."),
}
_NEEDS = {"none": (), "fixed": ("fixed", "currency"), "quote": ("quote", "amount", "currency")}
_MISSING = {
    "fixed": "Give the amount.",
    "quote": "Choose the capability that gives the quote.",
    "amount": "Say where the amount is in the quote's data.",
    "currency": "Give the currency, such as EUR.",
}


class PriceForm(EditForm):
    way = forms.ChoiceField(label="What a call costs", widget=forms.RadioSelect, choices=pages.described(_WAYS))
    fixed = AmountField(label="Amount", required=False)
    quote = forms.ChoiceField(
        label="Quoted by",
        required=False,
        help_text="It must only read, and gets those of the order's arguments that it takes. Buyers see only the "
        "amount. Publish it too, and they can compare what else it says, such as a delivery date.",
    )
    amount = forms.CharField(
        label="Where the amount is",
        required=False,
        help_text="Its place in the reply's data, such as total. The order's own reply is read there too.",
        widget=forms.TextInput({"autocapitalize": "none", "spellcheck": "false"}),
    )
    ignores = forms.CharField(
        label="Arguments that do not affect the price (optional)",
        required=False,
        help_text="The quote must take every number and list that the order takes, apart from those named here. "
        "Put commas between them.",
        widget=forms.TextInput({"autocapitalize": "none", "spellcheck": "false"}),
    )
    currency = CurrencyField(required=False)

    def __init__(self, data: QueryDict | None, agent: Agent, capability: Capability) -> None:
        price = capability.price | {"ignores": ", ".join(capability.price.get("ignores", ()))}
        super().__init__(data, initial=price | {"way": next((each for each in _WAYS if each in price), "none")})
        offered = grants.capabilities(agent).values()
        reads = [each.name for each in offered if each.own_effect == "read" and not each.is_chat and each != capability]
        first = "Choose…" if reads else "This agent has no capability that only reads"
        self.fields["quote"].choices = [("", first), *((each, each) for each in reads)]  # type: ignore[attr-defined]

    def word_for_buyer(self) -> None:
        """For an outside supplier, it is the buyer who states the price."""
        ways = _WAYS | {
            "none": ("No price", "Your budgets cannot count it."),
            "quote": (
                "Quoted for each order",
                "We ask another of its capabilities for the price, before any approval.",
            ),
        }
        self.fields["way"].choices = pages.described(ways)  # type: ignore[attr-defined]
        self.fields["quote"].help_text = "It must only read, and gets those of the order's arguments that it takes."

    def clean(self) -> dict[str, Any]:
        given = super().clean()
        read_amounts(self, given.get("currency", ""))
        needed = _NEEDS.get(given.get("way", ""), ())
        for name in _NEEDS["fixed"] + _NEEDS["quote"]:
            if name not in needed:
                self.errors.pop(name, None)
            elif not given.get(name) and name not in self.errors:
                self.add_error(name, _MISSING[name])
        ignores = [name.strip() for name in given.get("ignores", "").split(",") if name.strip() and "quote" in needed]
        return {name: given.get(name) for name in needed} | {"ignores": ignores}


@pages.agent_manager_view
def edit(request: HttpRequest, actor: Principal, agent: Agent) -> HttpResponse:
    capability = one(Capability.objects.filter(agent=agent, name=request.GET.get("of", "")), "capability")
    form = PriceForm(posted(request), agent, capability)
    is_supplier = agent.is_outside_supplier

    def save() -> None:
        with suppliers.changed_by_buyer(actor, agent) if is_supplier else nullcontext():
            prices.set_price(actor, agent, capability.name, form.cleaned_data)

    if is_supplier:
        form.word_for_buyer()
    if form.is_valid() and form.save_once_accepted([actor.organization if is_supplier else agent], save):
        return pages.done(request, agent, "capabilities/", f"The price for “{capability}” is saved.")
    intro = "We record what each call costs, for budgets and statements, and move no money. " + (
        f"{agent.name} does not see what you state here. It applies to your next order."
        if is_supplier
        else "A lower price applies at once. Any other change waits until each bound buyer accepts it."
    )
    return pages.form_page(request, agent, "capabilities/", form, title=f"The price for “{capability}”", intro=intro)
