"""One A2A request's caller, target and protocol version."""

from dataclasses import dataclass
from typing import Any

from starlette.datastructures import Headers

from accounts.principals import Principal
from delegation import access
from delegation.models import Call
from delegation.policy import Grant
from delegation.serializers import a2a
from delegation.serializers.calls import CallJSON, call_json
from marketplace.a2a.errors import TASK_NOT_FOUND, ProtocolError
from marketplace.lib.errors import Refusal


@dataclass(frozen=True)
class Shown:
    call: CallJSON
    context: str


@dataclass(frozen=True)
class Session:
    """One request's caller, the agent that it came to, and its version of A2A."""

    actor: Principal
    grant: Grant
    version: str
    headers: Headers

    def call(self, task_id: Any) -> Call:
        """A task is a call that this caller made to this agent."""
        try:
            call = access.call(self.actor, str(task_id))
            if call.target_id == self.grant.target.pk and access.made(self.actor, call):
                return call
        except Refusal:
            pass
        raise ProtocolError(TASK_NOT_FOUND, "Task not found: you have no such task at this agent.", "not_found")

    def show(self, call: Call) -> Shown:
        return Shown(call_json(self.actor, call), a2a.context_id(call))

    def task(self, shown: Shown, history: int | None = None) -> dict[str, Any]:
        return a2a.task(shown.call, shown.context, self.version, history=history)
