"""What a running step writes back. Each write counts only while the step still holds its lease."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from uuid import UUID

from delegation.backends.base import Asked, Canceled, Done, Failed, Job, Lost, Outcome, Unsent
from delegation.engine import questions, transitions
from delegation.engine.chain import Chain
from delegation.engine.locking import locked
from delegation.models import Call, Conversation, Phase, Question
from drivethru.actions import upstreams
from drivethru.models import Upstream
from marketplace.lib import rows

_RESENDS = 2
_REDIALS = 6


class LeaseLost(Exception):
    pass


@contextmanager
def holding(job: Job) -> Iterator[tuple[Chain, Call]]:
    with locked(job.root_id) as chain:
        call = chain.call(job.call_id)
        if call.lease != job.lease:
            raise LeaseLost
        yield chain, call


def save_notes(job: Job, remote: dict[str, Any]) -> None:
    with holding(job) as (chain, call):
        _keep(chain, call, job, remote)


def _keep(chain: Chain, call: Call, job: Job, remote: dict[str, Any], *, notes: bool = True) -> None:
    if remote.get("context_id") and not job.remote.get("context_id"):
        rows.update(Conversation, call.conversation_id, remote_context=remote["context_id"])
    if notes:
        chain.set(call, remote=remote)


def ask_live(job: Job, asked: Asked) -> UUID | None:
    with holding(job) as (chain, call):
        if call.stop or not call.is_open or call.questions.count() >= questions.MAX_PER_CALL:
            return None
        return questions.ask(chain, call, asked.question, asked.schemas).pk


def live_answer(question_id: UUID) -> tuple[bool, dict[str, Any] | None]:
    """Whether the question is closed, and the answer if it has one."""
    question = Question.objects.get(pk=question_id)
    usable = question.answers is not None or question.status == "declined"
    return not question.is_open, questions.answer_of(question) if usable else None


def finish(job: Job, outcome: Outcome, remote: dict[str, Any]) -> None:
    with holding(job) as (chain, call):
        _keep(chain, call, job, remote, notes=not isinstance(outcome, Done))
        if isinstance(outcome, Done) and call.is_open:
            transitions.complete(chain, call, outcome.parts, phase=Phase.IDLE, lease=None, due_at=None, remote={})
            return
        in_doubt = isinstance(outcome, Lost) or (isinstance(outcome, Unsent) and job.recovering)
        transitions.release(chain, call, in_flight=in_doubt)
        if call.is_open and not call.hosted:
            transitions.cancel_questions(chain, call)
        if call.stop and isinstance(outcome, Asked) and remote.get("task_id") and not job.stopping:
            transitions.make_ready(chain, call)
        elif call.is_open and call.stop:
            _finish_stopping(chain, call, outcome)
        elif call.is_open:
            _finish(chain, call, job, outcome)
    if isinstance(outcome, Unsent) or (isinstance(outcome, Failed) and outcome.outage):
        for upstream in Upstream.objects.filter(pk=job.source.id, down_since=None).exclude(kind="connected"):
            upstreams.record_outage(upstream, _redacted(job, getattr(outcome, "private", "") or outcome.message))


def _finish_stopping(chain: Chain, call: Call, outcome: Outcome) -> None:
    attached = bool(call.remote.get("task_id"))
    if isinstance(outcome, Failed) and not outcome.abandoned:
        transitions.fail(chain, call, outcome.code, outcome.message)
    elif isinstance(outcome, Canceled) or not (attached or call.in_flight):
        transitions.confirm_stop(chain, call, call.stop)
    else:
        transitions.fail(chain, call, "outcome_unknown", "The agent did not confirm that it had stopped.")


def _finish(chain: Chain, call: Call, job: Job, outcome: Outcome) -> None:
    attached = bool(call.remote.get("task_id"))
    match outcome:
        case Asked() if call.questions.count() >= questions.MAX_PER_CALL:
            message = f"The agent asked more than {questions.MAX_PER_CALL} questions in one call."
            transitions.fail(chain, call, "upstream_error", message, recall=True)
        case Asked():
            chain.set(call, answer=None)
            questions.ask(chain, call, outcome.question, outcome.schemas)
        case Canceled():
            transitions.confirm_stop(chain, call, "canceled")
        case Failed():
            message, private = _redacted(job, outcome.message), _redacted(job, outcome.private)
            transitions.fail(chain, call, outcome.code, message, private=private, recall=outcome.abandoned)
        case Unsent() if (job.answer or attached) and call.attempts < _REDIALS:
            _retry(chain, call)  # An answer that a person gave is worth waiting for the agent to come back.
        case Lost() if call.attempts < _RESENDS and (bool(job.answer) if attached else call.repeatable):
            _retry(chain, call)
        case Unsent() | Lost():
            doubt = call.in_flight and not call.repeatable
            code = "outcome_unknown" if doubt else "upstream_unreachable"
            transitions.fail(chain, call, code, _redacted(job, outcome.message))


def _retry(chain: Chain, call: Call) -> None:
    chain.set(call, attempts=call.attempts + 1)
    transitions.make_ready(chain, call, after=0.1 * 2**call.attempts)


def _redacted(job: Job, text: str) -> str:
    return job.source.redact(text).replace(job.context["token"], "[secret]")
