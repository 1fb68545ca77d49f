"""What exists for a hosted model in one call. In an outsider's call, what is private is simply not here."""

import json
from dataclasses import dataclass
from typing import Any

from accounts.models import Agent
from delegation.hosted import experiments, knowledge, revisions
from delegation.models import Audience, Call, ToolUse, Variant
from drivethru.kinds.base import UpstreamSettings

_WITHDRAWN = {"code": "not_found", "detail": "This is no longer available."}


@dataclass(frozen=True)
class VisibleSetup:
    agent: Agent
    """Whose set-up this is: the called agent's or, in a test, its sandbox's."""
    revision: int
    for_outsider: bool
    instructions: str
    playbook: str
    skills: dict[str, dict[str, Any]]
    subagents: dict[str, dict[str, Any]]
    documents: list[str]
    model: UpstreamSettings | None = None
    """The model of a trial or of an earlier revision, if that is not the agent's own."""

    def is_withdrawn(self, use: ToolUse) -> bool:
        """Whether an earlier result holds something that has since been closed to outsiders, or removed."""
        if not self.for_outsider or use.result is None or use.failed:
            return False
        if use.name == "run_subagent":
            return any(map(self.is_withdrawn, ToolUse.objects.filter(entry__call=use.child_id)))
        consulted = consulted_in(use)
        return bool({*consulted["documents"]} - {*self.documents} or {*consulted["skills"]} - {*self.skills})

    def result_of(self, use: ToolUse) -> str:
        return json.dumps(_WITHDRAWN if self.is_withdrawn(use) else self._as_it_is_now(use), ensure_ascii=False)

    def _as_it_is_now(self, use: ToolUse) -> Any:
        """A skill that the model loaded earlier reads as it stands, since the model goes on following it."""
        for name in consulted_in(use)["skills"]:
            if name not in self.skills:
                return _WITHDRAWN
            if (instructions := self.skills[name]["instructions"]) != use.result["instructions"]:
                return {"skill": name, "instructions": instructions, "note": "It has changed since you loaded it."}
        return use.result


def consulted_in(use: ToolUse) -> dict[str, list[str]]:
    """The names of the documents and skills in a tool's result."""
    result = use.result if use.result and not (use.failed or use.child_id) else {}
    return {
        "documents": [each["document"] for each in result.get("passages", [])]
        if use.name == "search_knowledge"
        else [],
        "skills": [result["skill"]] if result and use.name == "load_skill" else [],
    }


def of(call: Call) -> VisibleSetup:
    agent = call.target.sandbox if call.route.sandbox and call.target.sandbox else call.target
    revision, instructions, model, is_outside = revisions.current(agent), agent.instructions, None, bool(call.outsider)
    if call.variant == Variant.EARLIER:
        revision = revisions.numbered(agent, call.revision or 0)
        instructions, model = revision.instructions, revisions.model_to_restore(None, revision)
    elif trial := experiments.trial_of(call):
        instructions = instructions if trial.instructions is None else trial.instructions
        revision.playbook = revision.playbook if trial.playbook is None else trial.playbook
        model = experiments.model_of(agent, trial.model)
    skills = (each for each in revision.skills if not is_outside or each["audience"] == Audience.CUSTOMERS)
    return VisibleSetup(
        agent=agent,
        revision=revision.number,
        for_outsider=is_outside,
        instructions=call.route.subagent["instructions"] if call.is_subagent else instructions,
        model=model,
        playbook="" if is_outside else revision.playbook,
        skills={each["name"]: each for each in skills},
        subagents={} if call.is_subagent else {each["name"]: each for each in revision.subagents},
        documents=list(knowledge.of(agent, for_outsider=is_outside).values_list("name", flat=True)),
    )
