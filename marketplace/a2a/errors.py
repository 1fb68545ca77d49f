"""The errors that A2A itself defines."""

from typing import Any

from marketplace.lib.errors import Refusal
from marketplace.lib.http import jsonrpc

_REASONS = {
    -32001: "TASK_NOT_FOUND",
    -32002: "TASK_NOT_CANCELABLE",
    -32004: "UNSUPPORTED_OPERATION",
    -32005: "CONTENT_TYPE_NOT_SUPPORTED",
    -32009: "VERSION_NOT_SUPPORTED",
}
TASK_NOT_FOUND, NOT_CANCELABLE, UNSUPPORTED, BAD_CONTENT_TYPE, BAD_VERSION = _REASONS


class ProtocolError(Refusal):
    def __init__(self, number: int, detail: str, code: str = "invalid_request") -> None:
        super().__init__(code, detail)
        self.number = number


def reply(id: Any, refusal: Refusal, version: str) -> dict[str, Any]:
    number = refusal.number if isinstance(refusal, ProtocolError) else None
    if version == "0.3" or number not in _REASONS:
        return jsonrpc.refused(id, refusal, number)
    info = {
        "@type": "type.googleapis.com/google.rpc.ErrorInfo",
        "reason": _REASONS[number],
        "domain": "a2a-protocol.org",
    }
    return jsonrpc.error(id, number, refusal.detail, [info | {"metadata": {"code": refusal.code}}])
