"""The routes that list, read and cancel calls. Starting a call and waiting for one are in `waiting_routes`."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any

from django.db.models import Q, QuerySet
from rest_framework.request import Request

from delegation import access
from delegation.engine import calls, feedback
from delegation.engine.requests import FeedbackRequest
from delegation.models import Call, Status
from delegation.serializers.calls import CallJSON, MessageJSON, call_json, calls_json, messages_json
from marketplace.api import pagination
from marketplace.api.base import documented
from marketplace.api.view import PAGING, View
from marketplace.lib.errors import invalid
from marketplace.lib.ids import first_id_at

_WORDS = ("status", "reference", "target", "capability", "caller", "outsider")
_EPOCH = datetime(1971, 1, 1, tzinfo=UTC)


class Calls(View):
    @documented("list_calls", list[CallJSON], query={"since": datetime, **dict.fromkeys(_WORDS, str), **PAGING})
    def get(self, request: Request) -> object:
        """The calls that I may see, newest first. `caller` and `outsider` take an address, or an organization."""
        query, among = request.query_params.dict(), Q()
        if status := request.query_params.get("status", "").strip().lower():
            if status not in Status.values:
                raise invalid(f"status is one of: {', '.join(Status.values)}.")
            among &= access.with_status(status)
        if since := self.time("since"):
            earliest = first_id_at(max(since, _EPOCH) - timedelta(hours=1))  # An id is made as a request arrives.
            among &= Q(created_at__gte=since, pk__gte=earliest)
        filters: dict[str, Callable[[str], Q]] = {
            "reference": partial(access.with_reference, self.actor),
            "target": lambda given: Q(target_address=given.lower()),
            "capability": lambda given: Q(capability=given),
            "caller": partial(access.made_by, self.actor),
            "outsider": partial(access.on_behalf_of, self.actor),
        }
        for name, matching in filters.items():
            if given := query.get(name, "").strip():
                among &= matching(given)
        size, after = pagination.size_and_start(query)
        ids = access.newest(self.actor, among, after, size + 1)
        return pagination.of_calls(request.path, query, ids, size, partial(calls_json, self.actor))


def _oldest_first(request: Request, calls: QuerySet[Call], shape: Callable[[list[Call]], list[Any]]) -> object:
    query = request.query_params.dict()
    size, after = pagination.size_and_start(query, pagination.MAX_SIZE)
    ids = (calls.filter(pk__gt=after) if after else calls).order_by("id").values_list("pk", flat=True)
    return pagination.of_calls(request.path, query, list(ids[: size + 1]), size, shape)


class Tree(View):
    @documented("get_call_tree", list[CallJSON], query=PAGING)
    def get(self, request: Request, id: str) -> object:
        """Every call in that chain that I may see, with those of my own organization's hooks, earliest first."""
        in_chain = access.in_chains(self.actor, [access.call(self.actor, id).root_id])
        ids = Call.objects.filter(in_chain).values_list("pk", flat=True)
        chain = access.calls(self.actor).filter(pk__in=list(ids))
        return _oldest_first(request, chain, partial(calls_json, self.actor))


class Cancel(View):
    is_about_calls = True

    @documented("cancel_call", CallJSON)
    def post(self, request: Request, id: str) -> object:
        """Cancels the call and all that is open below it. An order that was sent ends as its upstream confirms."""
        return call_json(self.actor, calls.cancel(self.actor, id))


class Feedback(View):
    is_about_calls = True

    @documented("give_feedback", CallJSON, body=FeedbackRequest)
    def post(self, request: Request, id: str) -> object:
        """Says, for the calling side, whether an ended call went well. It replaces what was said before."""
        return call_json(self.actor, feedback.give(self.actor, id, self.body(FeedbackRequest)))


class Messages(View):
    @documented("list_messages", list[MessageJSON], query=PAGING)
    def get(self, request: Request, id: str) -> object:
        """A conversation, oldest first. `limit` counts its calls."""
        turns = access.calls(self.actor).filter(conversation=access.conversation(self.actor, id))
        return _oldest_first(request, turns, partial(messages_json, self.actor))
