"""Starting a schedule's or a trigger's call, once, and telling the contacts when they start or stop failing."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import islice, takewhile
from typing import Any
from zoneinfo import ZoneInfo

from django.db import transaction
from django.db.models import Q, Window
from django.db.models.functions import RowNumber
from django.utils import timezone

from accounts import audit, notices
from accounts.parts.base import counted
from accounts.principals import Principal
from delegation.automation import automations, cron
from delegation.engine import calls
from delegation.engine.requests import CallRequest
from delegation.models import SCHEDULE, Automation, Call, Firing, Status
from marketplace.lib.database import async_db
from marketplace.lib.errors import Refusal
from marketplace.lib.text import jsonio
from marketplace.lib.validation import parsing

KEPT = 100
_BATCH = 20
_TOO_LATE = timedelta(hours=1)
_LONGEST_WAIT = timedelta(days=30)
_CLOCKS_DIFFER = timedelta(seconds=30)
_MOST_COUNTED = 10_000


def _record(automation: Automation, **values: Any) -> Firing:
    """Adds a run to the history.

    An accepted delivery stays on record, so that no replay of it can ever start a second call.
    """
    firing = Firing.objects.create(agent=automation.agent, kind=automation.kind, name=automation.name, **values)
    for oldest in automations.history(automation).values_list("pk", flat=True)[KEPT : KEPT + 1]:
        old = automations.history(automation).filter(pk__lte=oldest).exclude(outcome="")
        old.filter(Q(key=None) | Q(kind=SCHEDULE, label="")).delete()
    return firing


def tell(automation: Automation, failure: str) -> None:
    """Alerts the agent's contacts or, with no `failure`, says that it works again."""
    named, about = (
        f"The {automation.kind} {automation.name} of {automation.agent}",
        (f"{automation.kind}_failing", automation.name),
    )
    if failure:
        notices.alert(automation.agent, *about, f"{named} is failing. {failure}", automation.get_absolute_url())
    else:
        missed = " The runs that failed were not repeated. Use Run again on its page." if automation.after else ""
        notices.recover(automation.agent, *about, f"{named} is working again.{missed}", automation.get_absolute_url())


def refuse(automation: Automation, refusal: Refusal, label: str) -> Refusal:
    _record(automation, label=label, outcome="refused", reason=refusal.detail[:1000])
    if not automation.paused:
        tell(automation, f"Its call was refused. {refusal.detail[:1000]}")
    return refusal


def key_of(automation: Automation, repeat: str) -> str:
    return jsonio.digest([automation.agent_id, automation.kind, automation.name, repeat])


def fire(
    automation: Automation, key: str | None, label: str, request: dict[str, Any], run_by: int | None = None, **more: Any
) -> Firing | Refusal:
    """Starts the call, while the automation's row is locked. A refusal is returned and not raised, so that it is
    recorded.
    """
    asked = {
        "target": automation.target or automation.agent.address,
        "capability": automation.capability or None,
        "message": automation.message or None,
        "arguments": automation.arguments or None,
    }
    try:
        with transaction.atomic():
            parsed = parsing.parse(CallRequest, asked | request)
            arrival = calls.Arrival(automation.kind, key, run_by=run_by)
            call, _ = calls.start(automations.caller(automation), parsed, arrival)
    except Refusal as refusal:
        return refuse(automation, (refusal.code == "not_found" and automations.refusal(automation)) or refusal, label)
    return _record(automation, key=key, label=label, call_id=call.pk, **more)


def locked(automation: Automation) -> Automation | None:
    return (
        automations.of(automation.agent, automation.kind)
        .filter(pk=automation.pk)
        .select_for_update(of=("self",))
        .first()
    )


def run_now(actor: Principal, automation: Automation, repeat: str | None) -> tuple[Call, bool]:
    """Returns the call, and whether it is new. It runs even if the schedule is paused."""
    actor.must_manage(automation.agent.organization_id)
    key = key_of(automation, f"by hand {repeat}") if repeat else None
    with transaction.atomic():
        earlier = Firing.objects.filter(key=key).first() if locked(automation) and key else None
        fired = earlier or fire(automation, key, actor.address, {}, actor.user.pk if actor.user else None)
        if not earlier:
            audit.record(actor, "schedule.run", f"{automation.agent} {automation.name}")
    if isinstance(fired, Refusal):
        raise fired
    if call := fired.call_id and Call.objects.filter(pk=fired.call_id).first():
        return call, earlier is None
    raise Refusal("idempotency_conflict", "That key started a call that is no longer kept. Use a new key.")


