"""Decides whether a request that brought no result is sent again, followed or given up."""

from datetime import datetime

from django.conf import settings

from delegation.engine import transitions
from delegation.engine.chain import Chain
from delegation.models import Call
from drivethru.protocol import verdicts
from drivethru.protocol.verdicts import Ending, Sent, Trouble, Verdict

_RESENDS = 2
_REDIALS = 4
_LONGEST_WAIT_TO_START = 60


def what_was_sent(call: Call, *, in_doubt: bool) -> Sent:
    return Sent(call.effect, call.repeatable, bool(call.remote.get("task_id")), bool(call.answer), in_doubt)


def _is_patient(call: Call, trouble: Trouble, sent: Sent) -> bool:
    if call.stop or trouble.final:
        return False
    is_worth_asking = trouble.ending is Ending.BUSY or call.route.shares_order  # Another site knows a repeat.
    may_be_at_work = sent.in_doubt and sent.effect != "read" and is_worth_asking
    if trouble.ending is not Ending.GONE and (sent.task_known or sent.is_answer or may_be_at_work):
        return bool(verdicts.waited(call.attempts) < settings.FOLLOW_SECONDS)
    most = _REDIALS if trouble.ending is Ending.UNSENT else _RESENDS
    return call.attempts < most and trouble.retry_after <= _LONGEST_WAIT_TO_START


def retry_or_end(chain: Chain, call: Call, trouble: Trouble, sent: Sent, *, send_by: datetime | None = None) -> None:
    """Gives the call another step, or ends it. `send_by` applies again if it turns out not to have been sent."""
    if trouble.after_progress:
        chain.set(call, attempts=0)
    verdict = verdicts.judge(trouble.ending, sent, patient=_is_patient(call, trouble, sent))
    if verdict not in (Verdict.FOLLOW, Verdict.TRY_AGAIN):
        give_up(chain, call, trouble, sent)
        return
    if trouble.ending is Ending.GONE:
        chain.set(call, remote={})
    chain.set(call, attempts=call.attempts + 1, send_by=None if call.in_flight else send_by)
    transitions.make_ready(chain, call, after=max(trouble.retry_after, verdicts.pause(call.attempts)))


def give_up(chain: Chain, call: Call, trouble: Trouble, sent: Sent) -> None:
    verdict = verdicts.judge(trouble.ending, sent, patient=False)
    if call.stop and verdict is not Verdict.UNKNOWN:
        transitions.confirm_stop(chain, call, call.stop)
        return
    words = " ".join(
        filter(None, [call.error_message, trouble.message, verdicts.advice(verdict, trouble.ending, sent)])
    )
    # An order that is still at work is left to finish, since its publisher can then see how it ended.
    is_idle = call.effect == "read" and trouble.ending is not Ending.GONE and not trouble.final
    transitions.fail(chain, call, verdict.value, words, cancel_remote=is_idle)
