"""Binding an agent to a drive-thru, and unbinding it."""

from dataclasses import replace

from django.db import transaction

from accounts import audit, notices
from accounts.models import Agent
from accounts.principals import Principal
from drivethru import grants, signals
from drivethru.actions import buyer_notices, customers, listings, logins
from drivethru.capability_cache import Capabilities
from drivethru.models import Binding, Capability
from marketplace.lib.errors import invalid

MAX_TOLERANCE_PERCENT = 100


def check(address: str, target: str) -> None:
    if target == address:
        raise invalid(f"{address} cannot be bound to itself.", "drive_thru")


@transaction.atomic
def bind(
    actor: Principal,
    agent: Agent,
    address: str,
    *,
    capabilities: list[str] | None = None,
    confirm: list[str] | None = None,
    chat_tools: list[str] | None = None,
    guidance: str | None = None,
    tolerance_percent: float | None = None,
) -> Binding:
    """Creates or changes a binding. `capabilities` is the whole set of toggles, and whatever is None keeps its value.

    Switching a capability on accepts its present terms. One that was on already keeps the terms that were accepted
    then. Where the publisher wants to be asked, this asks, and the binding grants nothing until they agree.
    """
    actor.must_manage(agent.organization_id)
    if tolerance_percent is not None and not 0 <= tolerance_percent <= MAX_TOLERANCE_PERCENT:
        raise invalid(f"A tolerance is a percentage from 0 to {MAX_TOLERANCE_PERCENT}.", "tolerance_percent")
    offer = grants.visible_offer(address, actor.organization)
    target = offer.listing.agent
    if listings.awaits_process(target):
        awaited = Capability.objects.filter(agent=target, published=True, gone=True)
        offer = replace(offer, all=Capabilities([*offer.all.values(), *awaited]))
    check(agent.address, target.address)
    stored = Binding.objects.select_for_update().filter(agent=agent, target=target).first()
    binding = stored or Binding(agent=agent, target=target, listing_terms=offer.listing_terms)
    known = list(offer.shown | binding.toggles)
    names = listings.check_names(
        binding.toggles if capabilities is None else capabilities, known, target, "capabilities"
    )
    accepted = binding.toggles | offer.store_terms(name for name in names if name not in binding.toggles)
    if confirm is not None:
        confirm = listings.check_names(confirm, [*known, *binding.confirm], target, "confirm")
    if chat_tools is not None:
        chat_tools = listings.check_names(chat_tools, [*known, *binding.chat_tools], target, "chat_tools")
        if off := ", ".join(name for name in chat_tools if name not in names):
            raise invalid(f"Switch {off} on in the binding too, or it cannot be used for outsiders.", "chat_tools")
    values = {
        "chat_tools": [name for name in binding.chat_tools if name in names] if chat_tools is None else chat_tools,
        "toggles": {name: accepted[name] for name in names},
        "confirm": confirm,
        "guidance": guidance and guidance.strip(),
        "tolerance_percent": tolerance_percent,
    }
    audit.change(actor, "binding.set", f"{agent} to {target}", binding, **values)
    if stored is None:
        customers.request_access(actor, address)
    buyer_notices.tell(target, pk=binding.pk)
    logins.refresh(target)
    signals.access_narrowed.send(None, target=target)
    return binding


@transaction.atomic
def unbind(actor: Principal, binding: Binding) -> None:
    actor.must_manage(binding.agent.organization_id)
    audit.record(actor, "binding.removed", f"{binding.agent} to {binding.target}")
    for kind in (*buyer_notices.NOTICE_KINDS, buyer_notices.DOWN):
        notices.clear(binding.agent, kind, binding.target)
    binding.delete()
    signals.unbound.send(None, agent=binding.agent, target=binding.target)