def fire_some(now: datetime | None = None) -> bool:
    """Fires schedules that are due. Returns whether more may be."""
    now = now or timezone.now()
    # Organizations take turns, so that one with thousands of schedules makes no other's late.
    turn = Window(RowNumber(), partition_by="agent__organization", order_by="next_at")
    ids = Automation.objects.filter(next_at__lte=now).annotate(turn=turn).order_by("turn", "next_at").values_list("pk")
    planned_too_late = Automation.objects.filter(planned_at__gt=now + _CLOCKS_DIFFER).values_list("pk")
    found, errors = [*ids[:_BATCH], *planned_too_late[:_BATCH]], []
    for schedule in Automation.objects.filter(pk__in=[pk for [pk] in found]).select_related("agent"):
        try:
            _look_at(schedule, now)
        except async_db.CONNECTION_ERRORS:
            raise
        except Exception as error:  # One broken schedule must not stop the others.
            errors.append(error)
    if errors:
        raise errors[0]
    return len(found) >= _BATCH


@transaction.atomic
def _look_at(unlocked: Automation, now: datetime) -> None:
    async_db.limit_waits()
    if (schedule := locked(unlocked)) is None:
        return
    if schedule.planned_at and schedule.planned_at > now + _CLOCKS_DIFFER:
        automations.plan(schedule, now)
    elif schedule.next_at and schedule.next_at <= now:
        _fire_latest(schedule, schedule.next_at, now)


def _slots(schedule: Automation, after: datetime, until: datetime) -> Iterator[datetime]:
    return takewhile(lambda each: each <= until, cron.after(schedule.cron, schedule.timezone, after))


def _fire_latest(schedule: Automation, first: datetime, now: datetime) -> None:
    latest = max([first, *_slots(schedule, max(first, now - _TOO_LATE), now)])
    automations.plan(schedule, now)
    if not schedule.agent.organization.is_active:
        return
    is_in_time, key = now - latest < _TOO_LATE, key_of(schedule, latest.isoformat())
    due = [first, *islice(_slots(schedule, first, now), _MOST_COUNTED)]
    if missed := [each for each in due if each != latest or not is_in_time]:
        _tell_of_missed(schedule, missed)
    if is_in_time and not Firing.objects.filter(key=key).exists():  # The clock may have been set back.
        assert schedule.next_at is not None
        fire(schedule, key, "", {"expires_in": min(schedule.next_at - now, _LONGEST_WAIT).total_seconds()})


def _tell_of_missed(schedule: Automation, slots: list[datetime]) -> None:
    count = f"over {_MOST_COUNTED:,} runs" if len(slots) > _MOST_COUNTED else counted(len(slots), "run")
    first = slots[0].astimezone(ZoneInfo(schedule.timezone))
    what = f"missed {count} from {first:%Y-%m-%d %H:%M} ({schedule.timezone}), because the site was not running"
    _record(schedule, at=slots[0], outcome="missed", reason=f"It {what}.")
    text = f"The schedule {schedule.name} of {schedule.agent} {what}. If one is still needed, use Run now."
    notices.raise_notice(schedule.agent, "schedule_missed", schedule.name, text, schedule.get_absolute_url())


def note_some_endings() -> bool:
    """Records the outcomes of some schedules' and triggers' calls. Returns whether there may be more."""
    ended = Firing.objects.filter(outcome="", subject=None, call__finished_at__isnull=False).order_by("id")
    columns = ("pk", "agent", "kind", "name", "call__status", "call__error_message", "call__approvals")
    for pk, agent_id, kind, name, status, error, approvals in (rows := list(ended.values_list(*columns)[:_BATCH])):
        # Its own organization's rejection is a decision, and no fault to tell it of.
        is_unwanted = any((each["side"], each["outcome"]) == ("calling", "rejected") for each in approvals)
        with transaction.atomic():
            automation = Automation.objects.filter(agent=agent_id, kind=kind, name=name).select_for_update().first()
            is_ours = Firing.objects.filter(pk=pk, outcome="").update(outcome=status, reason=error[:1000])
            is_news = status == Status.COMPLETED or (status == Status.FAILED and not is_unwanted)
            if automation and is_ours and is_news and not _has_later_outcome(automation, pk):
                tell(automation, "" if status == Status.COMPLETED else f"Its call failed. {error[:1000]}")
    return len(rows) == _BATCH


def _has_later_outcome(automation: Automation, firing_id: int) -> bool:
    """Whether a newer run has ended already, so that this slow one says nothing about the present state."""
    told = (Status.COMPLETED, Status.FAILED, "refused")
    return (
        automation.kind == SCHEDULE
        and automations.history(automation).filter(pk__gt=firing_id, outcome__in=told).exists()
    )
