"""The list of orders, and the serving side's forms for an update and for settling."""

from decimal import Decimal
from typing import Any

from django import forms
from django.contrib import messages
from django.db.models import Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_safe

from accounts.principals import Principal
from delegation import access
from delegation.actions.consequences import Consequence
from delegation.engine import orders, pricing
from delegation.engine.requests import SettleRequest, UpdateRequest
from delegation.models import Call
from drivethru.protocol import money
from marketplace.lib import validation
from marketplace.lib.ids import parse_id
from marketplace.web import session
from marketplace.web.agents import pages
from marketplace.web.calls import tree
from marketplace.web.forms import Form, fingerprint, posted
from marketplace.web.spending.overview import UNSETTLED
from marketplace.web.typed_fields import AmountField, read_amounts

_PAGE = 25
_OUTCOMES = {
    "yes": ("It was placed", "It counts as an order, at its quote."),
    "no": ("It was not placed", "Nothing is charged, and the buyer may send it again."),
}


class Filters(Form):
    reference = forms.CharField(
        label="Order number", required=False, widget=forms.SearchInput({"placeholder": "The buyer's order number"})
    )
    show = forms.ChoiceField(
        required=False,
        choices=[("", "All orders"), ("bought", "Bought"), ("sold", "Sold"), ("unsettled", "Waiting to be settled")],
    )

    def chosen(self, actor: Principal) -> Q:
        ours, orders = Q(caller_org=actor.organization), Q(is_order=True, test=False)
        found = {"": orders, "bought": orders & ours, "sold": orders & ~ours, "unsettled": UNSETTLED}
        reference = self.cleaned_data["reference"]
        return found[self.cleaned_data["show"]] & (
            access.with_reference(actor, reference, "icontains") if reference else Q()
        )


@require_safe
@session.member
def index(request: HttpRequest, actor: Principal) -> HttpResponse:
    form, before = Filters(request.GET), parse_id(request.GET["before"], "page") if request.GET.get("before") else None
    ids = []
    if form.is_valid():  # A whole number is found through its index, and only a part of one by reading the orders.
        whole = form.cleaned_data["reference"]
        is_whole = whole and access.newest(actor, access.with_reference(actor, whole), None, 1)
        ids = access.newest(actor, form.chosen(actor) & (Q(reference=whole) if is_whole else Q()), before, _PAGE + 1)
    context = {"tab": "orders", "form": form, "nodes": tree.listed(actor, ids[:_PAGE])}
    context |= {"older": ids[_PAGE - 1] if ids[_PAGE:] else None}
    return render(request, "spending/orders.html", context, status=form.status)


class UpdateForm(Form):
    word = forms.CharField(
        label="Status (optional)", required=False, max_length=50, help_text="A word, such as shipped."
    )
    text = forms.CharField(label="What has happened", max_length=4000, widget=forms.Textarea({"rows": 3}))

    def __init__(self, request: HttpRequest, call: Call) -> None:
        super().__init__(posted(request))
        self.price = call.price or {}
        if self.price.get("charged"):
            now = money.in_words(self.price["charged"], self.price["currency"])
            self.fields["charged"] = AmountField(
                label=f"Corrected amount in {self.price['currency']} (optional)",
                required=False,
                help_text=f"It is {now} now.",
            )

    def is_confirmed(self) -> bool:
        """A slip in an amount would count against the buyer's budget, so a rise is shown first."""
        amount, currency = self.cleaned_data.get("charged"), self.price.get("currency", "")
        if not amount or Decimal(amount) <= max(Decimal(self.price[each]) for each in ("quoted", "charged")):
            return True
        quote, charge = money.in_words(self.price["quoted"], currency), money.in_words(amount, currency)
        self.consequences = [
            Consequence("loosens", f"The order was quoted at {quote}. The buyer is charged {charge}, and is told.")
        ]
        self.acceptance = fingerprint([charge])
        return self.data.get("accepted") == self.acceptance

    def clean(self) -> dict[str, Any]:
        read_amounts(self, self.price.get("currency", ""))
        return {"status" if name == "word" else name: value for name, value in self.cleaned_data.items()}


class SettleForm(Form):
    placed = forms.ChoiceField(
        label="What your own system says",
        error_messages={"required": "Choose one of the two."},
        widget=forms.RadioSelect,
        choices=pages.described(_OUTCOMES),
    )
    note = forms.CharField(
        label="Note for the buyer (optional)", required=False, max_length=2000, widget=forms.Textarea({"rows": 2})
    )


def _page(request: HttpRequest, call: Call, form: Form, **words: str) -> HttpResponse:
    context = {"form": form, "cancel": call.get_absolute_url(), "back": "The order", **words}
    return render(request, "spending/form.html", context, status=form.status)


@session.manager
def update(request: HttpRequest, actor: Principal, call_id: str) -> HttpResponse:
    call = orders.served(actor, call_id)
    form = UpdateForm(request, call)
    if form.is_valid() and form.is_confirmed():
        with form.refusals():
            orders.post_update(actor, call.pk, validation.parse(UpdateRequest, form.cleaned_data), None)
            messages.success(request, "The update is posted.")
            return redirect(call)
    intro = f"{pricing.in_words(call)}, from {call.public_caller}. They see the update at once."
    return _page(
        request,
        call,
        form,
        title="Post an update to a test order" if call.test else "Post an update",
        intro=intro,
        submit="Post update",
    )


@session.manager
def settle(request: HttpRequest, actor: Principal, call_id: str) -> HttpResponse:
    call, form = orders.served(actor, call_id), SettleForm(posted(request))
    if not (form.is_bound or call.awaits_settling):
        return redirect(call)
    if form.is_valid():
        with form.refusals():
            given = form.cleaned_data
            orders.settle(actor, call.pk, SettleRequest(placed=given["placed"] == "yes", note=given["note"]))
            messages.success(request, "It is settled, and the buyer is told.")
            return redirect(call)
    cost = f" It was quoted at {pricing.quoted(call)}." if call.price else ""
    intro = f"{pricing.in_words(call)}, from {call.public_caller}, was cut off.{cost} You can settle it only once."
    return _page(request, call, form, title="Was this order placed?", intro=intro, submit="Settle")
