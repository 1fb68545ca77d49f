"""How agents made with Google's Agent Development Kit speak A2A.

They mark their model's thinking with `adk_thought`. They pause on a function call, which is a data part
marked `adk_type: function_call`, and go on only when they are sent that function's response.
"""

import json
from typing import Any

from drivethru.protocol.parts import Part, whole_numbers
from drivethru.protocol.questions import DECLINED, MAX_OPTIONS, Item, Option

FunctionCall = dict[str, Any]
"""Its `id`, `name` and `args`."""

_CONFIRMATION = "adk_request_confirmation"
_STOCK_HINT = "Please approve or reject the tool call"


def _mark(part: Any, name: str) -> Any:
    metadata = part.get("metadata") if isinstance(part, dict) else None
    return metadata.get(f"adk_{name}") if isinstance(metadata, dict) else None


def is_thought(part: Any) -> bool:
    return _mark(part, "thought") is True


def is_function_traffic(part: Any) -> bool:
    return _mark(part, "type") in ("function_call", "function_response")


def awaited_calls(parts: list[Any]) -> list[FunctionCall]:
    """The function calls, among a status message's raw parts, whose responses the agent waits for."""
    calls = [each for each in parts if _mark(each, "type") == "function_call"]
    awaited = [each for each in calls if _mark(each, "is_long_running")] or calls
    found = (whole_numbers(each["data"].get("data", each["data"])) for each in awaited)
    return [{"id": each.get("id"), "name": each["name"], "args": dict(each.get("args") or {})} for each in found]


def _item_id(calls: list[FunctionCall], index: int) -> str:
    return "reply" if len(calls) == 1 else f"reply_{index + 1}"


def question(calls: list[FunctionCall], words: str) -> dict[str, Any]:
    """The fields of the question that these calls ask. `words` are what the agent said beside them."""
    items, facts = [], dict[str, Any]()
    for index, call in enumerate(calls):
        is_confirmation = call["name"] == _CONFIRMATION
        asked, options, details = _confirmation(call["args"]) if is_confirmation else _request(call)
        text = "\n".join(dict.fromkeys(filter(None, ["" if index else words, asked]))) or f"Answer {call['name']}."
        items.append(Item(id=_item_id(calls, index), text=text, options=options))
        facts |= details if len(calls) == 1 or not details else {items[-1].id: details}
    first = calls[0]["args"].get("originalFunctionCall") or calls[0]
    return {"topic": str(first["name"])[:200], "items": items, "facts": facts}


def _confirmation(arguments: dict[str, Any]) -> tuple[str, list[Option], dict[str, Any]]:
    original, hint = arguments["originalFunctionCall"], (arguments.get("toolConfirmation") or {}).get("hint") or ""
    text = hint if hint and not hint.startswith(_STOCK_HINT) else f"Go ahead with {original['name']}?"
    return text, [Option(id="yes", label="Yes"), Option(id="no", label="No")], dict(original.get("args") or {})


def _request(call: FunctionCall) -> tuple[str, list[Option], dict[str, Any]]:
    details = dict(call["args"])
    key = next((each for each in ("message", "question", "prompt") if isinstance(details.get(each), str)), "")
    text, choices = details.pop(key, ""), details.get("options")
    is_menu = isinstance(choices, list) and len(choices) <= MAX_OPTIONS and all(isinstance(c, str) for c in choices)
    options = [Option(id=each) for each in dict.fromkeys(details.pop("options")) if each] if is_menu else []
    return text, options, details


def responses(calls: list[FunctionCall], answer: dict[str, Any]) -> list[Part]:
    """The answer as each function's response."""
    parts = []
    for index, call in enumerate(calls):
        given = (answer.get("answers") or {}).get(_item_id(calls, index)) or {}
        said, note = given.get("other") or next(iter(given.get("selected", [])), None), answer.get("note")
        response: dict[str, Any]
        if call["name"] == _CONFIRMATION:
            response = {"confirmed": said == "yes"} | ({"hint": note} if note else {})
        else:
            response = {"error": DECLINED} if said is None else _result(call, said)
            response |= {"note": note} if note else {}
        data = {"id": call["id"], "name": call["name"], "response": response}
        parts.append({"data": data, "metadata": {"adk_type": "function_response"}})
    return parts


def _result(call: FunctionCall, said: str) -> dict[str, Any]:
    """A call may name a schema for its response, and then the text stands for a JSON value."""
    schema = call["args"].get("response_schema")
    if isinstance(schema, dict) and str(schema.get("type")).lower() != "string":
        try:
            value = json.loads(said)
        except (ValueError, RecursionError):
            value = said
        return value if isinstance(value, dict) else {"result": value}
    return {"result": said}
