"""The forms by which each side speaks about an order: updates, claims, cancelling and settling."""

from decimal import Decimal
from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST, require_safe

from accounts.principals import Principal
from delegation import access
from delegation.engine import order_updates, orders
from delegation.engine.requests import (
    MAX_NOTE_LENGTH,
    MAX_REFERENCE_LENGTH,
    MAX_STATUS_LENGTH,
    MAX_UPDATE_LENGTH,
    SettleRequest,
    UpdateRequest,
)
from delegation.models import Call, ClaimStatus, Side
from drivethru.protocol import money
from marketplace.lib.errors import Refusal, one
from marketplace.lib.ids import parse_id
from marketplace.lib.validation import parsing
from marketplace.web import files, session
from marketplace.web.agents import pages
from marketplace.web.forms import Form, fingerprint, posted
from marketplace.web.typed_fields import AmountField, read_amounts

_OUTCOMES = {
    "yes": ("It was placed", "It counts as an order, at its quote."),
    "no": ("It was not placed", "Nothing is charged, and the buyer may send it again."),
}
_MOVED_ON = "This order has changed since you opened the form, so nothing was sent. Read how it stands above."


def _text_field(label: str) -> forms.CharField:
    return forms.CharField(label=label, max_length=MAX_UPDATE_LENGTH, widget=forms.Textarea({"rows": 3}))


def _uploads_field(help_text: str) -> files.UploadsField:
    return files.UploadsField(label="Files (optional)", required=False, help_text=help_text)


class OrderForm(Form):
    """Posts an update. One that changes the amount is refused once if the amount or the claim has moved meanwhile."""

    title = submit = ""
    when_recorded: tuple[str, str] = ("", "")
    """Its title and explanation when the buyer records what an outside supplier has said."""
    cancels = False
    awaits_return = True
    """Its draft is kept while the writer goes to look at the order."""
    standing = forms.CharField(widget=forms.HiddenInput, required=False)

    def __init__(self, request: HttpRequest, call: Call, side: Side) -> None:
        super().__init__(posted(request), request.FILES or None)
        self.call, self.side, order = call, side, call.order
        state = order and [order.quoted, order.charged, order.claim_side, order.claim_amount, order.is_canceled]
        self.fields["standing"].initial = fingerprint(state)

    def obstacle(self) -> str:
        """Why this form cannot be used on the order as it stands. It is empty if it can."""
        return ""

    def explanation(self) -> str:
        return "The buyer is told at once."

    def is_confirmed(self) -> bool:
        return True

    def clean(self) -> dict[str, Any]:
        given = self.cleaned_data
        read_amounts(self, self.call.price.currency if self.call.price else "")
        if given.pop("standing") != self.fields["standing"].initial and (self.cancels or given.get("charged")):
            self.redraw_with(standing=self.fields["standing"].initial)
            self.add_error(None, _MOVED_ON)
        return given

    def update_request(self) -> UpdateRequest:
        names = {"word": "status", "uploads": "files"}
        given = {names.get(name, name): value for name, value in self.cleaned_data.items() if value}
        return parsing.parse(UpdateRequest, given | {"cancel": self.cancels}, by_field=True)


class UpdateForm(OrderForm):
    title, submit = "Post an update", "Post update"
    when_recorded = "Record an update", "Write down what the supplier has told you. Nothing is sent to them."
    word = forms.CharField(
        label="Status (optional)", required=False, max_length=MAX_STATUS_LENGTH, help_text="A word, such as shipped."
    )
    text = _text_field("What has happened")
    invoice = forms.CharField(label="Invoice number (optional)", required=False, max_length=MAX_REFERENCE_LENGTH)
    uploads = _uploads_field("Such as the invoice or a delivery note.")


