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
from drivethru import browsing, logins
from drivethru.actions import preferences
from marketplace.lib.errors import not_found
from marketplace.web import session
from marketplace.web.confirming import confirm
from marketplace.web.paging import page_of
from marketplace.web.preference_form import Addition, Correction


@require_safe
@session.member
def keepers(request: HttpRequest, actor: Principal) -> HttpResponse:
    rows = browsing.kept_about(actor.organization).values("agent__address", "agent__name", "agent__organization__name")
    counted = rows.annotate(kept=Count("id"), updated_at=Max("updated_at")).order_by("agent__address")
    return render(
        request,
        "about_us/keepers.html",
        {"page": page_of(request, counted), "logins": logins.held_by(actor.organization)},
    )


@require_safe
@session.member
def about_us(request: HttpRequest, actor: Principal, org: str, slug: str) -> HttpResponse:
    keeper = access.keeper_of_preferences(actor, f"{org}/{slug}")
    kept = list(preferences.read(keeper.pk, actor.organization.pk).items())
    return render(request, "about_us/kept.html", {"keeper": keeper, "kept": kept})


@session.manager
def add(request: HttpRequest, actor: Principal, org: str, slug: str) -> HttpResponse:
    keeper = access.keeper_of_preferences(actor, f"{org}/{slug}")
    form = Addition(request, preferences.read(keeper.pk, actor.organization.pk))
    back = f"{keeper.get_absolute_url()}about-us/"
    if form.is_valid():
        with form.refusals():
            preferences.correct(actor, keeper, actor.organization.pk, **form.cleaned_data)
            messages.success(request, f"{form.cleaned_data['key']} is added.")
            return redirect(back)
    context = {"form": form, "keeper": keeper, "title": "Add a preference", "back": back}
    return render(request, "about_us/edit.html", context, status=form.status)


def _named(request: HttpRequest, actor: Principal, address: str) -> tuple[Agent, str, Any]:
    keeper, key = access.keeper_of_preferences(actor, address), request.GET.get("key", "")
    kept = preferences.read(keeper.pk, actor.organization.pk)
    if key not in kept:
        raise not_found("preference")
    return keeper, key, kept[key]


@session.manager
def correct(request: HttpRequest, actor: Principal, org: str, slug: str) -> HttpResponse:
    keeper, key, value = _named(request, actor, f"{org}/{slug}")
    form, back = Correction(request, value), f"{keeper.get_absolute_url()}about-us/"
    if form.is_valid():
        with form.refusals():
            preferences.correct(actor, keeper, actor.organization.pk, key, form.cleaned_data["value"])
            messages.success(request, f"{key} is corrected.")
            return redirect(back)
    context = {"form": form, "keeper": keeper, "title": f"Correct {key}", "back": back}
    return render(request, "about_us/edit.html", context, status=form.status)


@session.manager
def delete(request: HttpRequest, actor: Principal, org: str, slug: str) -> HttpResponse:
    keeper, key, _ = _named(request, actor, f"{org}/{slug}")
    back = f"{keeper.get_absolute_url()}about-us/"
    if request.method == "POST":
        preferences.correct(actor, keeper, actor.organization.pk, key, None)
        messages.success(request, f"{key} is deleted.")
        # With its last preference goes the right to see a listing that is hidden by now.
        return redirect(back if preferences.read(keeper.pk, actor.organization.pk) else "/preferences/")
    text = f"{keeper.name} will no longer be told this when it serves your calls. It may learn it again."
    return confirm(request, back, title=f"Delete {key}?", text=text, submit="Delete preference")
