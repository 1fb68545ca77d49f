"""A hosted agent's playbook, skills and subagents, which are all stored in its newest revision."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from django.db.models import Max, OuterRef, Subquery

from accounts.models import Agent
from accounts.parts.base import Item, Part, filled
from accounts.parts.capability_references import renamed
from accounts.parts.lists import EntrySpec, ListPart
from accounts.parts.permissions import NAMES, Permission
from accounts.parts.plans import Plan
from accounts.parts.stored import OwnedRows, Stored
from accounts.principals import Principal
from delegation.hosted import frontmatter, setup, setup_text
from delegation.models import Audience, Revision
from delegation.parts import entry_files
from delegation.parts.field_types import FromFile
from marketplace.lib.validation import parsing

_NEWEST_NUMBER = Revision.objects.filter(agent=OuterRef("agent")).values("agent").annotate(newest=Max("number"))
_NEWEST_REVISION = OwnedRows(Revision.objects.filter(number=Subquery(_NEWEST_NUMBER.values("newest"))))


class SkillSpec(setup.Skill, FromFile):
    name: setup.Name = ""


class Playbook(Part[Agent]):
    key, belongs_to = "playbook", Agent
    address_keys, capability_references, customer_data = (), (), None

    def manifest_fields(self) -> dict[str, Any]:
        return {"playbook": setup_text.Prose}

    def save(self, plan: Plan[Agent]) -> None:
        if plan.spec.playbook is not None:
            setup.set_playbook(plan.actor, plan.owner, plan.spec.playbook)

    def export(self, stored: Stored, reader: Principal, owner: Agent) -> dict[str, Any]:
        return filled(playbook="".join(each.playbook for each in stored.rows(_NEWEST_REVISION, owner)))

    def items(self, stored: Stored, owner: Agent) -> list[Item]:
        clear = partial(setup.set_playbook, agent=owner, text="")
        return [Item("playbook", "", clear) for each in stored.rows(_NEWEST_REVISION, owner) if each.playbook]

    def listed(self, plan: Plan[Agent]) -> set[str]:
        return set() if plan.spec.playbook is None else {""}

    def delete(self, owner: Agent) -> None:
        Revision.objects.filter(agent=owner).delete()

    def permissions(self, stored: Stored, owner: Agent) -> list[Permission]:
        return []  # No outsider's call ever sees it.

    def warnings(self, owner: Agent) -> list[str]:
        return setup.warnings(owner)


class _RevisionEntries(ListPart[Agent, dict[str, Any], EntrySpec]):
    belongs_to, identity_keys, owned_rows = Agent, ("name",), _NEWEST_REVISION
    address_keys, customer_data = (), None

    def rows(self, stored: Stored, owner: Agent) -> list[dict[str, Any]]:
        return [entry for each in stored.rows(_NEWEST_REVISION, owner) for entry in getattr(each, self.key)]

    def row_name(self, row: dict[str, Any]) -> str:
        return str(row["name"])

    def export_entry(self, stored: Stored, reader: Principal, row: dict[str, Any]) -> dict[str, Any]:
        return dict(row)

    def remove(self, actor: Principal, owner: Agent, row: dict[str, Any]) -> None:
        setup.remove(actor, owner, self.key, row["name"])

    def delete(self, owner: Agent) -> None:
        Revision.objects.filter(agent=owner).delete()


class Skills(_RevisionEntries[SkillSpec]):
    key, noun, entry_spec, limit = "skills", "skill", SkillSpec, setup.MAX_ENTRIES["skills"]
    capability_references = ()

    def read_files(self, plan: Plan[Agent]) -> None:
        """What the manifest says wins over the file's header."""
        entries = self.entries(plan)
        for index, entry in enumerate(entries):
            with plan.problems_at(self.key, index):
                if (content := entry_files.content_of(plan, entry.file)) is not None:
                    path = Path(entry.file or "")
                    name = path.parent.name if path.stem.upper() == "SKILL" else path.stem
                    given = entry.model_dump(exclude_unset=True, exclude_none=True, exclude={"file"})
                    entries[index] = parsing.parse(SkillSpec, {"name": name} | frontmatter.skill(content) | given)
        entry_files.check_names_differ(plan, self.key, entries)

    def save_entry(self, plan: Plan[Agent], entry: SkillSpec) -> None:
        setup.save_skill(plan.actor, plan.owner, **entry.model_dump(exclude_unset=True, exclude={"file"}))

    def permissions(self, stored: Stored, owner: Agent) -> Iterator[Permission]:
        for skill in self.rows(stored, owner):
            if skill["audience"] == Audience.CUSTOMERS:
                text = f"Customers' calls to {owner} can read these skills: {NAMES}."
                yield Permission(("skill", skill["name"]), text, name=skill["name"], is_evident=True)


def _rename_subagents_tools(agent: Agent, names: dict[str, str]) -> None:
    """Earlier revisions follow too, so that restoring one brings back no tool that is gone."""
    for pk, subagents in list(Revision.objects.filter(agent=agent).values_list("pk", "subagents")):
        following = [each | filled(tools=renamed(each.get("tools"), names)) for each in subagents]
        if following != subagents:
            Revision.objects.filter(pk=pk).update(subagents=following)


class Subagents(_RevisionEntries[setup.Subagent]):
    key, noun, entry_spec, limit = "subagents", "subagent", setup.Subagent, setup.MAX_ENTRIES["subagents"]
    capability_references = (_rename_subagents_tools,)

    def save_entry(self, plan: Plan[Agent], entry: setup.Subagent) -> None:
        setup.save_subagent(plan.actor, plan.owner, **entry.given())

    def is_entry_unchanged(self, given: dict[str, Any], exported: dict[str, Any]) -> bool:
        return given == exported  # Here a null is a value: it stands for all of the parent's tools.

    def permissions(self, stored: Stored, owner: Agent) -> list[Permission]:
        return []  # A subagent never has more than its parent has.
