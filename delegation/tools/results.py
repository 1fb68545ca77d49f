"""What a model reads of a call or a refusal. It is short, holds each value once, and says what to do next."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any
from uuid import UUID

from accounts.principals import Principal
from delegation import outside_words
from delegation.engine import quote_lists
from delegation.models import Call, OrderUpdate
from delegation.serializers.calls import CallJSON, Result
from delegation.serializers.orders import update_json
from delegation.serializers.questions import QuestionJSON
from marketplace.lib.errors import Refusal

_UPDATES_SHOWN = 50
_IF_SET = ("waiting_for", "test", "claim", "order_canceled", "settlement", "invoice", "stopped_because", "gone_through")
_OF_A_QUESTION = ("id", "asked_by", "topic", "facts", "items", "default", "link", "parts", "reason")
_NO_PRICE = "This capability states no price. Name the one that would place the order, and not one that only quotes."
_TELL = "Tell the person you work for."
_NEXT_STEPS = {
    "running": "Do not send it again. Use check with this id, now or in a later conversation.",
    "input_required": "Use answer_question if your instructions, playbook or memory settle it. Otherwise use "
    "escalate_question.",
    "invalid_arguments": "Nothing was done. Correct the arguments, and try again.",
    "invalid_answer": "Nothing was answered. Use the ids of the question's items and options.",
    "invalid_request": "Nothing was done. Change what this names, and try again.",
    "not_found": "Use only an address or an id that a tool has given you. A call_id is a result's `id`, and a "
    "question_id stands in its `questions`. list_orders gives both.",
    "capability_disabled": f"Use another capability, or do without. {_TELL}",
    "account_required": f"A person must connect your organization's login first. {_TELL}",
    "conversation_busy": "Use check on the open call, or leave sessionId out.",
    "question_closed": "Use check to see how the call stands.",
    "idempotency_conflict": f"Do not send it again until you know what became of the earlier one. {_TELL}",
    "rate_limited": "Nothing was done. Try again later.",
    "unavailable": "Nothing was done. Try again shortly.",
    "too_large": "Nothing was done. Send less.",
    "price_too_high": "Nothing was ordered. Order elsewhere, or ask the person you work for before you pay more.",
    "quote_failed": "Nothing was ordered. Check the arguments, or try another supplier.",
    "approval_denied": f"Nothing was ordered. Do not ask again, and do not split the order. {_TELL}",
    "hook_refused": f"Nothing was ordered. Do not ask again, and do not split the order. {_TELL}",
    "outcome_unknown": f"Do not send it again: it may have gone through. Use check later. {_TELL}",
    "upstream_unreachable": "It did not arrive. Try again later, or try another target.",
    "upstream_error": f"Try again only if the message shows what to change. {_TELL}",
    "timeout": f"Try again only if nothing has gone through. {_TELL}",
    "question_expired": f"Start again once you know the answer. {_TELL}",
}
_OTHERWISE = f"Trying again will not help. {_TELL}"


def next_step(status_or_code: str) -> str:
    return _NEXT_STEPS.get(status_or_code, _OTHERWISE)


def source_of(call: Call) -> str:
    return call.target_address if call.leaves_organization else ""


def if_set(values: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value not in (None, "", [], {}) and value is not False}


def clipped(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[:most]}…"


def of_refusal(refusal: Refusal) -> dict[str, Any]:
    return {"code": refusal.code, "detail": refusal.detail, **refusal.extra, "next_step": next_step(refusal.code)}


def of_call(reader: Principal, call: CallJSON, source: str, notice: str = "") -> dict[str, Any]:
    """`source` is the address whose words the call's reply may hold, if they are another organization's."""
    shown = if_set({"notice": notice}) | {"id": call["id"], "sessionId": call["conversation_id"]}
    has_words = call["result"] or call["error"] or call["questions"] or "latest_status" in call
    shown |= {
        "status": call["status"],
        "waiting_on": call["waiting_on"],
        **outside_words.mark(source if has_words else ""),
    }
    shown["questions"] = [of_question(reader, each) for each in call["questions"]]
    shown |= {"result": call["result"] and _of_result(call["result"]), "error": call["error"], "price": call["price"]}
    shown |= if_set({key: call.get(key) for key in (*_IF_SET, "erased")})
    if call["error"] is None:
        shown |= if_set({"approvals": [each for each in call["approvals"] if each["note"]]})
    if call["status"] not in ("completed", "canceled"):
        shown["next_step"] = next_step(call["error"]["code"] if call["error"] else call["status"])
    return shown


def _of_result(result: Result) -> dict[str, Any]:
    """Its `parts` are those that `text` and `data` do not hold. A text that only spells out the data is dropped."""
    text, data = result["text"], result["data"]
    with suppress(ValueError, RecursionError):
        text = "" if data is not None and text and json.loads(text) == data else text
    others = [each for each in result["parts"] if "text" not in each and each != {"data": data}]
    return {"text": text, "data": data} | if_set({"parts": _without_contents(others)})


def of_question(reader: Principal, question: QuestionJSON) -> dict[str, Any]:
    shown = if_set({key: question.get(key) for key in _OF_A_QUESTION})
    is_ours = question["asked_by"].partition("/")[0] == reader.organization.slug
    shown["items"] = [if_set(each) | _optional(each) for each in question["items"]]
    shown |= if_set({"parts": _without_contents(question.get("parts", []))})
    notes = [f"{each['holder']['name']}: {each['note']}" for each in question["path"] if each["note"]]
    return outside_words.mark("" if is_ours else question["asked_by"]) | shown | if_set({"notes": notes})


def _optional(item: dict[str, Any]) -> dict[str, bool]:
    return {} if item.get("required", True) else {"required": False}


def with_updates(reader: Principal, call: CallJSON, shown: dict[str, Any]) -> dict[str, Any]:
    """Adds the call's newest updates, oldest first. It reads the database if the call has any."""
    if "latest_status" not in call:
        return shown
    newest = OrderUpdate.objects.filter(call=UUID(call["id"])).order_by("-id")[:_UPDATES_SHOWN]
    updates = [update_json(each.seen_by(reader.organization.pk)) for each in newest][::-1]
    brief = ({"id": None, "call_id": None, "at": to_the_minute(each["at"])} for each in updates)
    return shown | {"updates": _without_contents([if_set({**a, **b}) for a, b in zip(updates, brief, strict=True)])}


def to_the_minute(moment: str) -> str:
    return f"{moment[:16]}Z"


def of_quotes(started: list[quote_lists.Started], calls: list[Call | None]) -> dict[str, Any]:
    results = []
    for each, call in zip(started, calls, strict=True):
        quote = quote_lists.quote_json(each, call)
        advice = {"next_step": next_step(quote["error"]["code"])} if "error" in quote else {}
        advice |= {"notice": _NO_PRICE} if "error" not in quote and not quote["price"] else {}
        results.append({**outside_words.mark(source_of(call) if call else ""), **quote, **advice})
    return {"results": results, "next": None}


def _without_contents(value: Any) -> Any:
    """A file's content becomes a short note."""
    if isinstance(value, dict) and "media_type" in value and isinstance(value.get("base64"), str):
        about = {key: each for key, each in value.items() if key != "base64"}
        return about | {"note": f"{len(value['base64']) * 3 // 4:,} bytes, not shown"}
    if isinstance(value, dict):
        return {key: _without_contents(each) for key, each in value.items()}
    return [_without_contents(each) for each in value] if isinstance(value, list) else value


def as_text(result: Mapping[str, Any]) -> str:
    return json.dumps(_without_contents(result), ensure_ascii=False, separators=(",", ":"))
