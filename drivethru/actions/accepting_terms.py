"""Accepting what a publisher has changed about the terms of a binding."""

from dataclasses import asdict, replace

from django.db import transaction

from accounts import audit
from accounts.models import Agent
from accounts.principals import Principal
from drivethru import grants, terms
from drivethru.actions import buyer_notices
from drivethru.models import Binding
from drivethru.terms import LISTING
from marketplace.lib.errors import invalid
from marketplace.lib.text import jsonio


@transaction.atomic
def accept_changes(actor: Principal, binding: Binding, seen: dict[str, str]) -> list[str]:
    """Accepts the terms that the person has `seen`, provided that they are still the ones on offer.

    `seen` is `PendingChanges.digests`, or a part of it. Returns the names of what had changed.
    """
    agent, target = binding.agent, binding.target
    actor.must_manage(agent.organization_id)
    offer = grants.visible_offer(target.address, actor.organization)
    current = Binding.objects.select_for_update().filter(pk=binding.pk).first()
    if current is None:
        raise invalid(f"{agent.name} is no longer bound to {target}, so there is nothing to accept.")
    offered = offer.digests(current.toggles)
    for name, digest in seen.items():
        if name not in offered:
            raise invalid(f"{agent.name} no longer has {name}, so nothing was accepted.")
        if offered[name] != digest:
            raise invalid(f"{name or target} has changed again, so nothing was accepted. Read it as it is now.")
    pending = offer.pending_changes(current)
    changed = [name for name in seen if name in pending.digests]
    current.toggles = current.toggles | offer.store_terms([name for name in seen if name != LISTING])
    if LISTING in seen:
        current.listing_terms = offer.listing_terms
    current.save(update_fields=["toggles", "listing_terms"])
    if changed:
        what = {name or "listing": [each.term for each in pending.differences_of(name)] for name in changed}
        audit.record(actor, "binding.change_accepted", f"{agent} to {target}", changed=what)
    buyer_notices.tell(target, pk=current.pk)
    return changed


def accept_first_registration(target: Agent) -> None:
    """A binding that was made before its process first connected accepts what that process registers.

    The price is left as it was accepted, and terms that were real when they were accepted are left alone.
    """
    for binding in Binding.objects.filter(target=target).select_related("agent"):
        offer = grants.offer_to(target, binding.agent.organization_id)
        for name, change in offer.changes(binding).items() if offer else ():
            if change.accepted.is_placeholder and not change.offered.is_placeholder:
                accepted = replace(change.offered, price=change.accepted.price)
                binding.toggles = binding.toggles | {name: jsonio.digest(asdict(accepted))}
                terms.store(target.pk, {binding.toggles[name]: accepted})
        binding.save(update_fields=["toggles"])
