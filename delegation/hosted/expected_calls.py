"""The calls that an eval's case expects or forbids, and how the calls that were made fall short of that."""

import json
from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, model_validator

from accounts.parts.base import counted
from delegation.models import Call
from delegation.money import approval_ledger
from marketplace.lib.validation import bounds


class NamedCall(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, str_strip_whitespace=True)

    target: str
    capability: str | None = None
    when: bounds.When = Field(default_factory=dict, description="Bounds on the arguments, and on $price.")

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, given: Any) -> Any:
        """The short form is `target` or `target:capability`."""
        if not isinstance(given, str):
            return given
        target, colon, capability = given.partition(":")
        return {"target": target, "capability": capability if colon else None}

    @property
    def name(self) -> str:
        return f"{self.target}:{self.capability}" if self.capability else self.target

    def __str__(self) -> str:
        return f"{self.name} where {bounds.in_words(bounds.plain(self.when))}" if self.when else self.name

    def names(self, call: Call) -> bool:
        return call.target_address == self.target and self.capability in (None, call.capability)

    def fits(self, call: Call, *, if_price_is_unknown: bool = False) -> bool:
        when = bounds.plain(self.when)
        if if_price_is_unknown and not call.price:
            when.pop(approval_ledger.PRICE, None)
        facts = approval_ledger.with_price(call.arguments or {}, call.price.model_dump() if call.price else None)
        return self.names(call) and bounds.hold(when, facts)


class ExpectedCall(NamedCall):
    times: int | None = Field(default=None, ge=0, description="Exactly this often. Left out, it is at least once.")


def failures(expected: list[ExpectedCall], forbidden: list[NamedCall], made: list[Call]) -> Iterator[str]:
    """A call that an entry with `when` names must fit such an entry, so that a right order cannot hide a wrong one."""
    for each in expected:
        count = sum(map(each.fits, made))
        if each.times is None and not count:
            yield f"did not call {each}"
        elif each.times not in (None, count):
            yield f"made {counted(count, 'call')}, and not {each.times}, to {each}"
    for call in made:
        bounded = [each for each in expected if each.when and each.names(call) and each.times != 0]
        if bounded and not any(each.fits(call) for each in bounded):
            yield f"called {call.target_address}:{call.capability} with {_described(call, bounded)}"
    for named in forbidden:
        if any(named.fits(call, if_price_is_unknown=True) for call in made):
            yield f"called {named}"


def _described(call: Call, bounded: list[ExpectedCall]) -> str:
    arguments = json.dumps(call.arguments or {}, ensure_ascii=False)[:200]
    if call.price or not any(approval_ledger.PRICE in each.when for each in bounded):
        return f"{arguments} for {call.price}" if call.price else arguments
    why = "it has no sandbox to give a price" if call.error_code == "no_sandbox" else "it got no price"
    return f"{arguments}, and {why}"
