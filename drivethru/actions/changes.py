from typing import Any

from django.db import transaction

from accounts import audit, notices
from accounts.principals import Principal
from drivethru import grants
from drivethru.models import Binding
from marketplace.lib.errors import invalid


@transaction.atomic
def accept_change(actor: Principal, binding: Binding, name: str, seen: dict[str, Any]) -> None:
    """Resumes one paused capability, provided that its terms are still the ones that the person has `seen`."""
    agent, target = binding.agent, binding.target
    actor.must_manage(agent.organization_id)
    menu = grants.visible_menu(target.address, actor.organization)
    current = Binding.objects.select_for_update().filter(pk=binding.pk).first()
    if current is None or name not in current.toggles or name not in menu.shown:
        raise invalid(f"{agent.name} no longer has {name}, so there is nothing to accept.")
    if menu.terms(menu.shown[name]) != seen:
        raise invalid(f"{name} has changed again, so nothing was accepted. Read it as it is now.")
    audit.change(
        actor, "binding.change_accepted", f"{agent} to {target}", current, toggles=current.toggles | {name: seen}
    )
    if not menu.paused(current):
        notices.clear(agent, "paused", target)
