from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any

from django.db.models import Q, QuerySet
from rest_framework.request import Request

from delegation import access
from delegation.engine import calls
from delegation.models import Call, Status
from delegation.shapes.calls import CallJSON, MessageJSON, call_json, calls_json, messages_json
from marketplace.api import pages
from marketplace.api.base import documented
from marketplace.api.view import PAGING, View
from marketplace.lib.errors import invalid
from marketplace.lib.ids import first_id_at

_EXACT = {"reference": "reference", "target": "target_address", "capability": "capability"}
_EPOCH = datetime(1971, 1, 1, tzinfo=UTC)


class Calls(View):
    @documented(
        "list_calls", list[CallJSON], query={"status": str, "since": datetime, **dict.fromkeys(_EXACT, str), **PAGING}
    )
    def get(self, request: Request) -> object:
        """The calls that I may see, newest first."""
        query, among = request.query_params.dict(), Q()
        if status := request.query_params.get("status", "").strip().lower():
            if status not in Status.values:
                raise invalid(f"status is one of: {', '.join(Status.values)}.")
            among &= access.with_status(status)
        if since := request.query_params.get("since", "").strip():
            earliest = first_id_at(
                max(_time(since), _EPOCH) - timedelta(hours=1)
            )  # An id is made as a request arrives.
            among &= Q(created_at__gte=_time(since), pk__gte=earliest)
        for name, column in _EXACT.items():
            if given := query.get(name, "").strip():
                among &= Q(**{column: given.lower() if name == "target" else given})
        size, after = pages.size_and_start(query)
        ids = access.newest(self.actor, among, after, size + 1)
        return pages.of_calls(request.path, query, ids, size, partial(calls_json, self.actor))


def _oldest_first(request: Request, calls: QuerySet[Call], shape: Callable[[list[Call]], list[Any]]) -> object:
    query = request.query_params.dict()
    size, after = pages.size_and_start(query, pages.MAX_SIZE)
    ids = (calls.filter(pk__gt=after) if after else calls).order_by("id").values_list("pk", flat=True)
    return pages.of_calls(request.path, query, list(ids[: size + 1]), size, shape)


def _time(text: str) -> datetime:
    try:
        # A "+" that was not escaped in the URL arrives as a space.
        time = datetime.fromisoformat(text.replace(" ", "+") if "T" in text else text)
        return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise invalid("since must be an RFC 3339 time, such as 2026-04-01T09:00:00Z.") from None


class Tree(View):
    @documented("get_call_tree", list[CallJSON], query=PAGING)
    def get(self, request: Request, id: str) -> object:
        """Every call in that chain that I may see, earliest first."""
        ids = Call.objects.filter(root_id=access.call(self.actor, id).root_id).values_list("pk", flat=True)
        chain = access.calls(self.actor).filter(pk__in=list(ids))
        return _oldest_first(request, chain, partial(calls_json, self.actor))


class Cancel(View):
    is_about_calls = True

    @documented("cancel_call", CallJSON)
    def post(self, request: Request, id: str) -> object:
        """Cancels the call and all that is open below it. An order that was sent ends as its upstream confirms."""
        return call_json(self.actor, calls.cancel(self.actor, id))


class Messages(View):
    @documented("list_messages", list[MessageJSON], query=PAGING)
    def get(self, request: Request, id: str) -> object:
        """A conversation, oldest first. `limit` counts its calls."""
        turns = access.calls(self.actor).filter(conversation=access.conversation(self.actor, id))
        return _oldest_first(request, turns, partial(messages_json, self.actor))
