"""What a tool for agents is, who uses it, and what it can give back."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Any, TypeVar
from uuid import UUID

from pydantic import BaseModel

from accounts.principals import Principal
from delegation import outside_words, policy
from delegation.engine import quote_lists
from delegation.models import Call
from delegation.policy import Grant
from drivethru.models import Capability
from drivethru.protocol import coercion, schemas
from marketplace.lib.errors import Refusal
from marketplace.lib.ids import new_id
from marketplace.lib.validation import parsing

M = TypeVar("M", bound=BaseModel)

DEFAULT_WAIT = 25
_HABITUAL = ("wait", "sessionId", "target", "test")
_LEFT_OUT_OF_SCHEMAS = {"$ref", "$defs", "title", "additionalProperties", "maxLength", "minLength", "pattern"}
"""A model reads every schema in every conversation. What breaks one of these rules is refused by name anyway."""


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

    @cached_property
    def serving(self) -> Call | None:
        """The call that the actor is serving, if it acts inside one."""
        return Call.objects.get(pk=self.actor.call_id) if self.actor.call_id else None

    @cached_property
    def outsider(self) -> str:
        return policy.acting_for(self.actor, self.serving)[0]

    @cached_property
    def reader(self) -> Principal:
        """The actor as it finds its own calls. Inside a call with no outsider, it has those of every conversation."""
        return replace(self.actor, scope=None) if self.serving and not self.outsider else self.actor

    def must_have_no_outsider(self, what: str) -> None:
        if self.outsider:
            advice = "" if self.serving else " Try again once that call has ended, or use the token of your own call."
            raise Refusal("forbidden", f"{what} is closed while you work for an outside caller.{advice}")

    def note_outside_words(self, source: str) -> None:
        if source and self.serving:
            outside_words.note(self.serving, source)

    def follow(self, call: Call, seconds: float, *, notice: str = "") -> "Followed":
        """Gives one of the actor's earlier calls as the tool's result."""
        if self.serving and call.scope != self.actor.scope:
            of_reply = call.target_address if call.leaves_organization else outside_words.in_reply_to(call)
            self.note_outside_words(call.acting_for or of_reply)
        return Followed(call.pk, seconds, call if notice else None, notice, self.reader)


@dataclass(frozen=True)
class Followed:
    """The tool's result is this call, once it stops running or the wait is over."""

    call_id: UUID
    seconds: float
    started: Call | None = None
    """Its row, if this use has it at hand."""
    notice: str = ""
    """What the model must know beside the call, such as that it is an earlier order and no new one."""
    reader: Principal | None = None
    """Who reads the call, if that is not simply the actor."""


@dataclass(frozen=True)
class Quoting:
    """The tool's result is these quotes, once they have come."""

    started: list[quote_lists.Started]


Outcome = Followed | Quoting | dict[str, Any]


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    schema: dict[str, Any]
    run: Callable[[Use, dict[str, Any]], Outcome]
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
        skipped = _LEFT_OUT_OF_SCHEMAS | (set() if node.get("default") else {"default"})
        tidied = {key: tidy(value, root) for key, value in node.items() if key not in {*skipped, "properties"}}
        fields = {name: tidy(each, root) for name, each in node.get("properties", {}).items()}
        return tidied | {"properties": fields} if "properties" in node else tidied

    whole = model.model_json_schema()
    return {key: value for key, value in tidy(whole, whole).items() if key != "description"}


def tool(
    name: str,
    model: type[M],
    run: Callable[[Use, M], Outcome],
    *,
    effect: str = "write",
    fixed: dict[str, Any] | None = None,
    hidden: Collection[str] = (),
) -> Tool:
    """A tool described by `run`'s docstring. `fixed` arguments are filled in, and left out of its schema."""
    given = fixed or {}
    schema = schemas.without(_schema(model), {*given, *hidden}) or {}

    def checked(use: Use, arguments: dict[str, Any]) -> Outcome:
        stated = {key: value for key, value in coercion.as_meant(schema, arguments).items() if value is not None}
        # Models carry these over from one tool to the next. Where a tool has no use for them, they are no slip.
        stated = {key: value for key, value in stated.items() if key in model.model_fields or key not in _HABITUAL}
        try:
            parsed = parsing.parse(model, stated | given, "invalid_arguments")
        except Refusal as refusal:
            refusal.extra["schema"] = schema
            raise
        return run(use, parsed)

    return Tool(name, " ".join((run.__doc__ or "").split()), schema, checked, effect)
