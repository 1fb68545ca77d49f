"""Keeping an agent's safeguards in step with its capabilities, so that no sync or rename loosens one."""

from itertools import product

from django.db import transaction

from accounts import audit, notices
from accounts.models import Agent
from accounts.parts import registry
from accounts.principals import Principal
from drivethru import effects, quotes, signals, terms
from drivethru.kinds.offers import QUOTE_FOR, ImportedCapability
from drivethru.models import Capability, Customer, Listing, Standing, Upstream
from drivethru.pins import Pins
from drivethru.protocol import templates


def imported_effect(row: Capability, imported: ImportedCapability) -> dict[str, object]:
    """The row's effect fields after a sync. An effect that nobody stated is irreversible, and none gets weaker."""
    is_new = row.pk is None or not row.source_effect
    keeps_unstated = not is_new and not row.source_states_effect
    now = imported.effect or (row.source_effect if keeps_unstated else "irreversible")
    held = now if is_new else effects.strongest(now, row.source_effect)
    if row.overrides.get("effect") == now:
        held = now  # Its publisher has said so already.
    return {
        "source_effect": held,
        "offered_effect": "" if held == now else now,
        "source_states_effect": bool(imported.effect),
    }


def reserved(agent: Agent) -> Pins:
    """The argument names that any agent of the organization pins, since a colleague's pin holds in the calls that it
    makes.
    """
    lists = Listing.objects.filter(agent__organization=agent.organization_id).values_list("pinned", flat=True)
    return Pins(frozenset(name for names in lists for name in names))


def recompute(agent: Agent) -> None:
    """Works out each capability's least effect and approval, its pins and its digest, and says what needs a look."""
    rows = list(Capability.objects.filter(agent=agent))
    sources = {each.pk: each.source for each in Upstream.objects.filter(agent=agent)}
    agent.has_upstreams = bool(sources)
    if (outdated := Agent.objects.filter(pk=agent.pk, has_upstreams=not sources)).exists():
        outdated.update(has_upstreams=agent.has_upstreams)
    pins, by_id = reserved(agent), {each.pk: each for each in rows}
    for row in rows:
        if agent.is_outside_supplier:  # Its buyer's bindings choose what is used.
            is_quote = sources[row.upstream_id].shares_orders and row.source_name.startswith(QUOTE_FOR)
            _set(row, is_of_outside_supplier=True, published=not is_quote)
        if row.broad_id:
            _follow_broad(row, by_id[row.broad_id])
    least = {pk: _strictest([each for each in rows if each.upstream_id == pk]) for pk in sources}
    hidden = Listing.objects.filter(pk=agent.pk).values_list("pinned", flat=True).first() or []
    quoted = [row for row in rows if "quote" in row.price]
    quoted_by: dict[str, list[str]] = {}
    for row in quoted:
        quoted_by.setdefault(row.price["quote"], []).append(row.name)
    tools = {pk: {each.source_name for each in rows if each.upstream_id == pk} for pk in sources}
    sites = {pk for pk, source in sources.items() if source.kind.is_another_site(source, tools[pk])}
    for row in rows:
        source = sources[row.upstream_id]
        _set(row, is_at_another_site=row.upstream_id in sites)
        effect, approval = least[source.id] if source.kind.may_do_anything(source, row.source_name) else ("", "")
        pinned = sorted(pins.reserved & {*row.pinned, *row.argument_names}) if pins.reserved else []
        _set(row, least_effect=effect, least_approval=approval, pinned=pinned, needs_account=bool(source.account))
        _set(row, terms_digest=terms.digest_of(row, hidden), quotes_for=quoted_by.get(row.name, []))
    present = [row for row in rows if not row.gone]
    closed = [
        row.name for row in present if pins.trouble(row) and (row.published or pins.lost(row) or row.lost_arguments)
    ]
    weaker = [row.name for row in present if row.offered_effect and "effect" not in row.overrides]
    _tell(agent, "closed", closed, "{} of {} is closed to outsiders, because a pin or a template no longer fits it.")
    words = "{} of {} fails for a customer whose reference or pin is more than letters, digits and single -, _ or ."
    _tell(agent, "unfit", _unfit(agent, [row for row in present if row.template], pins), words)
    by_name = {row.name: row for row in present}
    faults = (
        (row, quotes.fault(row, by_name.get(row.price["quote"])))
        for row in quoted
        if not (row.gone or row.inherits_price)
    )
    unquoted = [f"{row} ({fault})" for row, fault in faults if fault]
    _tell(agent, "unquoted", unquoted, "At {1}, orders fail because they cannot be quoted: {0}.")
    _tell(agent, "weaker", weaker, "The source of {1} now gives {0} a weaker effect. It keeps its own until you agree.")


