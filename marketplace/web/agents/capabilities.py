"""Which capabilities are published, and what each may do unasked."""

from typing import Any

from django import forms
from django.contrib import messages
from django.db import transaction
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import redirect
from django.views.decorators.http import require_POST

from accounts.models import Agent
from accounts.principals import Principal
from delegation import imports
from drivethru.actions import listings, upstreams
from drivethru.models import Capability, Listing
from marketplace.lib import schemas
from marketplace.lib.errors import Refusal
from marketplace.web.agents import pages
from marketplace.web.forms import EditForm, posted

_EFFECTS = [("read", "Reads only"), ("write", "Makes changes"), ("irreversible", "Can't be undone")]
_APPROVALS = [("never", "Never"), ("outsiders", "For outside callers"), ("always", "Always")]
_KEYS = ("published", "effect", "approval", "idempotent")


class Toggles(EditForm):
    def __init__(self, data: QueryDict | None, agent: Agent) -> None:
        self.agent = agent
        self.capabilities = list(Capability.objects.filter(agent=agent).order_by("gone", "id"))
        initial = {f"{key}-{each.pk}": getattr(each, key) for each in self.capabilities for key in _KEYS}
        if data is not None:
            # A capability that was imported after the page was drawn keeps what it came with.
            data = data.copy()
            for each in (each for each in self.capabilities if f"effect-{each.pk}" not in data):
                data.update({f"{key}-{each.pk}": getattr(each, key) for key in _KEYS})
        super().__init__(data, initial=initial)
        for each in self.capabilities:
            self.fields |= {
                f"published-{each.pk}": forms.BooleanField(required=False),
                f"effect-{each.pk}": forms.ChoiceField(label=f"Effect of {each}", choices=_EFFECTS),
                f"approval-{each.pk}": forms.ChoiceField(label=f"Ask us first for {each}", choices=_APPROVALS),
                f"idempotent-{each.pk}": forms.BooleanField(required=False),
            }

    def rows(self) -> list[dict[str, Any]]:
        return [
            {
                "capability": each,
                "arguments": list(schemas.properties(each.input_schema)),
                "asks": dict(_APPROVALS)[each.approval],
                **{key: self[f"{key}-{each.pk}"] for key in _KEYS},
            }
            for each in self.capabilities
        ]

    def _override(self, actor: Principal, capability: Capability) -> None:
        """Only what was changed becomes an override, so that the rest still follows the upstream."""
        given = {key: self.cleaned_data[f"{key}-{capability.pk}"] for key in _KEYS[1:]}
        changed = {key: value for key, value in given.items() if value != getattr(capability, key)}
        if "effect" in changed and given["approval"] != "never":
            changed["approval"] = given["approval"]  # It may have been only implied by the old effect.
        if changed:
            with self.refusals(approval=f"approval-{capability.pk}"):
                listings.set_capability(actor, self.agent, capability.name, **changed)

    @transaction.atomic
    def save(self, actor: Principal) -> bool:
        names = [each.name for each in self.capabilities if self.cleaned_data[f"published-{each.pk}"]]
        for each in self.capabilities:
            self._override(actor, each)
        with self.refusals():
            listings.publish(actor, self.agent, live=None, capabilities=names)
        transaction.set_rollback(bool(self.errors))
        return not self.errors


@pages.seen
def index(request: HttpRequest, actor: Principal, agent: Agent) -> HttpResponse:
    if request.method == "POST":
        actor.must_manage()
    form = Toggles(posted(request), agent)
    if form.is_valid() and form.save(actor):
        return pages.done(request, agent, "capabilities/", "The capabilities are saved.")
    sources = list(upstreams.upstreams(agent))
    return pages.tab(
        request,
        agent,
        "capabilities",
        form.status,
        form=form,
        listing=Listing.objects.filter(pk=agent.pk).first(),
        warnings=listings.warnings(agent),
        down=[each for each in sources if not each.is_up],
        synced_at=min((each.synced_at for each in sources if each.kind in ("a2a", "mcp")), default=None),
    )


@require_POST
@pages.managed
def sync(request: HttpRequest, actor: Principal, agent: Agent) -> HttpResponse:
    failed = []
    for upstream in upstreams.upstreams(agent):
        try:
            imports.sync_now(actor, upstream)
        except Refusal:
            failed.append(upstream.source.label)
    if not failed:
        return pages.done(request, agent, "capabilities/", "Synced. Anything new starts unpublished.")
    messages.error(request, f"Could not sync the {' or the '.join(failed)}. It keeps the capabilities that it had.")
    return redirect(pages.back(request, agent, "capabilities/"))
