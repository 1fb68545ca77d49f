"""Reading tasks."""

from typing import Any

from django.db.models.functions import Coalesce

from delegation import access
from delegation.engine import calls
from delegation.shapes import a2a
from delegation.shapes.calls import calls_json
from marketplace.a2a import params
from marketplace.a2a.session import Session
from marketplace.lib import validation
from marketplace.lib.errors import invalid

_NEVER = ("submitted", "rejected", "auth-required")


def get(session: Session, given: dict[str, Any]) -> Any:
    asked = validation.parse(params.Task, given)
    return session.task(session.show(session.call(asked.id)), asked.history_length)


def list_all(session: Session, given: dict[str, Any]) -> Any:
    asked, version = validation.parse(params.List, given), session.version
    found = access.own_calls(session.actor).filter(target=session.grant.target)
    found = found.annotate(changed_at=Coalesce("finished_at", "created_at"))
    if asked.context_id:
        found = found.filter(conversation__in=calls.named_context(session.actor.scope, asked.context_id))
    if asked.status and asked.status != "TASK_STATE_UNSPECIFIED":
        statuses = {a2a.state(state, version): status for status, state in a2a.STATES.items()}
        if asked.status not in (*statuses, *(a2a.state(each, version) for each in _NEVER)):
            raise invalid(f"status is one of: {', '.join(statuses)}.")
        found = found.filter(status=statuses.get(asked.status, ""))
    if asked.status_timestamp_after:
        found = found.filter(changed_at__gte=asked.status_timestamp_after)
    start, total = int(asked.page_token or 0), found.count()
    rows = list(found.select_related("conversation").order_by("-changed_at", "-id")[start : start + asked.page_size])
    tasks = [
        a2a.task(call, a2a.context_id(row), version, history=asked.history_length, artifacts=asked.include_artifacts)
        for row, call in zip(rows, calls_json(session.actor, rows), strict=True)
    ]
    token = str(start + len(rows)) if start + len(rows) < total else ""
    return {"tasks": tasks, "nextPageToken": token, "pageSize": asked.page_size, "totalSize": total}
