"""Checks that the capability which quotes an order is told everything that the order's price can depend on."""

from typing import Any

from drivethru.models import Capability
from drivethru.protocol import schemas
from marketplace.lib.validation import bounds

_COUNTING_TYPES = {"integer", "number", "array"}


def arguments_for(quoting: Capability, arguments: dict[str, Any] | None) -> dict[str, Any]:
    """Those of an order's arguments that its quote is given. A quote with no schema is given all of them."""
    known = schemas.properties(quoting.input_schema)
    return {name: each for name, each in (arguments or {}).items() if name in known or quoting.input_schema is None}


def fault(order: Capability, quoting: Capability | None) -> str:
    """Why the order's schema rules out a true quote, for its publisher. It is empty if nothing does."""
    if quoting is None or quoting.effect != "read":
        return f"{order.price['quote']} is gone, or no longer only reads"
    root = order.input_schema or {}
    counting = {name: each for name, each in schemas.properties(root).items() if _describes_a_quantity(root, each)}
    missed = _missed(order, quoting, counting)
    return f"{quoting} does not take {', '.join(missed)}" if missed else ""


def missed_arguments(order: Capability, quoting: Capability, arguments: dict[str, Any] | None) -> list[str]:
    """The names of the numbers and lists in one call's arguments that its quote would not be given."""
    return _missed(order, quoting, {name: each for name, each in (arguments or {}).items() if _holds_a_quantity(each)})


def _missed(order: Capability, quoting: Capability, quantities: dict[str, Any]) -> list[str]:
    given = arguments_for(quoting, quantities)
    return [name for name in quantities if name not in given and name not in order.price.get("ignores", ())]


def _holds_a_quantity(value: Any) -> bool:
    if isinstance(value, dict):
        return any(map(_holds_a_quantity, value.values()))
    return isinstance(value, list) or bounds.is_number(value)


def _describes_a_quantity(root: schemas.Schema, node: Any) -> bool:
    return any(_COUNTING_TYPES & schemas.types(root, each) for each in schemas.reachable(root, node))
