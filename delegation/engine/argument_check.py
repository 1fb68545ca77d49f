"""Checking a call's arguments. A check that is not over in a moment is finished outside the transaction."""

from typing import Any

from django.db import connection

from drivethru.protocol import schema_validation, schemas
from marketplace.lib.concurrency import fair_scheduler
from marketplace.lib.database import async_db

_A_MOMENT = 0.005
_INSIDE_ANOTHER = 0.25
"""What a check gets when the call is part of a larger transaction, such as a hosted model's turn."""


class NeedsLonger(Exception):
    pass


class ArgumentCheck:
    def __init__(self) -> None:
        self._can_leave = not connection.in_atomic_block
        self._asked: tuple[schemas.Schema, Any] | None = None
        self._problem: str | None = None

    def __call__(self, schema: schemas.Schema, arguments: dict[str, Any]) -> str | None:
        """Says how the arguments break the schema. After `NeedsLonger`, leave the transaction, call `finish`, and start
        again.
        """
        if self._asked == (schema, arguments):
            return self._problem
        problem = schema_validation.violation(
            schema, arguments, seconds=_A_MOMENT if self._can_leave else _INSIDE_ANOTHER
        )
        if problem is schema_validation.TOO_SLOW and self._can_leave:
            self._asked = schema, arguments
            raise NeedsLonger
        return problem

    def finish(self) -> None:
        assert self._asked is not None
        with async_db.outside_the_pool():
            self._problem = schema_validation.violation(*self._asked, now_and_then=fair_scheduler.rest)
