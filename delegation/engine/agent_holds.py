"""An agent's time to answer, which stops while it is relaying by a question of its own."""

from datetime import timedelta

from django.db.models import Q
from django.utils import timezone

from accounts.models import Agent
from delegation.engine.chain import Chain
from delegation.models import Call, Hop, Question, QuestionStatus


def _is_relayed(agent_id: int, via: Call) -> bool:
    """Whether the agent has its own question open, on the call that made `via` or one that was running then."""
    serving = Q(call=via.parent_id) if via.parent_id else Q(call__created_at__lte=via.created_at)
    asking = Question.objects.filter(
        call__target=agent_id, call__finished_at__isnull=True, status=QuestionStatus.OPEN, gate=""
    )
    return asking.filter(serving).exists()


def begin(chain: Chain, question: Question, agent: Agent, via: Call) -> None:
    if _is_relayed(agent.pk, via):
        chain.set_question(question, held_by_id=agent.pk, hold_until=None, hold_left=agent.hold_seconds)
    else:
        until = timezone.now() + timedelta(seconds=agent.hold_seconds)
        chain.set_question(question, held_by_id=agent.pk, hold_until=until, hold_left=None)


def _held_under(chain: Chain, call: Call) -> list[tuple[Question, Call]]:
    under = Q(via__parent_id=call.pk) | Q(via__parent_id=None, via__created_at__gte=call.created_at)
    hops = Hop.objects.filter(under, open=True, outcome="", kind=Hop.AGENT, agent=call.target_id)
    hops = hops.filter(question__held_by=call.target_id).select_related("question", "via")
    # Those under a key's calls are in other chains, so their rows are locked here.
    locked = hops.select_for_update(of=("question",), no_key=True)
    return [(chain.questions([hop.question])[0], hop.via) for hop in locked]


def pause(chain: Chain, call: Call) -> None:
    """Stops the hold timers of the agent that serves this call, which has just asked a question of its own."""
    for question, _ in _held_under(chain, call):
        if question.hold_until:
            left = (question.hold_until - timezone.now()).total_seconds()
            chain.set_question(question, hold_until=None, hold_left=left)


def restart(chain: Chain, call: Call) -> None:
    """Starts those timers again, now that the call's last open question has closed."""
    for question, via in _held_under(chain, call):
        if question.hold_left is not None and not _is_relayed(call.target_id, via):
            until = timezone.now() + timedelta(seconds=question.hold_left)
            chain.set_question(question, hold_until=until, hold_left=None)
