"""The base classes of the REST views, which check who is asking and for which organization or agent."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Any, TypeVar

from django.db.models import QuerySet
from pydantic import BaseModel
from rest_framework.permissions import SAFE_METHODS
from rest_framework.views import APIView

from accounts import access
from accounts.models import Agent
from accounts.parts.plans import Applied, Options
from accounts.principals import Principal, unauthenticated
from marketplace.api import pagination
from marketplace.api.base import content_of, parse_body
from marketplace.lib.errors import Refusal, invalid, not_found
from marketplace.manifest.apply import apply_changes

M = TypeVar("M", bound=BaseModel)
PAGING = {"limit": int, "after": str}
COUNTING = {"limit": int, "offset": int}


class View(APIView):
    is_about_calls = False
    """Only such a route lets a test key change anything."""

    @property
    def actor(self) -> Principal:
        if not isinstance(self.request.auth, Principal):
            raise unauthenticated()
        return self.request.auth

    def check_permissions(self, request: Any) -> None:
        if not request.auth or request.method in SAFE_METHODS:
            return
        request.auth.must_not_only_read()
        if request.auth.test and not self.is_about_calls:
            raise Refusal("forbidden", "A test key makes and follows test calls, and changes nothing else.")

    def body(self, model: type[M]) -> M:
        _ = self.actor  # A missing credential is the first thing to say.
        return parse_body(model, content_of(self.request))

    def flag(self, name: str) -> bool:
        given = self.request.query_params.get(name, "").strip().lower()
        if given not in ("", "true", "false"):
            raise invalid(f"{name} is true or false.")
        return given == "true"

    def time(self, name: str, *, is_end: bool = False) -> datetime | None:
        """A date alone is the start of that day in UTC or, for the end of a span, the end of it."""
        if not (text := self.request.query_params.get(name, "").strip()):
            return None
        try:
            # A "+" that was not escaped in the URL arrives as a space.
            time = datetime.fromisoformat(text.replace(" ", "+") if "T" in text else text)
            time += timedelta(days=is_end and len(text) <= len("2026-04-01"))
            return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
        except (ValueError, OverflowError):
            raise invalid(f"{name} must be an RFC 3339 time, such as 2026-04-01T09:00:00Z.") from None

    def page(self, rows: QuerySet[Any], shape: Callable[[list[Any]], list[Any]]) -> dict[str, Any]:
        return pagination.page(self.request.path, self.request.query_params.dict(), rows, shape)


class OrganizationView(View):
    """A route under `/organizations/{org}`, which takes the key of one of its people."""

    members_may: tuple[str, ...] = ()
    """The methods for which the action itself decides. The others need an owner or admin."""

    def initial(self, request: Any, *args: Any, **kwargs: Any) -> None:
        super().initial(request, *args, **kwargs)
        if kwargs["org"].lower() != self.actor.organization.slug:
            raise not_found("organization")
        if self.actor.agent:
            raise Refusal("forbidden", "Managing an organization takes a person's key.")
        if request.method not in self.members_may:
            self.actor.must_manage()

    def apply(self, changes: dict[str, Any], *, dry_run: bool = False) -> Applied:
        return apply_changes(self.actor, changes, Options(self.flag("prune"), dry_run, self.flag("accept_changes")))


def with_secrets(entry: dict[str, Any], owner: str, applied: Applied) -> dict[str, Any]:
    """An exported organization or agent, with each signing secret that has just been made. It is shown this once."""
    for agent in entry.get("agents", []):
        with_secrets(agent, f"{owner}/{agent['slug']}", applied)
    for trigger in entry.get("triggers", []):
        if made := applied.secrets.get(f"{owner}/triggers/{trigger['name']}"):
            trigger["secret"] = made
    if owner in applied.secrets:
        entry["webhook"]["secret"] = applied.secrets[owner]
    return entry


class AgentView(OrganizationView):
    @property
    def agent(self) -> Agent:
        return access.agent(self.actor, self.kwargs["agent"])
