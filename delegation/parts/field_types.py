"""The types of the manifest values that several parts use."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from accounts import names
from delegation.money.periods import BUDGET_PERS, PERS
from delegation.rules.rule_actions import clean_party
from marketplace.lib.errors import Refusal, invalid
from marketplace.lib.validation.specs import Spec, checked, one_of

Slug = Annotated[str, checked(names.clean_slug)]
Email = Annotated[str, checked(names.clean_email)]
Party = Annotated[str, checked(lambda text: clean_party(text, ""))]
Name = Annotated[str, Field(max_length=names.MAX_NAME)]
Per = Annotated[str, one_of(PERS)]
BudgetPer = Annotated[str, one_of(BUDGET_PERS)]
PERIODS_IN_A_MONTH = {"year": 1 / 12, "quarter": 1 / 3, "month": 1, "week": 31 / 7, "day": 31}
"""As a permission's bound: the same amount allows more for each day than for each month."""


class QuotaSpec(Spec):
    """An empty one takes the quota away."""

    calls: Annotated[int, Field(ge=0, le=10**15)] | None = None
    per: Per | None = None

    @model_validator(mode="after")
    def _has_both_or_neither(self) -> Self:
        if self.model_fields_set and (self.calls is None or self.per is None):
            raise ValueError("Give both calls and per")
        return self


def quota_bounds(quota: dict[str, Any]) -> dict[str, Any]:
    return {"calls": quota["calls"], "per": PERIODS_IN_A_MONTH[quota["per"]]} if quota else {}


class FromFile(Spec):
    file: str | None = Field(default=None, description="Only the command line reads one.")

    @model_validator(mode="after")
    def _has_a_name_and_one_content(self) -> Self:
        given = self.given()
        if not (given.get("name") or self.file):
            raise ValueError("Give it a name")
        if self.file and (inline := {"text", "instructions"} & given.keys()):
            raise ValueError(f"Give either its {inline.pop()} or a file")
        return self


@contextmanager
def if_not_found(message: str) -> Iterator[None]:
    """Replaces a bare "not found" with a message that names what the manifest asked for."""
    try:
        yield
    except Refusal as refusal:
        raise invalid(message) if refusal.code == "not_found" else refusal from None
