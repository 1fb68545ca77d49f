"""What a running step writes back. Each write counts only while the step still holds its lease."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from functools import partial
from typing import Any
from uuid import UUID

from django.db import transaction
from django.db.models import F

from delegation.backends.base import Asked, Canceled, Done, Failed, Job, Outcome, Waiting, unconfirmed
from delegation.engine import dispatch, questions, quoting, retries, subagents, transitions
from delegation.engine.chain import Chain
from delegation.engine.locking import locked
from delegation.models import SENT, Call, Conversation, Phase, Question, SendState
from drivethru import kinds
from drivethru.actions import upstreams
from drivethru.models import Upstream
from drivethru.protocol.verdicts import MAY_HAVE_GONE_THROUGH, Ending, Trouble, may_have_arrived
from marketplace.lib.database import clock, fast_queries


class LeaseLost(Exception):
    pass


@contextmanager
def leased(job: Job) -> Iterator[tuple[Chain, Call]]:
    with locked(job.root_id) as chain:
        call = chain.call(job.call_id)
        if call.lease != job.lease:
            raise LeaseLost
        yield chain, call


def save_notes(job: Job, remote: dict[str, Any]) -> None:
    with leased(job) as (chain, call):
        _keep(chain, call, job, remote)


def _keep(chain: Chain, call: Call, job: Job, remote: dict[str, Any], *, notes: bool = True) -> None:
    if job.quote_id:
        return  # A quote that is cut off is simply asked for again, and its task must never pass for the order's.
    if remote.get("context_id") and not job.remote.get("context_id"):
        fast_queries.update(Conversation, call.conversation_id, remote_context=remote["context_id"])
    if notes:
        chain.set(call, remote=remote)


def hand_over(job: Job, remote: dict[str, Any]) -> None:
    """Gives up the lease, so that another process goes on at once from these notes."""
    with leased(job) as (chain, call):
        _keep(chain, call, job, remote, notes=not job.hosted)
        chain.set(call, lease=None, due_at=clock.now())
        if dispatch.hint:
            transaction.on_commit(partial(dispatch.hint, call.pk), robust=True)


def ask_live(job: Job, asked: Asked) -> UUID | None:
    with leased(job) as (chain, call):
        if job.quote_id or call.stop or not call.is_open or call.questions.count() >= questions.MAX_PER_CALL:
            return None
        return questions.ask(chain, call, asked.question, asked.schemas).pk


def live_answer(question_id: UUID) -> tuple[bool, dict[str, Any] | None]:
    """Whether the question is closed, and the answer if it has one."""
    question = Question.objects.get(pk=question_id)
    usable = question.answers is not None or question.status == "declined"
    return question.is_decided, questions.answer_of(question) if usable else None


def withdraw_questions(job: Job) -> None:
    with leased(job) as (chain, call):
        transitions.cancel_questions(chain, call)


def _finish_quote(job: Job, outcome: Outcome) -> None:
    with leased(job) as (chain, call):
        said = _redacted(job, outcome.message) if isinstance(outcome, Trouble | Failed) else ""
        quoting.finish(chain, call, outcome, said)
    _note_outage(job, outcome, has_ended=not call.is_open)


def finish(job: Job, outcome: Outcome, remote: dict[str, Any]) -> None:
    if job.quote_id:
        _finish_quote(job, outcome)
        return
    with leased(job) as (chain, call):
        _keep(chain, call, job, remote, notes=not isinstance(outcome, Done))
        if isinstance(outcome, Done) and call.is_open:
            transitions.complete(chain, call, outcome.parts, phase=Phase.IDLE, lease=None, due_at=None, remote={})
        else:
            _finish_otherwise(chain, call, job, outcome)
    _note_outage(job, outcome, has_ended=not call.is_open)


def _finish_otherwise(chain: Chain, call: Call, job: Job, outcome: Outcome) -> None:
    """The step brought no result for an open call, so the call waits, is tried again, is stopped or fails."""
    sent = retries.what_was_sent(call, in_doubt=job.recovering)
    is_in_doubt = isinstance(outcome, Trouble) and may_have_arrived(outcome.ending, sent)
    transitions.release(chain, call, send_state=SendState.IN_FLIGHT if is_in_doubt else SendState.SENT)
    if call.is_open and not call.hosted:
        transitions.cancel_questions(chain, call)
    if call.stop and sent.task_known and not job.stopping and _leaves_task_open(outcome):
        transitions.make_ready(chain, call)  # The next step tells the upstream to stop.
    elif call.is_open and isinstance(outcome, Trouble):
        outcome.message = _redacted(job, outcome.message)
        if outcome.ending is Ending.UNAUTHENTICATED and job.account_of is None:
            outcome.message += (
                f" That is the credential that is stored for {call.target_address}, and not the caller's key."
            )
        retries.retry_or_end(chain, call, outcome, sent, send_by=job.send_by)
    elif call.is_open:
        _finish(chain, call, job, outcome)


def _leaves_task_open(outcome: Outcome) -> bool:
    if isinstance(outcome, Trouble):
        return not outcome.final
    return isinstance(outcome, Asked | Waiting) or (isinstance(outcome, Failed) and outcome.abandoned)


def _finish(chain: Chain, call: Call, job: Job, outcome: Outcome) -> None:
    match outcome:
        case Failed(abandoned=False):
            message = _redacted(job, outcome.message) + (_after_changes(call) if call.hosted else "")
            transitions.fail(chain, call, outcome.code, message, private=_redacted(job, outcome.private))
        case Canceled():
            transitions.confirm_stop(chain, call, call.stop or "canceled")
        case _ if call.stop and call.remote.get("task_id"):
            retries.give_up(chain, call, unconfirmed(), retries.what_was_sent(call, in_doubt=True))
        case _ if call.stop:
            transitions.confirm_stop(chain, call, call.stop)
        case Failed():
            transitions.abandon(chain, call, _redacted(job, outcome.message))
        case Waiting(waiting_on):
            transitions.wait_for_other_site(chain, call, waiting_on)
        case Asked() if call.questions.count() >= questions.MAX_PER_CALL:
            transitions.abandon(
                chain, call, f"The agent asked more than {questions.MAX_PER_CALL} questions in one call."
            )
        case Asked() if _asks_again(call, job, outcome):
            transitions.make_ready(chain, call)
        case Asked():
            chain.set(call, answer=None)
            questions.ask(chain, call, outcome.question, outcome.schemas)


def _asks_again(call: Call, job: Job, asked: Asked) -> bool:
    """Whether a call that had to start afresh has come to the very question whose answer it still holds."""
    started_afresh = "task_id" in call.remote and "task_id" not in job.remote
    return bool(
        started_afresh and job.answer and Question.objects.get(pk=job.answer["question_id"]).spec == asked.question
    )


def _after_changes(call: Call) -> str:
    """A warning for a hosted agent's failure if it had placed orders first, so that its caller does
    not simply retry.
    """
    made = subagents.calls_made_in(Call.objects.filter(pk=call.pk)).filter(SENT).exclude(effect="read")
    if made.filter(error_code__in=["", "outcome_unknown"]).exclude(status="canceled").exists():
        return f" It had already asked for changes. {MAY_HAVE_GONE_THROUGH}"
    return ""


def _note_outage(job: Job, outcome: Outcome, *, has_ended: bool) -> None:
    """Tells the publisher of a failure that other calls will meet too, and of the first call that works after it."""
    if isinstance(outcome, Failed) and outcome.code == "price_too_high":  # Its prices are imported again at once.
        Upstream.objects.filter(pk=job.source.id).update(synced_at=F("synced_at") - timedelta(days=365))
    if job.was_down and isinstance(outcome, Done | Asked | Waiting):
        for upstream in Upstream.objects.filter(pk=job.source.id, version=job.source.version).exclude(down_since=None):
            if upstream.failed_in_call or job.source.import_proves_it_can_be_reached:
                upstreams.record_recovery(upstream)
    if isinstance(outcome, Failed) and outcome.outage:
        reason = outcome.private or outcome.message
    elif isinstance(outcome, Trouble) and (
        (outcome.ending is Ending.UNAUTHENTICATED and job.account_of is None)
        or (outcome.ending is Ending.UNSENT and has_ended)
    ):
        reason = outcome.message
    else:
        return
    working = Upstream.objects.filter(pk=job.source.id, version=job.source.version, down_since=None)
    for upstream in working.exclude(kind__in=kinds.names("dials_in")):
        is_unreached = isinstance(outcome, Trouble) and outcome.ending is Ending.UNSENT
        import_can_tell = is_unreached and job.source.import_proves_it_can_be_reached and job.account_of is None
        upstreams.record_outage(upstream, _redacted(job, reason), in_call=not import_can_tell)


def _redacted(job: Job, text: str) -> str:
    text = job.source.redact(text)
    return text.replace(job.context["token"], "[secret]") if "token" in job.context else text
