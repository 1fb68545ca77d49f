"""Refusals as JSON-RPC errors."""

from typing import Any

from marketplace.lib.errors import Refusal

PARSE_ERROR, INVALID_REQUEST, METHOD_NOT_FOUND, INVALID_PARAMS, INTERNAL_ERROR = -32700, -32600, -32601, -32602, -32603


def error(id: Any, number: int, message: str, data: Any) -> dict[str, Any]:
    return {"jsonrpc": "2.0", "id": id, "error": {"code": number, "message": message, "data": data}}


def refused(id: Any, refusal: Refusal, number: int | None = None) -> dict[str, Any]:
    usual = INTERNAL_ERROR if refusal.status >= 500 else INVALID_PARAMS if refusal.status == 400 else INVALID_REQUEST
    retry = {} if refusal.retry_after is None else {"retry_after": refusal.retry_after}
    return error(id, number or usual, refusal.detail, {"code": refusal.code, **retry, **refusal.extra})
