"""What a tool for agents is, and how its result is worded for a model."""

import json
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import cache
from typing import Any, TypeVar
from uuid import UUID

from pydantic import BaseModel

from accounts.principals import Principal
from delegation.models import Call, OrderUpdate
from delegation.policy import Grant
from delegation.serializers.calls import CallJSON
from delegation.serializers.orders import update_json
from drivethru.models import Capability
from drivethru.protocol import coercion, schemas
from marketplace.lib.ids import new_id
from marketplace.lib.validation import parsing

M = TypeVar("M", bound=BaseModel)

DEFAULT_WAIT = 25
MANNERS = """\
- Prefer a task for real work: it returns at once, and the result comes later. Wait only for a quick question.
- Delegate to a specialist and use its answer. Do not work the answer out again yourself.
- Never guess a target or a capability. Use only those that are listed for you, and follow their guidance.
- A call that is `running` is going on. Check on it, and do not send it again.
- When a call is `input_required`, try to answer its question from your instructions and what you know. \
Escalate it, with a note, only if you cannot decide."""

_UPDATES_SHOWN = 50
_HABITUAL = ("wait", "sessionId", "target", "test")


@dataclass(frozen=True)
class Use:
    """Who uses a tool, and by which way."""

    actor: Principal
    channel: str
    trace: dict[str, str] = field(default_factory=dict)
    granted: Grant | None = None
    """At one agent's own endpoint, where every tool has that agent as its target."""
    call_id: UUID = field(default_factory=new_id)
    """The id that a call started by this use will have, so that an edge can listen before it exists."""
    mcp_request: str = ""
    """Over MCP: names the request that waits for the result."""
    test: Any = None
    """What the request's metadata says about being a test."""


@dataclass(frozen=True)
class Followed:
    """The tool's result is this call, once it stops running or the wait is over."""

    call_id: UUID
    seconds: float
    started: Call | None = None
    """Its row, if this use has it at hand."""
    notice: str = ""
    """What the model must know beside the call, such as that it is an earlier order and no new one."""


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    schema: dict[str, Any]
    run: Callable[[Use, dict[str, Any]], Followed | dict[str, Any]]
    effect: str = "write"
    gives: Capability | None = None
    """The one capability whose result it gives."""
    is_slow: bool = False
    """It only reads, and may take long, so a hosted turn uses it outside any transaction."""


@cache
def _schema(model: type[BaseModel]) -> dict[str, Any]:
    def tidy(node: Any, root: dict[str, Any]) -> Any:
        # Models and simple clients do best with no references, no titles and no "or null".
        if isinstance(node, list):
            return [tidy(each, root) for each in node]
        if not isinstance(node, dict):
            return node
        node = {**schemas.resolve(root, node), **node}
        choices = [each for each in node.get("anyOf", []) if each != {"type": "null"}]
        if len(choices) == 1:
            node = tidy(choices[0], root) | {key: value for key, value in node.items() if key != "anyOf"}
        skipped = {"$ref", "$defs", "title"} | ({"default"} if node.get("default", 0) is None else set())
        tidied = {key: tidy(value, root) for key, value in node.items() if key not in {*skipped, "properties"}}
        fields = {name: tidy(each, root) for name, each in node.get("properties", {}).items()}
        return tidied | {"properties": fields} if "properties" in node else tidied

    whole = model.model_json_schema()
    return {key: value for key, value in tidy(whole, whole).items() if key != "description"}


def tool(
    name: str,
    model: type[M],
    run: Callable[[Use, M], Followed | dict[str, Any]],
    *,
    effect: str = "write",
    fixed: dict[str, Any] | None = None,
    hidden: Collection[str] = (),
) -> Tool:
    """A tool described by `run`'s docstring. `fixed` arguments are filled in, and left out of its schema."""
    given = fixed or {}
    schema = schemas.without(_schema(model), {*given, *hidden}) or {}

    def checked(use: Use, arguments: dict[str, Any]) -> Followed | dict[str, Any]:
        stated = {key: value for key, value in coercion.as_meant(schema, arguments).items() if value is not None}
        # Models carry these over from one tool to the next. Where a tool has no use for them, they are no slip.
        stated = {key: value for key, value in stated.items() if key in model.model_fields or key not in _HABITUAL}
        return run(use, parsing.parse(model, stated | given, "invalid_arguments"))

    return Tool(name, " ".join((run.__doc__ or "").split()), schema, checked, effect)


def call_result(call: CallJSON, notice: str = "") -> dict[str, Any]:
    return ({"notice": notice} if notice else {}) | {**call, "sessionId": call["conversation_id"]}


def with_updates(reader: Principal, result: dict[str, Any]) -> dict[str, Any]:
    """A call's result with its newest updates, oldest first. It reads the database if the call has any."""
    if "latest_status" not in result:
        return result
    newest = OrderUpdate.objects.filter(call=result["id"]).order_by("-id")[:_UPDATES_SHOWN]
    return result | {"updates": [update_json(each.seen_by(reader.organization.pk)) for each in newest][::-1]}


def as_text(result: dict[str, Any]) -> str:
    """A result for a model to read. A file's content becomes a short note."""

    def short(value: Any) -> Any:
        if isinstance(value, dict) and "media_type" in value and isinstance(value.get("base64"), str):
            size = len(value["base64"]) * 3 // 4
            return {key: each for key, each in value.items() if key != "base64"} | {
                "note": f"{size:,} bytes, not shown"
            }
        if isinstance(value, dict):
            return {key: short(each) for key, each in value.items()}
        return [short(each) for each in value] if isinstance(value, list) else value

    return json.dumps(short(result), ensure_ascii=False)
