"""Reading tasks."""

from datetime import UTC, datetime, timedelta
from typing import Any

from django.db.models import Case, OuterRef, Q, Subquery, When
from django.db.models.functions import Coalesce

from delegation import access
from delegation.engine import calls
from delegation.models import Status
from delegation.serializers import a2a
from delegation.serializers.calls import calls_json
from marketplace.a2a import params
from marketplace.a2a.session import Session
from marketplace.lib.errors import invalid
from marketplace.lib.validation import parsing

_NEVER = ("submitted", "rejected", "auth-required")
_EPOCH, _MICROSECOND = datetime.fromtimestamp(0, UTC), timedelta(microseconds=1)


def get(session: Session, given: dict[str, Any]) -> Any:
    asked = parsing.parse(params.Task, given)
    return session.task(session.show(session.call(asked.id)), asked.history_length)


def list_all(session: Session, given: dict[str, Any]) -> Any:
    asked, version = parsing.parse(params.List, given), session.version
    found = access.own_calls(session.actor).filter(target=session.grant.target)
    newest = (
        access.hops_shown_on_calls().filter(via=OuterRef("pk")).order_by("-question").values("question__created_at")[:1]
    )
    asked_at = Case(When(status=Status.INPUT_REQUIRED, then=Subquery(newest)))
    found = found.annotate(changed_at=Coalesce("finished_at", asked_at, "created_at"))  # As `a2a.status` shows it.
    if asked.context_id:
        found = found.filter(conversation__in=calls.named_context(session.actor.scope, asked.context_id))
    if asked.status and asked.status != "TASK_STATE_UNSPECIFIED":
        statuses = {a2a.state(state, version): status for status, state in a2a.STATES.items()}
        if asked.status not in (*statuses, *(a2a.state(each, version) for each in _NEVER)):
            raise invalid(f"status is one of: {', '.join(statuses)}.")
        found = found.filter(status=statuses.get(asked.status, ""))
    if asked.status_timestamp_after:
        found = found.filter(changed_at__gte=asked.status_timestamp_after)
    total = found.count()
    if asked.page_token:
        micros, _, last_id = asked.page_token.partition("-")
        at = _EPOCH + int(micros) * _MICROSECOND
        found = found.filter(Q(changed_at__lt=at) | Q(changed_at=at, pk__lt=last_id))
    rows = list(found.select_related("conversation").order_by("-changed_at", "-id")[: asked.page_size + 1])
    rows, more = rows[: asked.page_size], rows[asked.page_size :]
    tasks = [
        a2a.task(call, a2a.context_id(row), version, history=asked.history_length, artifacts=asked.include_artifacts)
        for row, call in zip(rows, calls_json(session.actor, rows), strict=True)
    ]
    token = f"{(rows[-1].changed_at - _EPOCH) // _MICROSECOND}-{rows[-1].pk.hex}" if more else ""
    return {"tasks": tasks, "nextPageToken": token, "pageSize": asked.page_size, "totalSize": total}
