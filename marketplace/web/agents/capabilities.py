"""Which capabilities are published, and what each may do unasked."""

import json
from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import redirect
from django.views.decorators.http import require_POST

from accounts import notices
from accounts.models import Agent
from accounts.principals import Principal
from delegation.actions import connections
from delegation.models import Connection
from delegation.runner import syncs
from drivethru import grants, kinds
from drivethru.actions import customers, listings, offer_changes, safeguards, upstreams
from drivethru.effects import APPROVALS, EFFECTS
from drivethru.models import Capability, Listing
from drivethru.protocol import schemas, templates
from marketplace.lib.errors import Refusal
from marketplace.web.agents import pages
from marketplace.web.forms import Form, posted

_KEYS = {"published": "published", "effect": "own_effect", "approval": "own_approval", "idempotent": "idempotent"}
"""Each field of a row, with the capability's attribute behind it."""
_A_SCREENFUL = 12


def chat_tools_field(connection: Connection, offered: dict[str, Capability]) -> forms.MultipleChoiceField:
    colleague, listed = connection.target, connection.chat_tools
    choices = {
        name: (name, EFFECTS[offered[name].effect] if name in offered else "Gone") for name in (*offered, *listed)
    }
    return forms.MultipleChoiceField(
        label=f"What it may use of {colleague.name} for outsiders",
        help_text=f"It always has what {colleague.name} grants that outsider. Tick only what any outsider may cause.",
        required=False,
        initial=listed,
        widget=forms.CheckboxSelectMultiple,
        choices=pages.described(choices),
    )


