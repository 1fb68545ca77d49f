"""What becomes of open calls and questions when an offer, a binding or a membership changes."""

from dataclasses import replace
from typing import Any

from django.db.models import Q, QuerySet
from django.dispatch import receiver
from django.utils import timezone

from accounts import notices
from accounts.actions import members
from accounts.models import Agent, Membership, Organization, User
from accounts.parts.base import counted
from delegation.actions import approval_tiers
from delegation.engine import approvals, asking_people, housekeeping, transitions
from delegation.engine.locking import locked
from delegation.models import OPEN, SENT, SUBAGENTS, Call, ClaimStatus, Connection, Hop, OrderFeed, SharedOrder
from drivethru import grants, signals
from drivethru.models import Binding, Capability, Upstream
from marketplace.lib.errors import invalid


def end_calls(calls: QuerySet[Call], why: str) -> None:
    """Cancels the open ones, each with this reason. One that was sent ends as its upstream confirms."""
    for call_id, root_id in calls.filter(OPEN).order_by("id").values_list("pk", "root_id"):
        with locked(root_id) as chain:
            transitions.stop(chain, chain.call(call_id), "canceled", why=why)


@receiver(signals.access_ended)
def _end_outside_calls(target: Agent, organization: Organization | None, **_: Any) -> None:
    outside = Call.objects.filter(target=target, verified=False)
    calls = outside.filter(caller_org=organization) if organization else outside
    _fail_unsent(calls, f"{target} is no longer available to this caller, so the call was not sent.")
    end_calls(calls, f"{target} is no longer available to this caller.")


@receiver(signals.unbound)
def _end_waiting_calls(agent: Agent, target: Agent, **_: Any) -> None:
    if not Connection.objects.filter(agent=agent, target=target).exists():
        words = f"{agent} was unbound from {target}, so the call was not sent."
        _fail_unsent(Call.objects.filter(target=target, caller_agent=agent), words)


def hand_on_claims(agent: Agent) -> None:
    """The agent is being deleted, so the claims that wait for its contacts go to the owners and admins."""
    waiting = Hop.objects.filter(organization=agent.organization_id, agent=agent, open=True, question__is_claim=True)
    for hop in waiting.filter(question__signing=None).select_related("question"):
        with locked(hop.question.root_id) as chain:
            if (question := chain.question(hop.question_id)).is_open:
                asking_people.add_person(chain, question, hop, "left", None, f"{agent} was deleted")


def _fail_unsent(calls: QuerySet[Call], why: str) -> None:
    for call_id, root_id in calls.filter(OPEN, ~SENT).order_by("id").values_list("pk", "root_id"):
        with locked(root_id) as chain:
            if (call := chain.call(call_id)).is_open and not call.sent:
                transitions.fail(chain, call, "not_found", why)


@receiver(signals.access_narrowed)
def _recheck_waiting_calls(target: Agent, customer_ids: set[int] | None = None, **_: Any) -> None:
    unsent = Call.objects.filter(OPEN, ~SENT, target=target).exclude(SUBAGENTS).order_by("id")
    if customer_ids is not None:
        unsent = unsent.filter(Q(caller_org__in=customer_ids) | Q(outsider_org_id__in=customer_ids))
    for call_id, root_id in unsent.values_list("pk", "root_id"):
        with locked(root_id) as chain:
            if (call := chain.call(call_id)).is_open and not call.sent and not _is_only_paused(call):
                approvals.recheck(chain, call)


def _is_only_paused(call: Call) -> bool:
    """Whether the call may yet become allowed, because the buyer can accept a change or its
    capability can come back.
    """
    offer = grants.offer_to(call.target, call.caller_org_id)
    binding = Binding.objects.filter(agent=call.caller_agent_id or 0, target=call.target_id).first()
    is_gone = Capability.objects.filter(agent=call.target_id, name=call.capability, gone=True).exists()
    return is_gone or bool(offer and binding and offer.is_admitted and call.capability in offer.paused(binding))


@receiver(signals.leaving_other_site)
def _stop_following_orders(upstream: Upstream, **_: Any) -> None:
    """From now on the buyer records what becomes of the earlier orders, as for a supplier with no site of its own."""
    shared = SharedOrder.objects.filter(feed=upstream.pk)
    if unfinished := shared.filter(Q(call__finished_at=None) | Q(call__order__claim_status=ClaimStatus.OPEN)).count():
        words = f"{upstream.agent.name} has {counted(unfinished, 'order')} still open or with an open claim."
        raise invalid(f"{words} This change would cut those off from its site, so let them end first.")
    for call_id, root_id in (earlier := list(shared.order_by("pk").values_list("pk", "call__root_id"))):
        with locked(root_id) as chain:
            chain.set(call := chain.call(call_id), route=replace(call.route, shares_order=False))
    OrderFeed.objects.filter(pk=upstream.pk).delete()
    if earlier:
        text = (
            f"Updates and claims on your earlier orders at {upstream.agent.name} no longer cross between the two "
            "sites, since those were placed with another key or address. Record them here yourself."
        )
        notices.raise_notice(upstream.agent, "orders_unshared", upstream.pk, text, "/spending/orders/")


@receiver(signals.renamed)
def _rename_in_unsent_calls(agent: Agent, names: dict[str, str], **_: Any) -> None:
    housekeeping.rename_unsent_calls(agent, names)


@receiver([members.left, members.role_changed])
def _update_who_can_sign(organization: Organization, **_: Any) -> None:
    approval_tiers.update_open_approvals(organization)


@receiver(members.left)
def _hand_on_questions(
    organization: Organization, user: User, agents: list[Agent], absent: list[Membership], **_: Any
) -> None:
    """What only they could answer goes to the owners and admins. An agent's other contacts are reminded."""
    away = [each.user_id for each in absent if each.is_away]
    theirs = Q(kind=Hop.PERSON, user__in=[user.pk, *away]) | Q(kind=Hop.CONTACTS, agent__in=agents)
    held = Hop.objects.filter(theirs, organization=organization, open=True, question__signing=None)
    for hop in held.select_related("question"):
        with locked(hop.question.root_id) as chain:
            question = chain.question(hop.question_id)
            ours = [each for each in chain.hops(question) if each.organization_id == organization.pk]
            if not question.is_open or chain.holder(question) not in ours or chain.holder(question).kind == Hop.AGENT:
                continue
            if any(not person.is_away for each in ours for person in asking_people.recipients(each)):
                Hop.objects.filter(pk=hop.pk).update(emailed=False)
                chain.set_question(question, email_at=timezone.now())
                chain.moved(question)
            else:
                asking_people.add_person(chain, question, hop, "left", None, f"{user.email} has left the organization")
    for each in (each for each in absent if each.is_away):
        text = f"{user.email}, who stood in for {each.user.email}, has left. Name another deputy."
        notices.raise_notice(organization, "no_deputy", each.user.email, text, f"/settings/members/{each.pk}/")
