"""The list of orders."""

from django import forms
from django.db.models import Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from accounts.principals import Principal
from delegation import access
from marketplace.lib.ids import parse_id
from marketplace.web import session
from marketplace.web.calls import tree
from marketplace.web.forms import Form
from marketplace.web.spending.overview import UNSETTLED

_PAGE = 25


class Filters(Form):
    reference = forms.CharField(
        label="Order number", required=False, widget=forms.SearchInput({"placeholder": "The buyer's order number"})
    )
    show = forms.ChoiceField(
        required=False,
        choices=[
            ("", "All orders"),
            ("bought", "Bought"),
            ("sold", "Sold"),
            ("unsettled", "Waiting to be settled"),
            ("claims", "With a claim or a dispute"),
        ],
    )

    def chosen(self, actor: Principal) -> Q:
        ours, orders = Q(caller_org=actor.organization), Q(is_order=True, test=False)
        found = {"": orders, "bought": orders & ours, "sold": orders & ~ours, "unsettled": UNSETTLED}
        found["claims"] = orders & Q(order__claim_status__gt="")
        return found[self.cleaned_data["show"]] & self._numbered(actor)

    def _numbered(self, actor: Principal) -> Q:
        """A whole number is found through its index, and only a part of one by reading the orders."""
        if not (reference := self.cleaned_data["reference"]):
            return Q()
        whole = access.with_reference(actor, reference)
        return whole if access.newest(actor, whole, None, 1) else access.with_part_of_reference(actor, reference)


@require_safe
@session.member
def index(request: HttpRequest, actor: Principal) -> HttpResponse:
    form, before = Filters(request.GET), parse_id(request.GET["before"], "page") if request.GET.get("before") else None
    ids = access.newest(actor, form.chosen(actor), before, _PAGE + 1) if form.is_valid() else []
    context = {"tab": "orders", "form": form, "nodes": tree.listed(actor, ids[:_PAGE])}
    context |= {"older": ids[_PAGE - 1] if ids[_PAGE:] else None}
    return render(request, "spending/orders.html", context, status=form.status)