class Toggles(Form):
    """The form for all capabilities.

    It saves only what its person changed, so an edit of another row is no conflict.
    """

    fingerprint = forms.JSONField(widget=forms.HiddenInput, required=False)
    """Each field's value as it was drawn."""

    def __init__(self, data: QueryDict | None, agent: Agent) -> None:
        self.agent = agent
        self.colleagues: list[tuple[Connection, forms.BoundField]] = []
        self.capabilities = list(Capability.objects.filter(agent=agent).order_by("gone", "id"))
        self.now = {f"{key}-{each.pk}": getattr(each, _KEYS[key]) for each in self.capabilities for key in _KEYS}
        super().__init__(data, initial=self.now | {"fingerprint": self.now})
        for each in self.capabilities:
            self.fields |= {
                f"published-{each.pk}": forms.BooleanField(required=False),
                f"effect-{each.pk}": forms.ChoiceField(label=f"Effect of {each}", choices=EFFECTS),
                f"approval-{each.pk}": forms.ChoiceField(label=f"Ask us first for {each}", choices=APPROVALS),
                f"idempotent-{each.pk}": forms.BooleanField(required=False),
            }
        self.overtaken = self._catch_up() if data is not None else []

    def _catch_up(self) -> list[str]:
        """Gives each untouched field its present value. Returns the rows that changed under the person's own edit."""
        try:
            drawn = dict(json.loads(self.data.get("fingerprint", "")))
        except (ValueError, TypeError):
            return ["This form"]
        overtaken = []
        for each in self.capabilities:
            names = [f"{key}-{each.pk}" for key in _KEYS]
            edited = {name for name in names if name in drawn and self[name].data not in (drawn[name], self.now[name])}
            if edited and any(drawn.get(name) != self.now[name] for name in names):
                overtaken.append(each.name)
            self.redraw_with(**{name: self.now[name] for name in names if name not in edited})
        self.redraw_with(fingerprint=json.dumps(self.now))
        return overtaken

    def clean(self) -> dict[str, Any]:
        if self.overtaken:
            names = ", ".join(self.overtaken)
            self.add_error(
                None, f"{names} changed while you were editing, so nothing was saved. Check it, and save again."
            )
        return self.cleaned_data

    @property
    def is_long(self) -> bool:
        return len(self.capabilities) > _A_SCREENFUL

    def rows(self) -> list[dict[str, Any]]:
        pins, names = safeguards.reserved(self.agent), {each.pk: each.name for each in self.capabilities}
        return [
            {
                "capability": each,
                "arguments": list(schemas.properties(each.input_schema)),
                "broad": names.get(each.broad_id or 0),
                "needs_customer": each.pinned_slots or templates.REFERENCE in each.slots,
                "closed": pins.trouble(each),
                "may_reopen": pins.lost(each),
                "reopen": self.data.get(f"reopen-{each.pk}"),
                "offered": EFFECTS.get(each.offered_effect),
                "asks": APPROVALS[each.approval],
                **{key: self[f"{key}-{each.pk}"] for key in _KEYS},
            }
            for each in self.capabilities
        ]

    def _override(self, actor: Principal, capability: Capability) -> None:
        """Only what was changed becomes an override, so that the rest still follows the upstream."""
        given = {key: self.cleaned_data[f"{key}-{capability.pk}"] for key in list(_KEYS)[1:]}
        changed = {key: value for key, value in given.items() if value != getattr(capability, _KEYS[key])}
        if "effect" in changed and given["approval"] != "never":
            changed["approval"] = given["approval"]  # It may have been only implied by the old effect.
        if changed:
            with self.refusals(approval=f"approval-{capability.pk}"):
                listings.set_capability(actor, self.agent, capability.name, **changed)

    def save(self, actor: Principal) -> bool:
        def write() -> None:
            with offer_changes.together():
                for each in self.capabilities:
                    self._override(actor, each)
                    if self.data.get(f"reopen-{each.pk}"):
                        safeguards.accept_lost_pins(actor, each)
            names = [each.name for each in self.capabilities if self.cleaned_data[f"published-{each.pk}"]]
            listings.publish(actor, self.agent, capabilities=names)
            if pins := str(self.cleaned_data.get("pins", "")).replace(",", " ").split():
                with self.refusals(arguments="pins"):
                    customers.set_pinned(actor, self.agent, [*listings.listing_of(self.agent).pinned, *pins])
            for connection, field in self.colleagues:
                connections.connect(actor, self.agent, connection.target, chat_tools=self.cleaned_data[field.name])

        return self.save_once_accepted(self.agent, write)

    def ask_about_pins(self) -> None:
        """Asks which arguments to pin before the listing goes live, so that no buyer can choose whose account a call is
        for.
        """
        if any(each.argument_names for each in self.capabilities):
            already = Listing.objects.filter(pk=self.agent.pk).values_list("pinned", flat=True).first()
            self.fields["pins"] = forms.CharField(
                label="Arguments to pin (optional)",
                required=False,
                help_text="Names with commas between, such as customer_id. Buyers never see or send these. "
                "You give each customer its values under Publishing, and until then it cannot use what needs one."
                + (f" Pinned already: {', '.join(already)}." if already else ""),
                widget=forms.TextInput({"autocapitalize": "none", "spellcheck": "false"}),
            )

    def ask_about_colleagues(self) -> None:
        wired = list(
            Connection.objects.filter(agent=self.agent, target__deleted=False).select_related("target").order_by("id")
        )
        offered = grants.capabilities_of(each.target_id for each in wired)
        for each in wired:
            self.fields[f"colleague-{each.pk}"] = chat_tools_field(each, offered[each.target_id])
            self.colleagues.append((each, self[f"colleague-{each.pk}"]))


@pages.agent_view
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
        synced_at=min((each.synced_at for each in sources if each.traits.syncs), default=None),
    )


@require_POST
@pages.agent_manager_view
def sync(request: HttpRequest, actor: Principal, agent: Agent) -> HttpResponse:
    for upstream in upstreams.upstreams(agent).exclude(kind__in=kinds.names("dials_in")):
        try:
            report = f"Synced the {upstream.source.label}. {syncs.sync_now(actor, upstream)}"
            if upstream.down_since:
                still = "It failed a call, so it counts as down until a call works or its settings change."
                messages.warning(request, f"{report} {still}")
            else:
                messages.success(request, report)
            notices.clear(agent, "synced", upstream.pk)
        except Refusal as refusal:
            if refusal.code == "rate_limited":
                raise
            messages.error(
                request, f"Could not sync the {upstream.source.label}. It keeps the capabilities that it had."
            )
    return redirect(pages.back(request, agent, "capabilities/"))
