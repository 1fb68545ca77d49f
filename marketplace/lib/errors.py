"""The one exception by which any layer turns a request down."""

from collections.abc import Iterable
from typing import Any, TypeVar

HTTP_STATUS = {
    "invalid_request": 400,
    "invalid_arguments": 400,
    "invalid_answer": 400,
    "unauthenticated": 401,
    "forbidden": 403,
    "capability_disabled": 403,
    "account_required": 403,
    "discovery_disabled": 403,
    "not_found": 404,
    "method_not_allowed": 405,
    "depth_exceeded": 409,
    "cycle": 409,
    "chain_budget_exceeded": 409,
    "conversation_busy": 409,
    "calls_open": 409,
    "question_closed": 409,
    "idempotency_conflict": 409,
    "already_settled": 409,
    "claim_conflict": 409,
    "no_sandbox": 409,
    "too_large": 413,
    "rate_limited": 429,
    "internal_error": 500,
    "unavailable": 503,
}
T = TypeVar("T")


class Refusal(Exception):
    """A request that is turned down.

    `detail` tells the reader what to do; `field` names the input that a form should show it beside.

    `extra` are further members of the reply, for a program to act on.
    """

    def __init__(
        self,
        code: str,
        detail: str,
        *,
        field: str = "",
        retry_after: int | None = None,
        extra: dict[str, Any] | None = None,
    ) -> None:
        super().__init__(detail)
        self.code = code
        self.detail = detail
        self.field = field
        self.retry_after = retry_after
        self.extra = extra or {}

    @property
    def status(self) -> int:
        return HTTP_STATUS[self.code]

    @property
    def headers(self) -> dict[str, str]:
        if self.code == "unauthenticated":
            return {"WWW-Authenticate": "Bearer"}
        return {} if self.retry_after is None else {"Retry-After": str(self.retry_after)}

    def as_problem(self) -> dict[str, Any]:
        title = self.code.replace("_", " ").capitalize()
        return {"title": title, "status": self.status, "code": self.code, "detail": self.detail, **self.extra}


def invalid(detail: str, field: str = "") -> Refusal:
    return Refusal("invalid_request", detail, field=field)


def not_found(what: str) -> Refusal:
    """The refusal for what is missing or hidden. Both must read the same, so its words never include the id."""
    return Refusal("not_found", f"There is no such {what}, or it is not yours to see.")


def unavailable() -> Refusal:
    return Refusal("unavailable", "The database is not answering. Try again shortly.", retry_after=2)


def one(rows: Iterable[T], what: str) -> T:
    """The first of the rows, or a refusal that names what is missing."""
    for row in rows:
        return row
    raise not_found(what)
