from datetime import UTC, datetime

from rest_framework.request import Request
from rest_framework.response import Response

from delegation import access
from delegation.engine import calls
from delegation.models import OPEN, Status
from delegation.shapes.calls import CallJSON, MessageJSON, call_json, calls_json, messages_json
from marketplace.api import pages
from marketplace.api.base import documented
from marketplace.api.view import PAGING, View
from marketplace.lib.errors import invalid


class Calls(View):
    @documented("list_calls", list[CallJSON], query={"status": str, "since": datetime, **PAGING})
    def get(self, request: Request) -> Response:
        """The calls that I may see, newest first."""
        found = access.calls(self.actor).order_by("-id")
        if status := request.query_params.get("status", "").strip().lower():
            if status not in Status.values:
                raise invalid(f"status is one of: {', '.join(Status.values)}.")
            found = found.filter(OPEN if status in (Status.RUNNING, Status.INPUT_REQUIRED) else ~OPEN, status=status)
        if since := request.query_params.get("since", "").strip():
            found = found.filter(created_at__gte=_time(since))
        return self.page(found, lambda rows: calls_json(self.actor, rows))


def _time(text: str) -> datetime:
    try:
        # A "+" that was not escaped in the URL arrives as a space.
        time = datetime.fromisoformat(text.replace(" ", "+") if "T" in text else text)
        return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise invalid("since must be an RFC 3339 time, such as 2026-04-01T09:00:00Z.") from None


class Tree(View):
    @documented("get_call_tree", list[CallJSON])
    def get(self, request: Request, id: str) -> Response:
        """Every call in that chain that I may see, earliest first."""
        chain = access.calls(self.actor).filter(root_id=access.call(self.actor, id).root_id).order_by("created_at")
        return Response(pages.whole(calls_json(self.actor, chain)))


class Cancel(View):
    @documented("cancel_call", CallJSON)
    def post(self, request: Request, id: str) -> Response:
        """Cancels the call and all that is open below it. An order that was sent ends as its upstream confirms."""
        return Response(call_json(self.actor, calls.cancel(self.actor, id)))


class Messages(View):
    @documented("list_messages", list[MessageJSON])
    def get(self, request: Request, id: str) -> Response:
        """A conversation, oldest first."""
        return Response(pages.whole(messages_json(self.actor, access.conversation(self.actor, id))))
