"""Exporting and erasing what the organization holds about one customer."""

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import redirect, render
from django.views.decorators.http import require_safe

from accounts.principals import Principal
from delegation.actions.erasure import customer_erasure
from delegation.actions.erasure.customer_data import CustomerRecords
from delegation.models import erased_by
from delegation.reports import customer_export
from marketplace.lib.errors import Refusal
from marketplace.web import session
from marketplace.web.confirmation import Deletion, confirm
from marketplace.web.forms import Form


class Choice(Form):
    customer = forms.CharField(
        label="Customer",
        help_text="Its short name, which starts its agents' addresses. This also works for a former customer.",
        widget=forms.TextInput({"autocapitalize": "none", "spellcheck": "false"}),
    )


@require_safe
@session.manager
def index(request: HttpRequest, actor: Principal) -> HttpResponse:
    form, found = Choice(request.GET if "customer" in request.GET else None), {}
    if form.is_valid():
        try:
            held = CustomerRecords.of(actor, form.cleaned_data["customer"].partition("/")[0])
        except Refusal as refusal:
            form.add_error("customer", refusal.detail if refusal.field else "No organization has that short name.")
        else:
            erased = held.calls.filter(erased_by(actor.organization.pk)).count()
            found = {"held": held, "erased": erased, "open_calls": customer_erasure.open_calls(held)}
    return render(request, "settings/customer_data.html", {"form": form, **found}, status=form.status)


@require_safe
@session.manager
def export(request: HttpRequest, actor: Principal, customer: str) -> HttpResponseBase:
    return customer_export.download(actor, customer)


@session.manager
def erase(request: HttpRequest, actor: Principal, customer: str) -> HttpResponse:
    actor.must_own()
    named = CustomerRecords.of(actor, customer).customer
    form, back = Deletion(request, "customer", named.slug), f"/settings/customers/?customer={named.slug}"
    if form.is_valid():
        with form.refusals():
            customer_erasure.erase(actor, customer)
            messages.success(request, f"What you held about {named.name} is erased.")
            return redirect(back)
    stops = [
        "Messages, arguments, results, files, questions and notes are blanked, in its calls and in those made for it.",
        "Its preferences and your reference for it are removed.",
        "So are standing answers that were saved from its calls, and its standing approvals that name exact values.",
        "Its pinned arguments are removed, which closes the capabilities that need them until you set them again.",
        "Ids, times, amounts and who approved stay, so your statements and limits do not change.",
        "It keeps its own record of the calls that it made, and so does any supplier that you called for it.",
        "It is not blocked, and can go on using the rest.",
    ]
    text = "This can't be undone. Export its data first if you must hand that over."
    return confirm(
        request, back, form, title=f"Erase {named.name}'s data?", text=text, stops=stops, submit="Erase data"
    )
