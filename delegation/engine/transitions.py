"""Every change of a call's state."""

from dataclasses import replace
from datetime import timedelta
from typing import Any

from django.conf import settings
from django.utils import timezone

from accounts import notices
from delegation import bus_topics
from delegation.engine import agent_holds, decision_records, earlier_prices, gone_through, hooks, order_updates, pricing
from delegation.engine.chain import Chain
from delegation.models import OPEN, Call, Phase, Question, QuestionStatus, Side, Status
from drivethru.protocol.parts import Part
from drivethru.protocol.verdicts import MAY_HAVE_GONE_THROUGH
from marketplace.lib.concurrency import bus
from marketplace.lib.database import clock, fast_queries

_ASKS_OTHER_SITE_AGAIN = 600
_LONGEST_WAIT_ELSEWHERE = timedelta(days=30)
_FEW_NAMES = 10
"""An ended call keeps a list of granted names that is no longer than this, since dropping it would cost a query."""


def make_ready(chain: Chain, call: Call, *, after: float = 0) -> None:
    chain.set(call, phase=Phase.READY, lease=None, due_at=clock.now() + timedelta(seconds=after))
    if not after:
        chain.ready[call.pk] = call


def release(chain: Chain, call: Call, **also: Any) -> None:
    chain.set(call, phase=Phase.IDLE, lease=None, due_at=None, **also)


def wake(chain: Chain, call: Call) -> None:
    """Gives a waiting hosted agent a step. One in mid-step looks for news before it waits again."""
    if call.hosted and call.is_open and call.sent and call.phase == Phase.IDLE:
        make_ready(chain, call)


def wait_for_other_site(chain: Chain, call: Call, waiting_on: str) -> None:
    """The supplier's own site waits for one of its people. The call asks again now and then, and sooner if it is told
    of a change. As on this site, that time does not count against any deadline.
    """
    now = timezone.now()
    chain.set(call, waiting_on=waiting_on, answer=None, attempts=0)
    until = now + timedelta(seconds=_ASKS_OTHER_SITE_AGAIN + settings.CALL_TIMEOUT_SECONDS)
    for each in (*chain.ancestors(call), call) if now - call.created_at < _LONGEST_WAIT_ELSEWHERE else ():
        chain.set(each, deadline=each.deadline and max(each.deadline, until))
    make_ready(chain, call, after=_ASKS_OTHER_SITE_AGAIN)


def complete(chain: Chain, call: Call, parts: list[Part], **also: Any) -> None:
    _end(chain, call, Status.COMPLETED, result=parts, **also)


def fail(chain: Chain, call: Call, code: str, message: str, *, private: str = "", cancel_remote: bool = False) -> None:
    """Ends the call as failed. With `cancel_remote`, the upstream still has the call and is told to stop."""
    if code == "outcome_unknown":
        message = f"{message.removesuffix(MAY_HAVE_GONE_THROUGH).strip()[:7900]} {MAY_HAVE_GONE_THROUGH}"
        _tell_of_unknown_outcome(call)
    _end(chain, call, Status.FAILED, error_code=code, error_message=message[:8000], error_private=private)
    if cancel_remote:
        _cancel_remote(chain, call, code)


def _tell_of_unknown_outcome(call: Call) -> None:
    """Tells both sides, and asks the seller to settle the order, or the buyer if the seller cannot see the call."""
    text = f"The call from {call.public_caller} to {call.target_address} ({call.capability}) was cut off. "
    settling = Side.SERVING if call.target_org_id and not call.is_to_outside_supplier else Side.CALLING
    sides = dict.fromkeys([settling] if call.hook else [Side.CALLING, settling])  # A hook raises its own alert.
    here = (side for side in sides if not call.is_on_another_site(side))
    told = {order_updates.party(call, side): side for side in here}
    for party, side in () if call.test else told.items():
        advice = _please_settle(call, side) if side == settling and not call.verified else MAY_HAVE_GONE_THROUGH
        notices.raise_notice(party, "outcome_unknown", call.pk, text + advice, call.get_absolute_url())


def _please_settle(call: Call, side: Side) -> str:
    order = f"order {call.reference}" if call.reference else "it"
    cost = f" ({call.price})" if call.price else ""
    where = "Look in your own system" if side == Side.SERVING else "Ask the supplier"
    return f"{where}, and say whether {order}{cost} was placed."


def stop(chain: Chain, call: Call, reason: str, *, below: bool = True, why: str = "") -> None:
    """Cancels a call or times it out. One that may change something stays open until its upstream confirms.

    `why` says who or what stopped it, in words that both sides may read.
    """
    if not call.is_open or call.stop:
        return
    chain.set(call, stopped_because=why)
    if call.effect != "read" and not call.hosted and (call.in_flight or call.remote.get("task_id")):
        chain.set(call, stop=reason, deadline=None)
        _cancel_inside(chain, call, below=below)
    else:
        confirm_stop(chain, call, reason, below=below)
    _cancel_remote(chain, call, reason)


