"""The headers that tell a REST API who is ordering, and what was answered to its question."""

import json
from typing import Any
from urllib.parse import quote

_FOR_AN_OUTSIDER = {
    "Drivethru-Call-Id": "call_id",
    "Drivethru-Caller": "outsider",
    "Drivethru-Reference": "reference",
    "Drivethru-Customer-Reference": "customer_reference",
}
"""Each header, with the key in the call's context that has its value."""
_TEST, _ANSWER = "Drivethru-Test", "Drivethru-Answer"
NAMES = (*_FOR_AN_OUTSIDER, _TEST, _ANSWER)


def of(context: dict[str, Any], answer: dict[str, Any] | None) -> dict[str, str]:
    """Each value is percent-encoded UTF-8, so that no text can end its header."""
    values = {name: context.get(key) for name, key in _FOR_AN_OUTSIDER.items() if context.get("outsider")}
    values[_TEST] = "true" if context.get("test") else None
    values[_ANSWER] = answer and json.dumps(answer, ensure_ascii=False, separators=(",", ":"))
    return {name: quote(value, safe="", errors="replace") for name, value in values.items() if value}
