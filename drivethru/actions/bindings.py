from collections.abc import Collection

from django.db import transaction

from accounts import audit, notices
from accounts.models import Agent
from accounts.principals import Principal
from drivethru import grants, signals
from drivethru.actions import accounts, buyers, customers, listings
from drivethru.models import Binding, Capability
from marketplace.lib.errors import invalid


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
    guidance: str | None = None,
    accept_changes: Collection[str] = (),
) -> Binding:
    """`capabilities` is the whole set of toggles, and whatever is None keeps its value.

    A paused capability stays paused unless `accept_changes` names it. Where the publisher wants to
    be asked, this asks, and the binding grants nothing until they agree.
    """
    actor.must_manage(agent.organization_id)
    menu = grants.visible_menu(address, actor.organization)
    target, shown = menu.listing.agent, menu.shown
    if listings.awaits_process(target):
        shown |= {each.name: each for each in Capability.objects.filter(agent=target, published=True, gone=True)}
    check(agent.address, target.address)
    binding = Binding.objects.filter(agent=agent, target=target).first() or Binding(agent=agent, target=target)
    is_new = binding.pk is None
    known = [*shown, *binding.toggles.keys() - shown.keys()]
    names = listings.check_names(
        binding.toggles if capabilities is None else capabilities, known, target, "capabilities"
    )
    kept = {name: terms for name, terms in binding.toggles.items() if name not in shown or name not in accept_changes}
    toggles = {name: kept.get(name) or menu.terms(shown[name]) for name in names}
    if confirm is not None:
        confirm = listings.check_names(confirm, [*known, *binding.confirm], target, "confirm")
    guidance = guidance and guidance.strip()
    audit.change(
        actor, "binding.set", f"{agent} to {target}", binding, toggles=toggles, confirm=confirm, guidance=guidance
    )
    if is_new:
        customers.request_access(actor, address)
    buyers.tell(target)
    accounts.follow(target)
    signals.narrowed.send(None, target=target)
    return binding


@transaction.atomic
def unbind(actor: Principal, binding: Binding) -> None:
    actor.must_manage(binding.agent.organization_id)
    audit.record(actor, "binding.removed", f"{binding.agent} to {binding.target}")
    for kind in ("paused", "unavailable"):
        notices.clear(binding.agent, kind, binding.target)
    binding.delete()
    signals.unbound.send(None, agent=binding.agent, target=binding.target)
