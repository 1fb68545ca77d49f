"""A paused capability: what changed, and accepting that."""

import json
from collections.abc import Iterable
from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.views.decorators.http import require_POST

from accounts.principals import Principal
from drivethru import browsing
from drivethru.actions.changes import accept_change
from drivethru.grants import Menu
from drivethru.models import Binding
from marketplace.web import session
from marketplace.web.directory.paths import binding_path
from marketplace.web.forms import Form


class Acceptance(Form):
    capability = forms.CharField(strip=False)
    seen = forms.JSONField()


def changes(menu: Menu, bindings: Iterable[Binding]) -> list[dict[str, Any]]:
    """For `listing/change.html`."""
    return [
        {"agent": binding.agent, "name": name, "seen": json.dumps(change["after"]), **change}
        for binding in bindings
        for name, change in menu.paused(binding).items()
    ]


@require_POST
@session.manager
def accept(request: HttpRequest, actor: Principal, org: str, slug: str) -> HttpResponse:
    binding = browsing.binding(actor, f"{org}/{slug}", request.POST.get("agent", ""))
    form = Acceptance(request.POST)
    if form.is_valid():
        with form.refusals():
            name = form.cleaned_data["capability"]
            accept_change(actor, binding, name, form.cleaned_data["seen"])
            messages.success(request, f"The change is accepted. {binding.agent.name} may use {name} again.")
    for errors in form.errors.values():
        messages.error(request, str(errors[0]))
    return redirect(session.next_path(request, binding_path(binding.target, binding.agent)))