class AmountForm(OrderForm):
    title, submit = "Change the amount", "Change the amount"
    when_recorded = "Record a new amount", "A lower total applies at once. A higher one goes to your inbox as a claim."
    charged = AmountField()
    text = _text_field("Why")

    def __init__(self, request: HttpRequest, call: Call, side: Side) -> None:
        super().__init__(request, call, side)
        self.fields["charged"].label = f"New total in {call.price and call.price.currency}"
        self.fields["charged"].help_text = "For the whole order, and not the difference."

    def obstacle(self) -> str:
        return orders.why_amount_cannot_change(self.call, self.side, cancels=False)

    def explanation(self) -> str:
        return "A lower total applies at once. A higher one counts only once the buyer has agreed to it."

    def is_confirmed(self) -> bool:
        """Whether the seller has confirmed a lower total. It cannot undo one alone, so the amount is shown first."""
        before, amount = self.call.price, self.cleaned_data["charged"]
        if before is None or Decimal(amount) >= Decimal(before.amount):
            return True
        lower = money.in_words(amount, before.currency)
        words = f"The order goes from {before} to {lower}. Only the buyer can agree to raise it again."
        self.consequences, self.acceptance = [words], fingerprint([words])
        return self.data.get("accepted") == self.acceptance


class ProblemForm(OrderForm):
    title, submit = "Report a problem", "Send to the supplier"
    text = _text_field("What is wrong")
    charged = AmountField(required=False, help_text="For the whole order. Leave it empty if the amount is right.")
    uploads = _uploads_field("Such as a photo of the damage.")

    def __init__(self, request: HttpRequest, call: Call, side: Side) -> None:
        super().__init__(request, call, side)
        if call.price and not orders.why_amount_cannot_change(call, side, cancels=False):
            self.fields["charged"].label = f"The total that you should pay, in {call.price.currency} (optional)"
        elif not self.data.get("charged"):
            del self.fields["charged"]

    def explanation(self) -> str:
        if "charged" not in self.fields:
            return "The supplier is told at once."
        return "The supplier is told at once. A lower total counts only once they have accepted it."


class CancelForm(OrderForm):
    cancels = True
    when_recorded = "Record a cancellation", "Nothing is sent to the supplier. Do this only once they have canceled it."
    text = _text_field("Why")

    def __init__(self, request: HttpRequest, call: Call, side: Side) -> None:
        super().__init__(request, call, side)
        self.title = self.submit = "Ask to cancel" if side == Side.CALLING else "Cancel the order"

    def obstacle(self) -> str:
        if self.call.order and self.call.order.is_canceled:
            return "This order is canceled already."
        return orders.why_amount_cannot_change(self.call, self.side, cancels=True)

    def explanation(self) -> str:
        if self.side == Side.CALLING:
            return "The order and its charge stand until the supplier accepts."
        return "It is canceled at once, and charged nothing. Only the buyer can agree to a charge after that."


class SettleForm(Form):
    placed = forms.ChoiceField(
        label="What the supplier's own system says",
        error_messages={"required": "Choose one of the two."},
        widget=forms.RadioSelect,
        choices=pages.described(_OUTCOMES),
    )
    note = forms.CharField(
        label="Note (optional)", required=False, max_length=MAX_NOTE_LENGTH, widget=forms.Textarea({"rows": 2})
    )


def _page(request: HttpRequest, call: Call, form: Form, **words: str) -> HttpResponse:
    context = {"form": form, "cancel": call.get_absolute_url(), "back": "The order", "leave": "Go back", **words}
    return render(request, "spending/form.html", context, status=form.status)


def _standing(call: Call, side: Side) -> str:
    """How the order stands now, for the top of a form."""
    order, name = call.order, f"The {order_updates.order_name(call)}"
    name += f", from {call.public_caller}," if side == Side.SERVING else ""
    if order is None or order.price is None:
        return f"{name} has no price."
    said = f"{name} is {'charged' if order.charged else 'quoted at'} {order.price}."
    if order.claim_status:
        whose = "Your" if order.claim_side == side else "Their"
        asked = (
            "to cancel it"
            if order.claim_cancels
            else f"for {money.in_words(order.claim_amount or '0', order.currency)}"
        )
        said += f" {whose} claim {asked} {'is open' if order.claim_status == ClaimStatus.OPEN else 'was rejected'}."
    return said


