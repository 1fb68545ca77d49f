"""Reporting a listing to the site's staff."""

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from accounts.models import User
from delegation.actions import moderation
from drivethru import grants
from drivethru.models import Report
from marketplace.lib.errors import not_found
from marketplace.web import session
from marketplace.web.directory.paths import listing_path
from marketplace.web.forms import Form, posted


class ReportForm(Form):
    reason = forms.ChoiceField(
        label="Reason",
        choices=Report.Reason.choices,
        widget=forms.RadioSelect,
        error_messages={"required": "Choose a reason."},
    )
    details = forms.CharField(
        label="Details (optional)",
        required=False,
        max_length=2000,
        help_text="Say what happened, and how the staff can check it.",
        widget=forms.Textarea({"rows": 4}),
    )


@session.signed_in
def report(request: HttpRequest, user: User, org: str, slug: str) -> HttpResponse:
    actor, form = session.acting(request), ReportForm(posted(request))
    listing = grants.visible_offer(f"{org}/{slug}", actor.organization if actor else None).listing
    if listing.agent.is_outside_supplier:  # Only its buyer can see it, so it is no matter for the site's staff.
        raise not_found("page")
    back = listing_path(request, listing.agent)
    if form.is_valid():
        with form.refusals():
            moderation.report(user, listing, **form.cleaned_data)
            messages.success(request, "Thank you. Your report is with the site's staff.")
            return redirect(back)
    context = {"form": form, "target": listing.agent, "back": back}
    return render(request, "listing/report.html", context, status=form.status)
