"""What publishers keep about the reader's organization."""

from typing import Any

from django.contrib import messages
from django.db.models import Count, Max
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_safe

from accounts.models import Agent
from accounts.principals import Principal
from delegation import access
from drivethru import listing_details, login_lookup
from drivethru.actions import preferences
from marketplace.lib.errors import not_found
from marketplace.web import session
from marketplace.web.confirmation import confirm
from marketplace.web.pagination import page_of
from marketplace.web.preference_form import Addition, Correction


@require_safe
@session.member
def suppliers(request: HttpRequest, actor: Principal) -> HttpResponse:
    rows = listing_details.kept_about(actor.organization).values(
        "agent__address", "agent__name", "agent__organization__name"
    )
    counted = rows.annotate(kept=Count("id"), updated_at=Max("updated_at")).order_by("agent__address")
    return render(
        request,
        "about_us/suppliers.html",
        {"page": page_of(request, counted), "logins": login_lookup.held_by(actor.organization)},
    )


@require_safe
@session.member
def about_us(request: HttpRequest, actor: Principal, org: str, slug: str) -> HttpResponse:
    supplier = access.agent_with_preferences(actor, f"{org}/{slug}")
    kept = list(preferences.read(supplier.pk, actor.organization.pk).items())
    return render(request, "about_us/kept.html", {"supplier": supplier, "kept": kept})


@session.manager
def add(request: HttpRequest, actor: Principal, org: str, slug: str) -> HttpResponse:
    supplier = access.agent_with_preferences(actor, f"{org}/{slug}")
    form = Addition(request, preferences.read(supplier.pk, actor.organization.pk))
    back = f"{supplier.get_absolute_url()}about-us/"
    if form.is_valid():
        with form.refusals():
            preferences.correct(actor, supplier, actor.organization.pk, **form.cleaned_data)
            messages.success(request, f"{form.cleaned_data['key']} is added.")
            return redirect(back)
    context = {"form": form, "supplier": supplier, "title": "Add a preference", "back": back}
    return render(request, "about_us/edit.html", context, status=form.status)


def _named(request: HttpRequest, actor: Principal, address: str) -> tuple[Agent, str, Any]:
    supplier, key = access.agent_with_preferences(actor, address), request.GET.get("key", "")
    kept = preferences.read(supplier.pk, actor.organization.pk)
    if key not in kept:
        raise not_found("preference")
    return supplier, key, kept[key]


@session.manager
def correct(request: HttpRequest, actor: Principal, org: str, slug: str) -> HttpResponse:
    supplier, key, value = _named(request, actor, f"{org}/{slug}")
    form, back = Correction(request, value), f"{supplier.get_absolute_url()}about-us/"
    if form.is_valid():
        with form.refusals():
            preferences.correct(actor, supplier, actor.organization.pk, key, form.cleaned_data["value"])
            messages.success(request, f"{key} is corrected.")
            return redirect(back)
    context = {"form": form, "supplier": supplier, "title": f"Correct {key}", "back": back}
    return render(request, "about_us/edit.html", context, status=form.status)


@session.manager
def delete(request: HttpRequest, actor: Principal, org: str, slug: str) -> HttpResponse:
    supplier, key, _ = _named(request, actor, f"{org}/{slug}")
    back = f"{supplier.get_absolute_url()}about-us/"
    if request.method == "POST":
        preferences.correct(actor, supplier, actor.organization.pk, key, None)
        messages.success(request, f"{key} is deleted.")
        # With its last preference goes the right to see a listing that is hidden by now.
        return redirect(back if preferences.read(supplier.pk, actor.organization.pk) else "/preferences/")
    text = f"{supplier.name} will no longer be told this when it serves your calls. It may learn it again."
    return confirm(request, back, title=f"Delete {key}?", text=text, submit="Delete preference")
