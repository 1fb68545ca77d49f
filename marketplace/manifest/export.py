"""An organization as a manifest, without secrets. Applying it again changes nothing."""

from collections import defaultdict
from typing import Any

from django.db.models import QuerySet, prefetch_related_objects

from accounts import access
from accounts.actions import webhooks
from accounts.models import Agent, Discovery, Membership, Webhook
from accounts.principals import Principal
from delegation.hosted import revisions
from delegation.models import (
    SCHEDULE,
    TRIGGER,
    Budget,
    Connection,
    Document,
    Revision,
    StandingAnswer,
    StandingApproval,
    Starter,
)
from drivethru import kinds
from drivethru.actions import sandboxes
from drivethru.kinds.base import Source, with_addresses
from drivethru.models import Binding, Capability, Customer, Listing, Mode, SourceFile, Standing, Upstream
from marketplace.lib import masking

_DISCOVERY: dict[str, bool | str] = {Discovery.OFF: False, Discovery.READ_ONLY: "read_only", Discovery.ALL: True}


def _filled(**values: Any) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value not in (None, "", [], {})}


def _plain(number: float) -> int | float:
    return int(number) if number % 1 == 0 else number


def export(actor: Principal) -> dict[str, Any]:
    return {"organizations": [organization(actor)]}


def organization(actor: Principal, *, with_knowledge: bool = True) -> dict[str, Any]:
    """Without `with_knowledge`, each document is listed without its text."""
    actor.must_manage()
    own = actor.organization
    return _filled(
        slug=own.slug,
        name=own.name,
        require_two_factor=own.require_two_factor or None,
        members=[member(each) for each in own.memberships.select_related("user", "deputy__user").order_by("id")],
        webhook=_webhook(own.webhooks.filter(agent=None).first()),
        agents=_with_documents(actor, list(access.agents(actor)), with_knowledge=with_knowledge),
        budgets=budgets(actor, list(Budget.objects.filter(organization=own).order_by("id"))),
    )


def budgets(reader: Principal, among: list[Budget]) -> list[dict[str, Any]]:
    slugs = dict(access.agents(reader).values_list("pk", "slug")) if among else {}
    return [
        _filled(name=each.name, amount=each.amount, currency=each.currency, per=each.per, per_call=each.per_call)
        | _filled(agents=[slugs[pk] for pk in each.agents or () if pk in slugs])
        for each in among
    ]


def member(membership: Membership) -> dict[str, Any]:
    deputy = membership.deputy if membership.is_away else None
    away = {"away_until": str(membership.away_until), "deputy": deputy.user.email} if deputy else {}
    return {"email": membership.user.email, "role": str(membership.role), **away}


def _webhook(webhook: Webhook | None) -> dict[str, Any] | None:
    if webhook is None:
        return None
    return {"format": "slack"} if webhook.format == "slack" else {"url": webhooks.shown_url(webhook)}


def _by_agent(rows: QuerySet[Any], among: list[Agent], key: str = "agent_id") -> dict[int, list[Any]]:
    found = defaultdict(list)
    for row in rows.filter(**{f"{key}__in": [each.pk for each in among]}).order_by("pk"):
        found[getattr(row, key)].append(row)
    return found


def agents(reader: Principal, among: list[Agent]) -> list[dict[str, Any]]:
    """It makes as many queries for a hundred agents as for one."""
    wired = {
        each: each.objects.filter(target__deleted=False).select_related("target") for each in (Connection, Binding)
    }
    owned: tuple[Any, ...] = (Upstream, Capability, Listing, StandingAnswer, StandingApproval, Starter, Webhook)
    rows = {kind: _by_agent(found, among) for kind, found in ({each: each.objects for each in owned} | wired).items()}
    known = Customer.objects.filter(organization__deleted=False).select_related("organization")
    rows[Customer] = _by_agent(known, among, "listing_id")
    rows[Revision] = _by_agent(revisions.current_of(among), among)
    rows[Document] = _by_agent(Document.objects.defer("text"), among)
    prefetch_related_objects(among, "contacts__user", "operators__user", "sandbox")
    return [_agent(reader, each, {kind: found[each.pk] for kind, found in rows.items()}) for each in among]


def agent(reader: Principal, agent: Agent) -> dict[str, Any]:
    return _with_documents(reader, [Agent.objects.get(pk=agent.pk)])[0]


def _with_documents(reader: Principal, among: list[Agent], *, with_knowledge: bool = True) -> list[dict[str, Any]]:
    """Each stored document is written inline. A list of agents leaves them out, since they can be large."""
    entries = dict(zip((each.pk for each in among), agents(reader, among), strict=True))
    stored = SourceFile.objects.filter(upstream__agent__in=entries).select_related("upstream")
    for each in stored if access.sees_private_setup(reader) else ():
        for source in entries[each.upstream.agent_id][each.upstream.traits.key]:
            source |= {"document": each.content.decode()} if source["name"] == each.upstream.name else {}
    known = {(pk, each["name"]): each for pk, entry in entries.items() for each in entry.get("knowledge", [])}
    texts = Document.objects.filter(agent__in=entries).values_list("agent", "name", "text")
    for agent_id, name, text in texts if with_knowledge else ():
        known.get((agent_id, name), {})["text"] = text
    return list(entries.values())