def _set(row: Capability, **values: object) -> None:
    if changed := {name: value for name, value in values.items() if getattr(row, name) != value}:
        row.__dict__.update(changed)
        row.save(update_fields=changed)


def _follow_broad(row: Capability, broad: Capability) -> None:
    """Copies a broad capability's state to its narrow one. The narrow one's effect can grow, and never shrinks."""
    stated = broad.inherited | broad.overrides
    unknown_before, unknown_now = (
        templates.unknown_paths(row.template["arguments"], each)
        for each in (row.template["schema"], broad.input_schema)
    )
    _set(
        row,
        **{name: getattr(broad, name) for name in ("source_name", "operation", "gone")},
        source_effect=effects.strongest(row.source_effect, broad.own_effect) if broad.source_effect else "",
        source_idempotent=broad.source_idempotent,
        template=row.template | {"schema": broad.input_schema},
        inherited={key: stated[key] for key in ("approval", "price") if stated.get(key)},
        lost_arguments=sorted(unknown_now.intersection(row.lost_arguments) | (unknown_now - unknown_before)),
    )


def _unfit(agent: Agent, narrow: list[Capability], pins: Pins) -> list[str]:
    found = []
    accepted = Customer.objects.filter(listing=agent.pk, standing=Standing.ACCEPTED).select_related("organization")
    for customer, row in product(accepted.order_by("id") if narrow else (), narrow):
        try:
            Pins(pins.reserved, customer.arguments, customer.reference).example(row)
        except templates.BadSlot:
            found.append(f"{row} (for {customer.organization})")
    return found


def _strictest(rows: list[Capability]) -> tuple[str, str]:
    """The strictest effect and approval among an upstream's skills. One that left the card still counts, since the
    agent may still do it.
    """
    counted = [row.own_effect for row in rows if not row.is_chat or row.own_effect == "irreversible"]
    return effects.strongest("read", *counted), effects.strictest("never", *(row.own_approval for row in rows))


def _tell(agent: Agent, kind: str, names: list[str], words: str) -> None:
    if names:
        text = words.format(", ".join(names[:20]), agent)
        notices.raise_notice(agent, kind, "", text, f"{agent.get_absolute_url()}capabilities/")
    else:
        notices.clear(agent, kind, "")


@transaction.atomic
def accept_lost_pins(actor: Principal, capability: Capability) -> None:
    """Opens a capability to outsiders again, after its publisher has seen that it no longer takes a pinned argument."""
    actor.must_manage(capability.agent.organization_id)
    kept = [name for name in capability.pinned if name in capability.argument_names]
    audit.change(actor, "capability.reopened", f"{capability.agent} {capability}", capability, pinned=kept)


def rename(agent: Agent, names: dict[str, str]) -> None:
    """Gives capabilities new names. Whatever names one of them follows it."""
    rows = list(Capability.objects.filter(agent=agent, name__in=names))
    for row in rows:  # Two may swap their names, so each first gets one that nothing has.
        Capability.objects.filter(pk=row.pk).update(name=f"\n{row.pk}")
    for row in rows:
        Capability.objects.filter(pk=row.pk).update(name=names[row.name])
    registry.follow_rename(agent, names)
    signals.renamed.send(None, agent=agent, names=names)
