"""The tools that a hosted model has during one call."""

import re
from typing import Any

from pydantic import BaseModel, Field

from accounts.models import Agent
from accounts.principals import Principal
from delegation import outside_words, policy
from delegation.engine import questions
from delegation.engine.locking import locked
from delegation.engine.requests import Words
from delegation.hosted import knowledge_tools, tool_schemas
from delegation.hosted.visible_setup import VisibleSetup
from delegation.models import Call, Memory
from delegation.tools import lists
from delegation.tools.base import Tool, Use, tool
from drivethru.models import Capability
from drivethru.protocol.questions import QuestionSpec
from marketplace.lib.errors import invalid
from marketplace.lib.text import jsonio

MAX_OFFERED = 128
"""OpenAI's limit on tools in one request. The rest stay reachable through `call_tool`."""
_MAX_DESCRIPTION = 1024
_MAX_MEMORIES = 1000


class Remember(BaseModel):
    text: Words = Field(min_length=1, max_length=2000)
    key: Words | None = Field(default=None, max_length=100, description="Using a key again replaces what it held.")


class Recall(BaseModel):
    query: Words = Field(default="", description="Words to look for. Left out, you get the newest.")


def remember(use: Use, given: Remember) -> dict[str, Any]:
    """Keep something for your later conversations. It is private to you."""
    mine, key = Memory.objects.filter(agent=use.actor.agent), given.key or jsonio.digest(given.text)[:8]
    if use.actor.test:
        return {"key": key, "remembered": False, "note": "This call is a test, so nothing is kept."}
    if mine.exclude(key=key).count() >= _MAX_MEMORIES:
        raise invalid(f"You keep {_MAX_MEMORIES} memories already. Replace one by using its key.")
    values = {"text": given.text, "outside_source": outside_words.read_by(_serving(use))}
    mine.update_or_create(agent=use.actor.agent, key=key, defaults=values)
    return {"key": key, "remembered": True}


def recall(use: Use, given: Recall) -> dict[str, Any]:
    """Look in your private memory. Do this before you pass a question up."""
    words = set(re.findall(r"\w+", given.query.casefold()))
    newest = Memory.objects.filter(agent=use.actor.agent).order_by("-updated_at")
    found = sorted(newest, key=lambda each: -sum(word in f"{each.key} {each.text}".casefold() for word in words))[:20]
    outside_words.note(_serving(use), next((each.outside_source for each in found if each.outside_source), ""))
    return {"memories": [{"key": each.key, "text": each.text} for each in found]}


def _serving(use: Use) -> Call:
    return Call.objects.get(pk=use.actor.call_id or use.call_id)


def ask_question(use: Use, given: QuestionSpec) -> dict[str, Any]:
    """When you are blocked, ask a multiple-choice question and wait for its answer. It goes to your caller, or with
    audience `contacts` to your own organization's people. Give a stable topic and the facts, so that a standing
    answer can settle it."""
    serving = _serving(use)
    with locked(serving.root_id) as chain:
        return {"question_id": questions.ask(chain, chain.call(serving.pk), given).pk}


_ASK = tool("ask_question", QuestionSpec, ask_question, hidden=["parts"])
_MEMORY = [tool("remember", Remember, remember), tool("recall", Recall, recall, effect="read")]
_NOT_FOR_OUTSIDERS = {"search_directory", "remember", "recall"}
_FOR_QUESTIONS = ("ask_question", "answer_question", "escalate_question")
"""A subagent always has these."""
BUILT_IN = {
    "search_knowledge": "Search the knowledge",
    "load_skill": "Load a skill",
    "list_targets": "List the agents that it may call",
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
    fixed = [*lists.platform(actor), _ASK, *_MEMORY, *knowledge_tools.tools_for(call, briefing)]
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