def _post(request: HttpRequest, actor: Principal, call_id: str, kind: type[OrderForm], only: str = "") -> HttpResponse:
    call, side = orders.call_and_side(actor, call_id)
    if only not in ("", side):
        raise Refusal("forbidden", f"Only the {'supplier' if only == Side.SERVING else 'buyer'} can do that.")
    form = kind(request, call, side)
    if not form.is_bound and (obstacle := form.obstacle()):
        messages.warning(request, obstacle)
        return redirect(call)
    if form.is_valid() and form.is_confirmed():
        with form.refusals(files="uploads", status="word"):
            update, _ = orders.post_update(actor, call.pk, form.update_request(), None)
            messages.success(request, _outcome(side, update.is_claim, update.cancel, update.charged, call))
            return redirect(call)
    title, explanation, submit = form.title, form.explanation(), form.submit
    if side == Side.SERVING and call.is_recorded_by_buyer:
        (title, explanation), submit = form.when_recorded, "Record it"
    title = f"{title}: a test order" if call.test else title
    return _page(request, call, form, title=title, intro=f"{_standing(call, side)} {explanation}", submit=submit)


def _outcome(side: Side, is_claim: bool, cancels: bool, charged: str | None, call: Call) -> str:
    if is_claim and call.is_recorded_by_buyer:
        return "It is recorded as the supplier's claim. Nothing changes until that is accepted in your inbox."
    if is_claim:
        other = "supplier" if side == Side.CALLING else "buyer"
        return f"Your claim is sent. Nothing changes until the {other} accepts it."
    if cancels:
        return "The order is canceled."
    if charged and call.price:
        is_same = call.order and call.order.charged and Decimal(charged) == Decimal(call.price.amount)
        withdrawn = "Your claim is withdrawn. " if call.order and call.order.claim_side == side else ""
        amount = money.in_words(charged, call.price.currency)
        return f"{withdrawn}The order {'stays' if is_same else 'is now'} charged {amount}."
    if side == Side.CALLING:
        return "Your report is on its way to the supplier."
    return "The update is recorded." if call.is_recorded_by_buyer else "The update is posted."


@session.manager
def update(request: HttpRequest, actor: Principal, call_id: str) -> HttpResponse:
    return _post(request, actor, call_id, UpdateForm, Side.SERVING)


@session.manager
def change_amount(request: HttpRequest, actor: Principal, call_id: str) -> HttpResponse:
    return _post(request, actor, call_id, AmountForm, Side.SERVING)


@session.manager
def report_problem(request: HttpRequest, actor: Principal, call_id: str) -> HttpResponse:
    return _post(request, actor, call_id, ProblemForm, Side.CALLING)


@session.manager
def cancel_order(request: HttpRequest, actor: Principal, call_id: str) -> HttpResponse:
    return _post(request, actor, call_id, CancelForm)


@require_POST
@session.manager
def withdraw_claim(request: HttpRequest, actor: Principal, call_id: str) -> HttpResponse:
    call, side = orders.call_and_side(actor, call_id)
    if call.order and call.price and call.order.claim_side == side:
        orders.post_update(
            actor, call.pk, UpdateRequest(text="The claim is withdrawn.", charged=call.price.amount), None
        )
        messages.success(request, "Your claim is withdrawn.")
    else:
        messages.warning(request, "You no longer have a claim on this order, so nothing was changed.")
    return redirect(call)


@session.manager
def settle(request: HttpRequest, actor: Principal, call_id: str) -> HttpResponse:
    call, form = orders.to_settle(actor, call_id), SettleForm(posted(request))
    if not (form.is_bound or call.awaits_settling):
        return redirect(call)
    if form.is_valid():
        with form.refusals():
            given = form.cleaned_data
            orders.settle(actor, call.pk, SettleRequest(placed=given["placed"] == "yes", note=given["note"]))
            is_seller = actor.organization.pk == call.target_org_id
            messages.success(request, "It is settled, and the buyer is told." if is_seller else "It is settled.")
            return redirect(call)
    cost = f" It was quoted at {call.price}." if call.price else ""
    name = order_updates.order_name(call)
    intro = f"The {name}, from {call.public_caller}, was cut off.{cost} You can settle it only once."
    return _page(request, call, form, title="Was this order placed?", intro=intro, submit="Settle")


@require_safe
@session.member
def download(request: HttpRequest, actor: Principal, call_id: str, update_id: str, index: int) -> HttpResponse:
    found = one(access.call(actor, call_id).updates.filter(pk=parse_id(update_id, "update")), "update")
    return files.download(found.seen_by(actor.organization.pk).files, index)
