"""Publishing an agent, and the publisher's say over each capability."""

from collections.abc import Collection, Iterable
from typing import Any

from django.db import transaction

from accounts import audit
from accounts.actions import agents, organizations
from accounts.models import Agent
from accounts.principals import Principal
from drivethru import effects, kinds, search, signals
from drivethru.actions import buyer_notices, offer_changes, sandboxes
from drivethru.models import Access, Capability, Listing, ListingState, Upstream, Visibility
from drivethru.search.listings import reindex
from marketplace.lib.errors import invalid
from marketplace.lib.validation.parsing import suggestion


def awaits_process(agent: Agent) -> Upstream | None:
    """The agent's connected runtime, if that has yet to say what it can do."""
    upstream = Upstream.objects.filter(agent=agent, kind__in=kinds.names("dials_in")).first()
    return None if upstream and upstream.facts.get("registered") else upstream


def own_names(agent: Agent, names: Iterable[str], field: str) -> list[str]:
    """Checks that the agent has these capabilities. A connected process may be wired before it first connects."""
    names = list(dict.fromkeys(name.strip() for name in names))
    if Capability.objects.filter(agent=agent, name__in=names).count() == len(names):
        return names
    known = list(Capability.objects.filter(agent=agent).order_by("id").values_list("name", flat=True))
    if upstream := awaits_process(agent):
        for name in dict.fromkeys(name for name in names if name and name not in known):
            Capability.objects.create(agent=agent, upstream=upstream, name=name, source_name=name, gone=True)
            known.append(name)
    return check_names(names, known, agent, field)


def check_names(names: Iterable[str], known: Collection[str], whose: object, field: str) -> list[str]:
    names = list(dict.fromkeys(name.strip() for name in names))
    problems = [
        f"{whose} has no capability '{name}' to use here.{suggestion(name, list(known))}"
        for name in names
        if name not in known
    ]
    if problems:
        raise invalid(f"{' '.join(problems)} It has: {', '.join(list(known)[:30]) or 'none'}.", field)
    return names


def listing_of(agent: Agent) -> Listing:
    """Its listing, which is not live until it is published."""
    listing, _ = Listing.objects.get_or_create(agent=agent)
    listing.agent = agent
    return listing


@transaction.atomic
def set_capability(
    actor: Principal,
    agent: Agent,
    name: str,
    *,
    effect: str | None = None,
    approval: str | None = None,
    idempotent: bool | None = None,
) -> None:
    """Overrides what was imported. Whatever is None keeps its value."""
    actor.must_manage(agent.organization_id)
    capability = Capability.objects.get(agent=agent, name=own_names(agent, [name], "")[0])
    effects.check(effect or capability.own_effect, approval)
    given = {"effect": effect, "approval": approval, "idempotent": idempotent}
    overrides = capability.overrides | {key: value for key, value in given.items() if value is not None}
    if overrides != capability.overrides:
        capability.overrides = overrides
        if effect and effect == capability.offered_effect:
            capability.source_effect, capability.offered_effect = effect, ""
        capability.save(update_fields=["overrides", "source_effect", "offered_effect"])
        audit.record(actor, "capability.changed", f"{agent} {name}", **overrides)
        offer_changes.announce(agent)


@transaction.atomic
def publish(
    actor: Principal,
    agent: Agent,
    *,
    live: bool | None = None,
    capabilities: list[str] | None = None,
    tags: list[str] | None = None,
    visibility: str | None = None,
    access: str | None = None,
    chat_tools: list[str] | None = None,
    quota: dict[str, Any] | None = None,
) -> Listing:
    """Publishes, changes or withdraws a listing. `capabilities` is the whole set of toggles, and None keeps a value."""
    actor.must_manage(agent.organization_id)
    if visibility not in (None, *Visibility.values):
        raise invalid("The visibility is public, unlisted or private.", "visibility")
    if access not in (None, *Access.values):
        raise invalid("The access is open or on_request.", "access")
    if tags is not None:
        tags = list(dict.fromkeys(filter(None, map(search.clean_tag, tags))))
        if len(tags) > 20 or any(len(tag) > 50 for tag in tags):
            raise invalid("Use at most 20 tags, of up to 50 characters each.", "tags")
    rows = Capability.objects.filter(agent=agent)
    if capabilities is not None:
        capabilities = own_names(agent, capabilities, "capabilities")
        if set(capabilities) != set(rows.filter(published=True).values_list("name", flat=True)):
            rows.exclude(name__in=capabilities).update(published=False)
            rows.filter(name__in=capabilities).update(published=True)
            audit.record(actor, "listing.capabilities_changed", agent, to=capabilities)
    listing = listing_of(agent)
    audit.change(
        actor,
        "listing.withdrawn" if live is False and listing.live else "listing.changed",
        agent,
        listing,
        state=None if live is None else ListingState.LIVE if live else ListingState.WITHDRAWN,
        tags=tags,
        visibility=visibility,
        access=access,
        quota=quota,
        chat_tools=chat_tools and own_names(agent, chat_tools, "chat_tools"),
    )
    offer_changes.announce(agent)
    return listing


@transaction.atomic
def update_agent(actor: Principal, agent: Agent, **values: Any) -> None:
    """Changes an agent, whose name and description are searchable in its listing."""
    agents.update_agent(actor, agent, **values)
    reindex(agent)
    buyer_notices.tell(agent)
    if values.get("instructions") is not None:
        signals.setup_changed.send(None, actor=actor, agent=agent)


@transaction.atomic
def rename_publisher(actor: Principal, *, name: str | None) -> None:
    """Renames the organization, whose name is searchable in each of its listings."""
    if organizations.rename_organization(actor, name=name):
        for listing in Listing.objects.filter(agent__organization=actor.organization):
            reindex(listing.agent)
            buyer_notices.tell(listing.agent)


def warnings(agent: Agent) -> list[str]:
    """What its publisher should know about what was imported, and about its sandbox."""
    sources = list(Upstream.objects.filter(agent=agent).order_by("id"))
    notes = [f"From its {each.source.label}: {note}" for each in sources for note in each.facts.get("notes", [])]
    return [*notes, *sandboxes.warnings(agent)]
