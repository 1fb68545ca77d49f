"""What becomes of calls, rules and connections when an offer or a binding changes."""

from typing import Any

from django.db.models import Q, QuerySet
from django.dispatch import receiver
from django.utils import timezone

from accounts import notices
from accounts.actions import members
from accounts.models import Agent, Membership, Organization, User
from delegation.engine import approvals, people, transitions
from delegation.engine.locking import locked
from delegation.models import OPEN, SUBAGENTS, Call, Connection, Hop, Spend, StandingApproval, Starter
from drivethru import grants, signals
from drivethru.models import Binding, Capability


def end_calls(calls: QuerySet[Call], why: str) -> None:
    """Cancels the open ones, each with this reason. One that was sent ends as its upstream confirms."""
    for call_id, root_id in calls.filter(OPEN).order_by("id").values_list("pk", "root_id"):
        with locked(root_id) as chain:
            transitions.stop(chain, chain.call(call_id), "canceled", why=why)


@receiver(signals.cut_off)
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
    for hop in waiting.select_related("question"):
        with locked(hop.question.root_id) as chain:
            if (question := chain.question(hop.question_id)).is_open:
                people.beside(chain, question, hop, "left", None, f"{agent} was deleted")


def _fail_unsent(calls: QuerySet[Call], why: str) -> None:
    for call_id, root_id in calls.filter(OPEN, sent=False).order_by("id").values_list("pk", "root_id"):
        with locked(root_id) as chain:
            if (call := chain.call(call_id)).is_open and not call.sent:
                transitions.fail(chain, call, "not_found", why)


@receiver(signals.narrowed)
def _recheck_waiting_calls(target: Agent, **_: Any) -> None:
    unsent = Call.objects.filter(OPEN, target=target, sent=False).exclude(SUBAGENTS).order_by("id")
    for call_id, root_id in unsent.values_list("pk", "root_id"):
        with locked(root_id) as chain:
            if (call := chain.call(call_id)).is_open and not call.sent and not _is_only_paused(call):
                approvals.recheck(chain, call)


def _is_only_paused(call: Call) -> bool:
    """The buyer may yet accept the change, and a vanished capability may come back, before anybody decides."""
    menu = grants.menu(call.target, call.caller_org_id)
    binding = Binding.objects.filter(agent=call.caller_agent_id or 0, target=call.target_id).first()
    is_gone = Capability.objects.filter(agent=call.target_id, name=call.capability, gone=True).exists()
    return is_gone or bool(menu and binding and menu.is_admitted and call.capability in menu.paused(binding))


@receiver(signals.renamed)
def _follow_names(agent: Agent, names: dict[str, str], **_: Any) -> None:
    for connection in Connection.objects.filter(target=agent):
        connection.chat_tools = [names.get(each, each) for each in connection.chat_tools]
        connection.save(update_fields=["chat_tools"])
    for connection in Connection.objects.filter(agent=agent):
        connection.covered_by = [names.get(each, each) for each in connection.covered_by]
        connection.save(update_fields=["covered_by"])
    _follow_names_in_automations(agent, names)
    about_it = Q(agent=agent, target="") | Q(target=agent.address)
    naming: list[QuerySet[Any]] = [StandingApproval.objects.filter(about_it), Spend.objects.filter(about_it)]
    for rows in (*naming, Call.objects.filter(OPEN, target=agent, sent=False)):
        for pk, name in list(rows.filter(capability__in=names).values_list("pk", "capability")):
            rows.model._default_manager.filter(pk=str(pk)).update(capability=names[name])
    # A limit for a whole organization may be about its other agents too, so the new name gets a copy.
    wide = StandingApproval.objects.filter(target=agent.organization.slug, capability__in=names, limit__isnull=False)
    for rule in wide:
        rule.pk, rule.capability = None, names[rule.capability]
        rule.save(force_insert=True)


def _follow_names_in_automations(agent: Agent, names: dict[str, str]) -> None:
    calling = Starter.objects.filter(Q(agent=agent, target="") | Q(target=agent.address), capability__in=names)
    for pk, name in list(calling.values_list("pk", "capability")):
        Starter.objects.filter(pk=pk).update(capability=names[name])
    full_names = {f"{agent}:{old}": f"{agent}:{new}" for old, new in names.items()}
    for pk, tools in Starter.objects.exclude(chat_tools=[]).values_list("pk", "chat_tools"):
        if full_names.keys() & tools:
            Starter.objects.filter(pk=pk).update(chat_tools=[full_names.get(each, each) for each in tools])


@receiver(members.left)
def _hand_on_questions(
    organization: Organization, user: User, agents: list[Agent], absent: list[Membership], **_: Any
) -> None:
    """What only they could answer goes to the owners and admins. An agent's other contacts are reminded."""
    away = [each.user_id for each in absent if each.is_away]
    theirs = Q(kind=Hop.PERSON, user__in=[user.pk, *away]) | Q(kind=Hop.CONTACTS, agent__in=agents)
    for hop in Hop.objects.filter(theirs, organization=organization, open=True).select_related("question"):
        with locked(hop.question.root_id) as chain:
            question = chain.question(hop.question_id)
            ours = [each for each in chain.hops(question) if each.organization_id == organization.pk]
            if not question.is_open or chain.holder(question) not in ours or chain.holder(question).kind == Hop.AGENT:
                continue
            if any(not person.is_away for each in ours for person in people.recipients(each)):
                Hop.objects.filter(pk=hop.pk).update(emailed=False)
                chain.set_question(question, email_at=timezone.now())
                chain.moved(question)
            else:
                people.beside(chain, question, hop, "left", None, f"{user.email} has left the organization")
    for each in (each for each in absent if each.is_away):
        text = f"{user.email}, who stood in for {each.user.email}, has left. Name another deputy."
        notices.raise_notice(organization, "no_deputy", each.user.email, text, f"/settings/members/{each.pk}/")
