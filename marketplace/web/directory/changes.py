"""The page that shows what a publisher has changed about a binding's terms, and accepts that."""

import json
from collections.abc import Iterable

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from accounts.principals import Principal
from drivethru import grants, listing_details
from drivethru.actions.accepting_terms import accept_changes
from drivethru.grants import CustomerOffer
from drivethru.models import Binding
from drivethru.terms import PendingChanges
from marketplace.web import session
from marketplace.web.directory.paths import binding_path
from marketplace.web.forms import Form


class Acceptance(Form):
    seen = forms.JSONField()

    def clean_seen(self) -> dict[str, str]:
        """Reads which terms the person saw. With `only`, they pressed the button of one section."""
        if not isinstance(seen := self.cleaned_data["seen"], dict):
            raise forms.ValidationError("Reload the page, and try again.")
        return {name: digest for name, digest in seen.items() if self.data.get("only", name) == name}


def pending_for(offer: CustomerOffer, bindings: Iterable[Binding]) -> list[tuple[Binding, PendingChanges]]:
    """For `listing/change.html`: each of these bindings that has changes to accept."""
    return [(binding, pending) for binding in bindings if (pending := offer.pending_changes(binding))]


@session.member
def show(request: HttpRequest, actor: Principal, org: str, slug: str) -> HttpResponse:
    binding = listing_details.binding(actor, f"{org}/{slug}", request.GET.get("agent", ""))
    if request.method == "POST":
        actor.must_manage(binding.agent.organization_id)
        return _accept(request, actor, binding)
    pending = grants.visible_offer(binding.target.address, actor.organization).pending_changes(binding)
    context = {
        "binding": binding,
        "binding_path": binding_path(binding.target, binding.agent),
        "pending": pending,
        "sections": [(name, pending.differences_of(name)) for name in pending.digests],
        "seen": json.dumps(pending.digests),
    }
    return render(request, "binding/changes.html", context)


def _accept(request: HttpRequest, actor: Principal, binding: Binding) -> HttpResponse:
    form = Acceptance(request.POST)
    if form.is_valid():
        with form.refusals():
            accept_changes(actor, binding, form.cleaned_data["seen"])
            messages.success(request, f"The change is accepted for {binding.agent.name}.")
            return redirect(binding.changes_path if "only" in request.POST else binding.agent)
    for errors in form.errors.values():
        messages.error(request, str(errors[0]))
    return redirect(binding.changes_path)
