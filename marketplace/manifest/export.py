"""An organization as a manifest, without secrets. Applying it again changes nothing."""

from typing import Any

from accounts import access
from accounts.models import Agent, Discovery, Membership, Webhook
from accounts.principals import Principal
from delegation.models import Connection, StandingAnswer, StandingApproval
from drivethru.actions import upstreams
from drivethru.models import Binding, Capability, Listing, Standing

_DISCOVERY: dict[str, bool | str] = {Discovery.OFF: False, Discovery.READ_ONLY: "read_only", Discovery.ALL: True}


def _filled(**values: Any) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value not in (None, "", [], {})}


def export(actor: Principal) -> dict[str, Any]:
    return {"organizations": [organization(actor)]}


def organization(actor: Principal) -> dict[str, Any]:
    actor.must_manage()
    own = actor.organization
    return _filled(
        slug=own.slug,
        name=own.name,
        members=[member(each) for each in own.memberships.select_related("user", "deputy__user").order_by("id")],
        webhook=_webhook(own.webhooks.filter(agent=None).first()),
        agents=[agent(each) for each in access.agents(actor)],
    )


def member(membership: Membership) -> dict[str, Any]:
    deputy = membership.deputy if membership.is_away else None
    away = {"away_until": str(membership.away_until), "deputy": deputy.user.email} if deputy else {}
    return {"email": membership.user.email, "role": str(membership.role), **away}


def _webhook(webhook: Webhook | None) -> dict[str, Any] | None:
    if webhook is None:
        return None
    return {"format": "slack"} if webhook.format == "slack" else {"url": webhook.url}


def agent(agent: Agent) -> dict[str, Any]:
    sources = list(upstreams.upstreams(agent))
    capabilities = list(Capability.objects.filter(agent=agent).order_by("id"))
    connections = Connection.objects.filter(agent=agent).select_related("target").order_by("id")
    bindings = Binding.objects.filter(agent=agent).select_related("target").order_by("id")
    return _filled(
        slug=agent.slug,
        name=agent.name,
        description=agent.description,
        **{each.kind: each.kind == "connected" or each.config for each in sources if each.kind != "mcp"},
        instructions=agent.instructions,
        mcp_servers=[{"name": each.name, **each.config} for each in sources if each.kind == "mcp"],
        capabilities={each.name: _overrides(each) for each in capabilities if each.overrides},
        contacts=sorted(agent.contacts.values_list("user__email", flat=True)),
        operators=sorted(agent.operators.values_list("user__email", flat=True)),
        hold_seconds=int(agent.hold_seconds) if agent.hold_seconds % 1 == 0 else agent.hold_seconds,
        open_discovery=_DISCOVERY[agent.open_discovery],
        drive_thru=_listing(Listing.objects.filter(pk=agent.pk, live=True).first(), capabilities),
        connections=[_filled(agent=each.target.slug, guidance=each.guidance) for each in connections],
        bindings=[
            {"drive_thru": each.target.address, "capabilities": list(each.toggles)}
            | _filled(confirm=each.confirm, guidance=each.guidance)
            for each in bindings
        ],
        standing_answers=[rule(each) for each in StandingAnswer.objects.filter(agent=agent).order_by("id")],
        standing_approvals=[rule(each) for each in StandingApproval.objects.filter(agent=agent).order_by("id")],
        webhook=_webhook(Webhook.objects.filter(agent=agent).first()),
    )


def _overrides(capability: Capability) -> dict[str, Any]:
    return dict(capability.overrides) | (
        {"approval": capability.approval} if "approval" in capability.overrides else {}
    )


def rule(rule: StandingAnswer | StandingApproval) -> dict[str, Any]:
    keys = ("asked_by", "topic", "wording", "capability", "caller", "target", "when", "answers", "labels", "limit")
    return _filled(**{key: getattr(rule, key, None) for key in keys}, until=rule.until and rule.until.isoformat())


def _listing(listing: Listing | None, capabilities: list[Capability]) -> dict[str, Any] | None:
    if listing is None:
        return None
    entries = list(listing.customers.filter(organization__deleted=False).select_related("organization").order_by("id"))
    customers = [
        _filled(organization=each.organization.slug, reference=each.reference, arguments=each.arguments)
        | ({} if each.capabilities is None else {"capabilities": each.capabilities})
        for each in entries
        if each.standing == Standing.ACCEPTED
    ]
    return {"capabilities": [each.name for each in capabilities if each.published]} | _filled(
        tags=listing.tags,
        visibility=str(listing.visibility),
        access=str(listing.access),
        chat_tools=listing.chat_tools,
        customers=customers,
        blocked=[each.organization.slug for each in entries if each.standing == Standing.BLOCKED],
    )
