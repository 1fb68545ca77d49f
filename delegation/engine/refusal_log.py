"""The requests that an agent was lately refused, so that its publisher can tell a caller what is wrong."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from django.conf import settings
from django.db import transaction
from django.db.models import F, QuerySet
from django.utils import timezone

from accounts import access
from accounts.models import Agent
from accounts.principals import Principal
from delegation.models import Call, RefusedCall
from delegation.policy import Unreachable
from drivethru import grants
from drivethru.models import Binding, Standing
from marketplace.lib.errors import Refusal

KEPT = 100
CLOSED_TO_OUTSIDERS = "closed_to_outsiders"
_CALLERS_OWN = ("unauthenticated", "forbidden", "cycle", "depth_exceeded", "chain_budget_exceeded")
"""These are about the caller's own chain, which is none of the publisher's business."""


@contextmanager
def noted(caller: Principal, address: str, capability: str = "", *, test: bool = False) -> Iterator[None]:
    """Logs any refusal that the block raises. Use it outside the transaction, which the refusal rolls back."""
    try:
        yield
    except Refusal as refusal:
        note(caller, address, capability, refusal, test=test)
        raise


@transaction.atomic
def note(caller: Principal, address: str, capability: str, refusal: Refusal, *, test: bool = False) -> None:
    is_worth_it = refusal.status < 500 and refusal.code not in _CALLERS_OWN and address.isprintable()
    agent = access.live_agents().filter(address=access.normal(address)).first() if is_worth_it else None
    if agent is None:
        return
    is_colleague, offer = (
        agent.organization_id == caller.organization.pk,
        grants.offer_to(agent, caller.organization.pk),
    )
    if not (reason := _reason(caller, agent, offer, refusal)):
        return
    same = {
        "agent": agent,
        "caller": caller.address if caller.agent or is_colleague else caller.organization.slug,
        "capability": capability[:300].replace("\0", ""),
        "test": test or caller.test or bool(offer and offer.is_in_test_mode),
        "code": refusal.code,
        "reason": reason[:1000].replace("\0", ""),
    }
    _count(agent, same)


def note_closed_to_outsiders(serving: Call, address: str, capability: str, refusal: Refusal) -> bool:
    """Notes it at a hosted agent if its model was refused one of its own bindings, because it serves an outsider.

    Returns whether that was the cause. The model is not told, and the supplier has nothing to do with it.
    """
    if not (serving.outsider and refusal.code in ("not_found", "capability_disabled") and address.isprintable()):
        return False
    binding = Binding.objects.filter(agent=serving.target_id, target__address=access.normal(address)).first()
    if binding is None or capability not in binding.toggles or capability in binding.chat_tools:
        return False
    same = {
        "agent": serving.target,
        "caller": serving.outsider,
        "capability": f"{capability} at {access.normal(address)}"[:300],
        "test": serving.test,
        "code": CLOSED_TO_OUTSIDERS,
        "reason": "This agent's model tried to use it for an outsider or a trigger, and it is not open to those.",
    }
    _count(serving.target, same)
    return True


def _count(agent: Agent, same: dict[str, object]) -> None:
    if not RefusedCall.objects.filter(**same).update(times=F("times") + 1, at=timezone.now()):
        RefusedCall.objects.create(**same)
        RefusedCall.objects.filter(pk__in=list(latest(agent).values_list("pk", flat=True)[KEPT:])).delete()


def _reason(caller: Principal, agent: Agent, offer: grants.CustomerOffer | None, refusal: Refusal) -> str:
    """Why the caller cannot reach the agent, in words for its publisher. It is empty if the agent was never listed."""
    if not isinstance(refusal, Unreachable):
        return refusal.detail
    if agent.organization_id == caller.organization.pk:
        return "It is not connected to this agent."
    if offer is None or not offer.listing.live:
        return "This agent is not published." if offer and offer.customer else ""
    if offer.standing == Standing.BLOCKED:
        return "Its organization is blocked."
    if not offer.is_admitted:
        return "Its organization has not been accepted as a customer."
    return "It is not bound to this drive-thru." if caller.agent else "Only an owner or admin may call as a person."


def latest(agent: Agent) -> QuerySet[RefusedCall]:
    return RefusedCall.objects.filter(agent=agent).order_by("-at", "-id")


def forget_old() -> None:
    old = RefusedCall.objects.filter(at__lt=timezone.now() - timedelta(days=settings.RETENTION_DAYS))
    if settings.RETENTION_DAYS and old.exists():
        old.delete()
