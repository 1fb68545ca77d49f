import re
from collections.abc import Mapping
from typing import Any

_TRACEPARENT = re.compile(r"(?!ff)[0-9a-f]{2}-(?!0{32})[0-9a-f]{32}-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2}")


def context(*carriers: Mapping[str, Any] | None) -> dict[str, str]:
    """The W3C trace context in the first carrier that has a valid one."""
    for carrier in filter(None, carriers):
        parent, state = str(carrier.get("traceparent", "")).strip(), str(carrier.get("tracestate", ""))
        if _TRACEPARENT.fullmatch(parent):
            usable = 0 < len(state) <= 512 and state.isascii() and state.isprintable()
            return {"traceparent": parent} | ({"tracestate": state} if usable else {})
    return {}
