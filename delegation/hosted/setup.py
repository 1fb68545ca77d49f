"""The playbook, skills and subagents: their shapes, their limits and the actions that change them."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from accounts.models import Agent
from accounts.principals import Principal
from delegation.hosted import knowledge, revisions, toolbox
from delegation.hosted.setup_text import Prose
from delegation.models import Audience
from drivethru import kinds
from drivethru.actions import listings
from marketplace.lib.errors import invalid, not_found
from marketplace.lib.validation import parsing
from marketplace.lib.validation.specs import Spec, checked, one_of

MAX_ENTRIES = {"skills": 100, "subagents": 20}
_MOST_IN_ALL = 1_000_000
_REQUIRED = ("description", "instructions")


def clean_name(text: str) -> str:
    name = "-".join(text.lower().split())
    if not re.fullmatch(r"\w[\w-]{0,63}", name):
        raise invalid("Use 1 to 64 letters, digits and hyphens.", "name")
    return name


def _listed(value: object) -> object:
    return value.replace(",", " ").split() if isinstance(value, str) else value


Name = Annotated[str, checked(clean_name)]
Description = Annotated[str, Field(max_length=1024), AfterValidator(lambda text: " ".join(text.split()))]
AudienceName = Annotated[str, one_of(Audience.values)]


class Skill(Spec):
    name: Name
    description: Description | None = Field(default=None, description="When the model should load it.")
    instructions: Prose | None = None
    audience: AudienceName | None = None


class Subagent(Spec):
    name: Name
    description: Description | None = Field(default=None, description="When its parent should run it.")
    instructions: Prose | None = None
    tools: Annotated[list[str], BeforeValidator(_listed)] | None = Field(default=None, description="Null is all.")


class _Playbook(Spec):
    playbook: Prose


def set_playbook(actor: Principal, agent: Agent, text: str) -> None:
    with revisions.changing(actor, agent) as parts:
        parts["playbook"] = parsing.parse(_Playbook, {"playbook": text}, by_field=True).playbook


def save_skill(actor: Principal, agent: Agent, **values: Any) -> None:
    """Adds it, or changes the one of that name. What is left out keeps its value."""
    given = parsing.parse(Skill, values, by_field=True).model_dump(exclude_none=True)
    with revisions.changing(actor, agent) as parts:
        _put(parts, "skills", given, audience=Audience.ORGANIZATION.value)


def save_subagent(actor: Principal, agent: Agent, **values: Any) -> None:
    """Like `save_skill`. With `tools=None` it has all of its parent's."""
    parsed = parsing.parse(Subagent, values, by_field=True)
    given = parsed.model_dump(exclude_none=True) | parsed.given("tools")
    with revisions.changing(actor, agent) as parts:
        kept: list[str] = next(
            (each.get("tools", []) for each in parts["subagents"] if each["name"] == parsed.name), []
        )
        listings.check_names(parsed.tools or [], [*dict.fromkeys([*toolbox.names(agent), *kept])], agent, "tools")
        _put(parts, "subagents", given)


def _put(parts: dict[str, Any], key: str, given: dict[str, Any], **defaults: str) -> None:
    entries = {each["name"]: each for each in parts[key]}
    merged = dict.fromkeys(("name", *_REQUIRED)) | defaults | entries.get(given["name"], {}) | given
    for field in (each for each in _REQUIRED if not merged[each]):
        raise invalid(f"Give '{given['name']}' its {field}.", field)
    entries[given["name"]] = {field: value for field, value in merged.items() if value is not None}
    parts[key] = [entries[name] for name in sorted(entries)]
    if len(entries) > MAX_ENTRIES[key]:
        raise invalid(f"An agent has at most {MAX_ENTRIES[key]} {key}.")
    if sum(len(each["instructions"]) for kind in MAX_ENTRIES for each in parts[kind]) > _MOST_IN_ALL:
        words = f"An agent's skills and subagents hold at most {_MOST_IN_ALL:,} characters. Move some into knowledge."
        raise invalid(words, "instructions")


def remove(actor: Principal, agent: Agent, key: str, name: str) -> None:
    """Removes a skill or a subagent. `key` is `skills` or `subagents`."""
    with revisions.changing(actor, agent) as parts:
        kept = [each for each in parts[key] if each["name"] != name]
        if kept == parts[key]:
            raise not_found(key.removesuffix("s"))
        parts[key] = kept


def warnings(agent: Agent) -> list[str]:
    revision = revisions.current(agent)
    if not kinds.of(agent.runtime).is_hosted:
        is_unused = revision.skills or revision.subagents or knowledge.of(agent).exists()
        return [f"{agent} has no model, so its knowledge, skills and subagents are not used."] if is_unused else []
    known = set(toolbox.names(agent)) if revision.subagents else set()
    lost = ((each["name"], ", ".join(sorted(set(each.get("tools", [])) - known))) for each in revision.subagents)
    return [f"The subagent {name} lists {tools}, which {agent} no longer has." for name, tools in lost if tools]
