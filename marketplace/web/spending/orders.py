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
