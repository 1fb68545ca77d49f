"""The tools that a hosted model has during one call."""

from typing import Any

from accounts.models import Agent
from accounts.principals import Principal
from delegation import policy
from delegation.engine import questions
from delegation.engine.locking import locked
from delegation.hosted import knowledge_tools, tool_schemas
from delegation.hosted.visible_setup import VisibleSetup
from delegation.models import Call
from delegation.tools import lists
from delegation.tools.base import Tool, Use, tool
from drivethru.models import Capability
from drivethru.protocol.questions import QuestionSpec

MAX_OFFERED = 128
"""OpenAI's limit on tools in one request. The rest stay reachable through `call_tool`."""
_MAX_DESCRIPTION = 1024


def ask_question(use: Use, given: QuestionSpec) -> dict[str, Any]:
    """When you are blocked, ask a multiple-choice question and wait for its answer. It goes to your caller, or with
    audience `contacts` to your own organization's people. Give a stable topic and the facts, so that a standing
    answer can settle it."""
    serving = use.serving
    assert serving is not None
    with locked(serving.root_id) as chain:
        return {"question_id": questions.ask(chain, chain.call(serving.pk), given).pk}


_ASK = tool("ask_question", QuestionSpec, ask_question, hidden=["parts"])
_NOT_FOR_OUTSIDERS = {"search_directory", "remember", "recall"}
_FOR_QUESTIONS = ("ask_question", "answer_question", "escalate_question")
"""A subagent always has these."""
BUILT_IN = {
    "search_knowledge": "Search the knowledge",
    "load_skill": "Load a skill",
    "whoami": "Read its own budgets and newest memories",
    "list_targets": "List the agents that it may call",
    "describe": "Read a capability's schemas",
    "get_quotes": "Ask for quotes",
    "list_orders": "List its own orders",
    "update_order": "Write to a supplier about an order",
    "ask": "Send another agent a message",
    "call_tool": "Use another agent's capability",
    "start_task": "Hand another agent a task",
    "check": "Check on a call",
    "cancel": "Cancel a call",
    "search_directory": "Search the directory",
    "record_preference": "Keep a customer's preference",
    "remember": "Write to the memory",
    "recall": "Read the memory",
}


def tools_for(actor: Principal, call: Call, briefing: VisibleSetup) -> list[Tool]:
    """The model's tools in this call.

    For an outsider it has no memory, no directory, and only what the policy allows.
    """
    fixed = [*lists.platform(actor), _ASK, *knowledge_tools.tools_for(call, briefing)]
    fixed = [each for each in fixed if not (call.outsider and each.name in _NOT_FOR_OUTSIDERS)]
    own = lists.typed(policy.own_tools(call), {each.name for each in fixed} | _NOT_FOR_OUTSIDERS, for_model=True)
    return [*(each for each in fixed if each.name in _FOR_QUESTIONS or policy.may_use(call, each.name)), *own]


def names(agent: Agent) -> list[str]:
    """The tools that a subagent may list."""
    own = Capability.objects.filter(agent=agent).order_by("id")
    return [*(each.name for each in own if not each.is_chat), *BUILT_IN, *_FOR_QUESTIONS]


def offered(tools: list[Tool]) -> list[tuple[str, str, dict[str, Any]]]:
    """The model's copy, within what providers accept. Arguments are still checked against the real schema."""
    return [
        (each.name, each.description[:_MAX_DESCRIPTION], tool_schemas.for_model(each.schema))
        for each in tools[:MAX_OFFERED]
    ]