def _agent(reader: Principal, agent: Agent, rows: dict[Any, list[Any]]) -> dict[str, Any]:
    is_whole = access.sees_private_setup(reader)
    sources, capabilities, connections, bindings = (rows[each] for each in (Upstream, Capability, Connection, Binding))
    names = {each.pk: each.name for each in capabilities}
    return _filled(
        slug=agent.slug,
        name=agent.name,
        description=agent.description,
        **{
            each.traits.key: settings_of(reader, each.source) if each.traits.spec else True
            for each in sources
            if not each.name
        },
        instructions=agent.instructions,
        **{key: getattr(each, key) for each in rows[Revision] for key in ("playbook", "skills", "subagents")},
        knowledge=[{"name": each.name, "audience": str(each.audience)} for each in rows[Document]],
        **{
            kind.key: [
                {"name": each.name, **settings_of(reader, each.source)} for each in sources if each.traits is kind
            ]
            for kind in kinds.servers()
        },
        capabilities={
            each.name: _narrowing(each, names) | _overrides(each)
            for each in capabilities
            if each.overrides or each.template
        },
        sandbox=sandboxes.name_of(agent),
        honours_tests=agent.honours_tests or None,
        contacts=sorted(each.user.email for each in agent.contacts.all()),
        operators=sorted(each.user.email for each in agent.operators.all()),
        hold_seconds=_plain(agent.hold_seconds),
        open_discovery=_DISCOVERY[agent.open_discovery],
        drive_thru=_listing(next(iter(rows[Listing]), None), capabilities, rows[Customer], is_whole),
        connections=[
            _filled(
                agent=each.target.slug, guidance=each.guidance, chat_tools=each.chat_tools, covered_by=each.covered_by
            )
            for each in connections
        ],
        bindings=[
            {"drive_thru": each.target.address, "capabilities": list(each.toggles)}
            | _filled(
                confirm=each.confirm,
                chat_tools=each.chat_tools,
                guidance=each.guidance,
                tolerance_percent=_plain(each.tolerance_percent) or None,
            )
            for each in bindings
        ],
        standing_answers=[rule(each) for each in rows[StandingAnswer]],
        standing_approvals=[rule(each) for each in rows[StandingApproval]],
        **{f"{kind}s": [starter(each) for each in rows[Starter] if each.kind == kind] for kind in (SCHEDULE, TRIGGER)},
        webhook=_webhook(next(iter(rows[Webhook]), None)) if is_whole else None,
    )


def settings_of(reader: Principal, source: Source) -> dict[str, Any]:
    is_whole = access.sees_private_setup(reader)
    shown = (
        source.shown_config if is_whole else with_addresses(source.config, lambda _, text: masking.masked(text, [text]))
    )
    return {key: value for key, value in shown.items() if key != "file"}


def _narrowing(capability: Capability, names: dict[int, str]) -> dict[str, Any]:
    if not capability.broad_id:
        return {}
    about = _filled(description=capability.description, input_schema=capability.input_schema)
    return {"from": names[capability.broad_id], **about, "arguments": capability.template["arguments"]}


def _overrides(capability: Capability) -> dict[str, Any]:
    return dict(capability.overrides) | (
        {"approval": capability.own_approval} if "approval" in capability.overrides else {}
    )


def starter(row: Starter) -> dict[str, Any]:
    keys = ("name", "cron", "timezone", "scheme", "target", "capability", "message", "arguments", "chat_tools")
    return _filled(**{key: getattr(row, key) for key in keys}, paused=row.paused or None)


def rule(rule: StandingAnswer | StandingApproval) -> dict[str, Any]:
    keys = ("asked_by", "topic", "wording", "capability", "caller", "target", "when", "answers", "labels", "limit")
    return _filled(
        **{key: getattr(rule, key, None) for key in keys},
        until=rule.until and rule.until.isoformat(),
        asleep=rule.asleep or None,
    )


def _listing(
    listing: Listing | None, capabilities: list[Capability], known: list[Customer], is_whole: bool
) -> dict[str, Any] | None:
    if listing is None:
        return None
    entries = known if is_whole else []
    customers = [
        _filled(
            organization=each.organization.slug,
            reference=each.reference,
            arguments=each.arguments,
            quota=each.quota,
            mode=each.mode if each.mode == Mode.TEST else None,
        )
        | ({} if each.capabilities is None else {"capabilities": each.capabilities})
        for each in entries
        if each.standing == Standing.ACCEPTED or (each.standing == Standing.BLOCKED and each.was_accepted)
    ]
    return {"capabilities": [each.name for each in capabilities if each.published]} | _filled(
        live=None if listing.live else False,
        tags=listing.tags,
        visibility=str(listing.visibility),
        access=str(listing.access),
        chat_tools=listing.chat_tools,
        pinned=listing.pinned if is_whole else None,
        quota=listing.quota,
        customers=customers,
        blocked=[each.organization.slug for each in entries if each.standing == Standing.BLOCKED],
    )