def abandon(chain: Chain, call: Call, message: str) -> None:
    """Stops a call whose remote task is paused and cannot go on. Once stopped, it fails with this message."""
    chain.set(call, error_message=message[:4000])
    stop(chain, call, "upstream_error")


def confirm_stop(chain: Chain, call: Call, reason: str, *, below: bool = True) -> None:
    if reason == "timeout":
        message = "The call ran out of time." if call.sent else "The call was not sent before it expired."
        _end(chain, call, Status.FAILED, error_code="timeout", error_message=message)
    elif reason == "canceled":
        _end(chain, call, Status.CANCELED, below=below)
    else:
        _end(chain, call, Status.FAILED, error_code=reason)


def _cancel_remote(chain: Chain, call: Call, reason: str) -> None:
    if call.phase == Phase.LEASED:
        chain.set(call, stop=reason)
        bus.publish_on_commit(bus_topics.WORKERS, {"type": "stop", "lease": str(call.lease)})
    elif call.is_open or call.remote.get("task_id"):
        chain.set(call, stop=reason)
        make_ready(chain, call)


def _end(chain: Chain, call: Call, status: str, *, below: bool = True, **values: Any) -> None:
    if not call.is_open:
        raise AssertionError(f"Call {call.pk} has ended already.")
    idle = {} if call.phase == Phase.LEASED else {"phase": Phase.IDLE, "due_at": None}
    cleared: dict[str, Any] = {"waiting_on": "", "busy": False, "deadline": None, "send_by": None, "answer": None}
    call.indexed = True  # It may have been indexed since it was read, so the next line must always write this.
    now = max(timezone.now(), call.created_at)  # The clock may have stepped back.
    if call.route.granted[_FEW_NAMES:] and not fast_queries.exists(Call, root_id=call.root_id, parent_id=call.pk):
        cleared["route"] = replace(call.route, granted=[])  # Only the calls below it would still read these names.
    chain.set(call, indexed=False, status=status, finished_at=now, **(cleared | idle | values))
    if status == Status.COMPLETED:
        cancel_questions(chain, call)
    else:
        _cancel_inside(chain, call, below=below)
    if call.price:
        pricing.close(chain, call)
    if status == Status.COMPLETED and call.route.quotes_for:
        earlier_prices.keep_shown_quote(call)
    if call.route.after_hooks:
        hooks.queue_after_hooks(chain, call, status)
    if call.sent and (call.stop or status != Status.COMPLETED):
        gone_through.note(chain, call)


def _cancel_inside(chain: Chain, call: Call, *, below: bool) -> None:
    cancel_questions(chain, call)
    if below and call.sent:
        for each in chain.calls(Call.objects.filter(OPEN, root_id=call.root_id).order_by("id")):
            if str(call.pk) in each.lineage:
                stop(chain, each, "canceled", below=False, why="A call above it was stopped, or failed.")


def cancel_questions(chain: Chain, call: Call) -> None:
    """Closes the questions that this call raised itself."""
    if call.open_questions:
        for question in chain.questions(Question.objects.filter(call=call, status=QuestionStatus.OPEN, is_claim=False)):
            close_question(chain, question, "canceled")


def open_question(chain: Chain, call: Call, question: Question) -> None:
    chain.add_question(question)
    chain.set(call, waiting_on=question.kind)
    _count_question(chain, call, +1)


def close_question(chain: Chain, question: Question, status: str, **values: Any) -> None:
    chain.close_question(question, status, **values)
    present(chain, question, None)
    call = chain.call(question.call_id)
    if question.gate and status != "canceled":
        decision_records.record(chain, call, question)
    if not Question.objects.filter(call=call, status=QuestionStatus.OPEN).exists():
        chain.set(call, waiting_on="")
        agent_holds.restart(chain, call)
    _count_question(chain, call, -1)


def present(chain: Chain, question: Question, call: Call | None) -> None:
    """Makes the question the reason why that call is `input_required`, and no longer any other."""
    before = question.presented_on
    if before == (call and call.pk):
        return
    chain.set_question(question, presented_on=call and call.pk)
    if call and call.is_open:
        chain.set(call, status=Status.INPUT_REQUIRED)
        chain.changed_calls[call.pk] = call
    if before and (left := chain.call(before)).is_open:
        still = Question.objects.filter(root_id=chain.root_id, presented_on=before).exists()
        chain.set(left, status=Status.INPUT_REQUIRED if still else Status.RUNNING)
        chain.changed_calls[left.pk] = left


def _count_question(chain: Chain, call: Call, step: int) -> None:
    now = timezone.now()
    for each in (*chain.ancestors(call), call):
        count, timer = each.open_questions + step, dict[str, Any]()
        if count and each.deadline:
            timer = {"deadline": None, "seconds_left": (each.deadline - now).total_seconds()}
        elif not count and each.is_open and not each.stop:
            timer = {"deadline": now + timedelta(seconds=each.seconds_left or 0), "seconds_left": None}
        chain.set(each, open_questions=count, **timer)
