"""The arguments that a publisher fills in for one outside organization."""

import re
from dataclasses import dataclass, field
from typing import Any

from drivethru.models import Capability
from drivethru.protocol import pinning, schemas, templates
from marketplace.lib.errors import Refusal


@dataclass(frozen=True)
class Pins:
    reserved: frozenset[str] = frozenset()
    """The names that no outsider may see or send."""
    values: dict[str, Any] = field(default_factory=dict)
    """What this organization has for them."""
    reference: str = ""
    """The publisher's reference for it."""

    def __or__(self, other: "Pins") -> "Pins":
        return Pins(self.reserved | other.reserved, self.values | other.values, other.reference or self.reference)

    def schema(self, capability: Capability) -> dict[str, Any] | None:
        return pinning.hidden(capability.input_schema, self.reserved) if self.reserved else capability.input_schema

    def trouble(self, capability: Capability) -> str:
        """Why the capability is closed to every outsider, in words for its publisher. Empty if it is not."""
        if lost := self.lost(capability):
            return f"It no longer takes the pinned {', '.join(lost)}, so a customer could name any account."
        if capability.lost_arguments:
            lost_here = ", ".join(capability.lost_arguments)
            return f"What it is made from no longer takes {lost_here}, so that would be dropped. Edit what it sends."
        if unsent := self._required_and_not_sent(capability):
            return f"What it is made from now needs {', '.join(unsent)}. Edit what it sends."
        needed = self.reserved & capability.argument_names
        behind = [capability.template["schema"]] if capability.template else []
        if needed and not all(pinning.can_fill(each, needed) for each in (capability.input_schema, *behind)):
            return f"Its arguments have no fixed place for the pinned {', '.join(sorted(needed))}."
        if unpinned := sorted(capability.pinned_slots - self.reserved):
            return f"It needs a pin for {', '.join(unpinned)}, which no customer has."
        return ""

    def _required_and_not_sent(self, capability: Capability) -> list[str]:
        template = capability.template or {"schema": None, "arguments": {}}
        return sorted(
            schemas.required(template["schema"]) - {*template["arguments"], *self.reserved, *capability.pinned}
        )

    def lost(self, capability: Capability) -> list[str]:
        return sorted(self.reserved.intersection(capability.pinned) - capability.argument_names)

    def of(self, capability: Capability) -> dict[str, Any] | None:
        """The values that a call to it gets. None if it is closed to this organization."""
        if not (self.reserved or capability.template):
            return {}
        needed = sorted(self.reserved & capability.argument_names)
        if self.trouble(capability) or not self.values.keys() >= set(needed):
            return None
        found = {name: self.values[name] for name in needed}
        if templates.REFERENCE not in capability.slots:
            return found
        return found | {templates.REFERENCE: self.reference} if self.reference else None

    def check(self, arguments: dict[str, Any] | None, *, may_repeat: bool = False) -> None:
        """Refuses arguments that set a pinned name. With `may_repeat`, a colleague may pass on the very value that it
        was given.
        """
        for name, value in pinning.given(arguments, self.reserved) if self.reserved else ():
            if not (may_repeat and name in self.values and value == self.values[name]):
                raise Refusal("invalid_arguments", f"Leave out '{name}': the publisher fills it in.", field="arguments")

    def fill(self, capability: Capability, arguments: dict[str, Any] | None) -> dict[str, Any]:
        """The caller's arguments, with the pins among them."""
        return _filled(capability.input_schema, arguments or {}, self.of(capability) or {})

    def example(self, capability: Capability) -> Any:
        """What a narrow capability sends for this customer, with each argument's name in capitals for its value.

        None if it is disabled for them. Raises `BadSlot` if one of their values cannot stand where its slot is.
        """
        if (pins := self.of(capability)) is None:
            return None
        names = {
            name: re.sub(r"[\W_]", "", name).upper() or "X" for name in schemas.properties(capability.input_schema)
        }
        return templates.filled(capability.template["arguments"], {templates.ORDER_REFERENCE: "PO-1"} | names | pins)

    def to_send(
        self, capability: Capability, arguments: dict[str, Any] | None, order_reference: str | None = None
    ) -> dict[str, Any] | None:
        """What its upstream gets: the arguments with their pins and, for a narrow capability, put into its template."""
        pins = self.of(capability)
        if not capability.template:
            return self.fill(capability, arguments) if pins else arguments
        if capability.lost_arguments or self._required_and_not_sent(capability):
            raise Refusal("capability_disabled", f"{capability} is closed. {self.trouble(capability)}")
        if pins is None:
            words = (
                f"{capability} is filled in from a customer's reference or pins, so only such a customer can call it."
            )
            raise Refusal("capability_disabled", words)
        own, given = schemas.properties(capability.input_schema), self.fill(capability, arguments)
        if strays := sorted(given.keys() - own.keys()):
            raise _misfit(f"{capability} has no argument '{strays[0][:100]}'")
        usual = {name: each["default"] for name, each in own.items() if isinstance(each, dict) and "default" in each}
        if order_reference and templates.ORDER_REFERENCE not in own:
            usual[templates.ORDER_REFERENCE] = order_reference
        try:
            whole = templates.filled(capability.template["arguments"], usual | given | pins)
        except templates.BadSlot as slot:
            what = f"the publisher's value for your {slot.name}" if slot.name in pins else f"'{slot.name}'"
            what = what if slot.name in pins or slot.name in own else "it needs a reference, which"
            raise _misfit(f"{what} must be letters and digits, joined by single hyphens, underscores or dots") from None
        held = {name: value for name, value in pins.items() if name in self.reserved}
        return _filled(capability.template["schema"], whole, held) if held else dict(whole)


def _filled(schema: schemas.Schema | None, arguments: dict[str, Any], pins: dict[str, Any]) -> dict[str, Any]:
    try:
        return pinning.filled(schema, arguments, pins)
    except ValueError as error:
        raise _misfit(str(error)) from None


def _misfit(why: str) -> Refusal:
    return Refusal("invalid_arguments", f"The arguments do not fit: {why}.", field="arguments")
