"""Starting a schedule's or a trigger's call, once, and telling the contacts when they start or stop failing."""

from datetime import datetime, timedelta
from itertools import takewhile
from typing import Any

from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from accounts import audit, notices
from accounts.principals import Principal
from delegation.automation import slots, starters
from delegation.engine import calls
from delegation.engine.requests import CallRequest
from delegation.models import SCHEDULE, Call, Firing, Starter, Status
from marketplace.lib import db, jsonio, validation
from marketplace.lib.errors import Refusal

KEPT = 100
_BATCH = 20
_TOO_LATE = timedelta(hours=1)
_LONGEST_WAIT = timedelta(days=30)
_MISSED = "The site was not running at that time, nor within an hour of it."


def _record(starter: Starter, **values: Any) -> Firing:
    """An accepted delivery stays on record, so that no replay of it can ever start a second call."""
    firing = Firing.objects.create(agent=starter.agent, kind=starter.kind, name=starter.name, **values)
    for oldest in starters.history(starter).values_list("pk", flat=True)[KEPT : KEPT + 1]:
        old = starters.history(starter).filter(pk__lte=oldest).exclude(outcome="")
        old.filter(Q(key=None) | Q(kind=SCHEDULE, label="")).delete()
    return firing


def _tell(starter: Starter, failure: str) -> None:
    named, about = f"The {starter.kind} {starter.name} of {starter.agent}", (f"{starter.kind}_failing", starter.name)
    if failure:
        notices.alert(starter.agent, *about, f"{named} is failing. {failure}", starter.get_absolute_url())
    else:
        notices.recover(starter.agent, *about, f"{named} is working again.", starter.get_absolute_url())


def refuse(starter: Starter, refusal: Refusal, label: str) -> Refusal:
    _record(starter, label=label, outcome="refused", reason=refusal.detail[:1000])
    if not starter.paused:
        _tell(starter, f"Its call was refused. {refusal.detail[:1000]}")
    return refusal


def key_of(starter: Starter, repeat: str) -> str:
    return jsonio.digest([starter.agent_id, starter.kind, starter.name, repeat])


def fire(starter: Starter, key: str | None, label: str, request: dict[str, Any], **more: Any) -> Firing | Refusal:
    """The caller holds the starter's lock. A refusal is returned and not raised, since it is kept on record."""
    asked = {
        "target": starter.target or starter.agent.address,
        "capability": starter.capability or None,
        "message": starter.message or None,
        "arguments": starter.arguments or None,
    }
    try:
        with transaction.atomic():
            parsed = validation.parse(CallRequest, asked | request)
            call, _ = calls.start(starters.caller(starter), parsed, calls.Arrival(starter.kind, key))
    except Refusal as refusal:
        return refuse(starter, (refusal.code == "not_found" and starters.refusal(starter)) or refusal, label)
    return _record(starter, key=key, label=label, call_id=call.pk, **more)


def locked(starter: Starter) -> Starter | None:
    return starters.of(starter.agent, starter.kind).filter(pk=starter.pk).select_for_update(of=("self",)).first()


def run_now(actor: Principal, starter: Starter, repeat: str | None) -> tuple[Call, bool]:
    """Returns the call, and whether it is new. It runs even if the schedule is paused."""
    actor.must_manage(starter.agent.organization_id)
    key = key_of(starter, f"by hand {repeat}") if repeat else None
    with transaction.atomic():
        earlier = Firing.objects.filter(key=key).first() if locked(starter) and key else None
        fired = earlier or fire(starter, key, actor.address, {})
        if not earlier:
            audit.record(actor, "schedule.run", f"{starter.agent} {starter.name}")
    if isinstance(fired, Refusal):
        raise fired
    if call := fired.call_id and Call.objects.filter(pk=fired.call_id).first():
        return call, earlier is None
    raise Refusal("idempotency_conflict", "That key started a call that is no longer kept. Use a new key.")


def fire_some(now: datetime | None = None) -> bool:
    """Fires schedules that are due. Returns whether more may be."""
    now = now or timezone.now()
    due = list(Starter.objects.filter(next_at__lte=now).select_related("agent").order_by("next_at")[:_BATCH])
    for each in due:
        with transaction.atomic():
            db.limit_waits()
            if (schedule := locked(each)) and schedule.next_at and schedule.next_at <= now:
                _fire_latest(schedule, schedule.next_at, now)
    return len(due) == _BATCH


def _fire_latest(schedule: Starter, first: datetime, now: datetime) -> None:
    since = max(first, now - _TOO_LATE)
    later = takewhile(lambda each: each <= now, slots.after(schedule.cron, schedule.timezone, since))
    slot, following = max([first, *later]), next(slots.after(schedule.cron, schedule.timezone, now))
    Starter.objects.filter(pk=schedule.pk).update(next_at=following)
    if not schedule.agent.organization.is_active:
        return
    key = key_of(schedule, slot.isoformat())
    if now - slot >= _TOO_LATE:
        _record(schedule, at=slot, outcome="missed", reason=_MISSED)
    elif not Firing.objects.filter(key=key).exists():  # The clock may have been set back.
        fire(schedule, key, "", {"expires_in": min(following - now, _LONGEST_WAIT).total_seconds()})


def note_some_endings() -> bool:
    """Returns whether more calls may have ended."""
    ended = Firing.objects.filter(outcome="", call__finished_at__isnull=False).order_by("id")
    columns = ("pk", "agent", "kind", "name", "call__status", "call__error_message", "call__approvals")
    for pk, agent_id, kind, name, status, error, approvals in (rows := list(ended.values_list(*columns)[:_BATCH])):
        # Its own organization's rejection is a decision, and no fault to tell it of.
        is_unwanted = any((each["side"], each["outcome"]) == ("calling", "rejected") for each in approvals)
        with transaction.atomic():
            starter = Starter.objects.filter(agent=agent_id, kind=kind, name=name).select_for_update().first()
            is_ours = Firing.objects.filter(pk=pk, outcome="").update(outcome=status, reason=error[:1000])
            is_news = status == Status.COMPLETED or (status == Status.FAILED and not is_unwanted)
            if starter and is_ours and is_news and not _has_later_outcome(starter, pk):
                _tell(starter, "" if status == Status.COMPLETED else f"Its call failed. {error[:1000]}")
    return len(rows) == _BATCH


def _has_later_outcome(starter: Starter, firing_id: int) -> bool:
    """A slow call that ends after a newer one says nothing about how things stand now."""
    told = (Status.COMPLETED, Status.FAILED, "refused")
    return starter.kind == SCHEDULE and starters.history(starter).filter(pk__gt=firing_id, outcome__in=told).exists()
