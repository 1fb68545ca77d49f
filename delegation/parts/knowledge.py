"""The documents that a hosted agent knows."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from pydantic import StringConstraints

from accounts.models import Agent
from accounts.parts.base import HiddenValue
from accounts.parts.lists import ListPart
from accounts.parts.permissions import NAMES, Permission
from accounts.parts.plans import Plan
from accounts.parts.problems import Problem
from accounts.parts.stored import OwnedRows, Stored
from accounts.principals import Principal
from delegation.hosted import knowledge, setup
from delegation.models import Audience, Document
from delegation.parts import entry_files
from delegation.parts.field_types import FromFile
from drivethru.models import Searchable
from marketplace.lib.errors import Refusal
from marketplace.lib.validation.specs import checked

_WITH_TEXT = OwnedRows(Document.objects.all())


class KnowledgeSpec(FromFile):
    name: Annotated[str, checked(knowledge.clean_name)] = ""
    text: Annotated[str, StringConstraints(strip_whitespace=False)] | None = None
    audience: setup.AudienceName | None = None


class Knowledge(ListPart[Agent, Document, KnowledgeSpec]):
    key, noun, belongs_to = "knowledge", "document", Agent
    entry_spec, identity_keys, limit = KnowledgeSpec, ("name",), knowledge.MAX_DOCUMENTS
    owned_rows = OwnedRows(Document.objects.defer("text"))
    address_keys, capability_references, customer_data = (), (), None

    def rows(self, stored: Stored, owner: Agent) -> list[Document]:
        return stored.rows(_WITH_TEXT if stored.with_contents else self.owned_rows, owner)

    def read_files(self, plan: Plan[Agent]) -> None:
        """Keeps the content of each document that is to be saved, by its name. None keeps the stored text."""
        entries, plan.prepared[self.key] = self.entries(plan), {}
        known = self.owned_rows.of(plan.existing) if plan.existing and entries else Document.objects.none()
        file_digests = dict(known.values_list("name", "file_digest"))
        for index, entry in enumerate(entries):
            with plan.problems_at(self.key, index):
                self._read_one(plan, index, entry, file_digests)
        entry_files.check_names_differ(plan, self.key, entries)

    def _read_one(self, plan: Plan[Agent], index: int, entry: KnowledgeSpec, file_digests: dict[str, str]) -> None:
        contents, path = plan.prepared[self.key], Path(entry.file or "")
        content = entry_files.content_of(plan, entry.file)
        name = entry.name = entry.name or knowledge.clean_name(path.stem)
        if content is None:
            contents[name] = None if entry.text is None else knowledge.from_text(name, entry.text)
        elif file_digests.get(name) == knowledge.digest(content):
            contents[name] = None
        else:
            try:
                contents[name] = knowledge.from_file(name, path.name, content)
            except Refusal as refusal:  # An unreadable file keeps nothing else from being applied.
                plan.run.result.refused.append(Problem((*plan.at, self.key, index), refusal.detail))
                if name in file_digests and entry.audience == Audience.ORGANIZATION:
                    contents[name] = None  # Closing the stored version to customers must not wait.

    def save_entry(self, plan: Plan[Agent], entry: KnowledgeSpec) -> None:
        if entry.name in (contents := plan.prepared[self.key]):
            knowledge.save(plan.actor, plan.owner, entry.name, contents[entry.name], entry.audience)

    def export_entry(self, stored: Stored, reader: Principal, row: Document) -> dict[str, Any]:
        return {"name": row.name, "audience": str(row.audience)} | ({"text": row.text} if stored.with_contents else {})

    def warnings(self, owner: Agent) -> Iterator[str]:
        for name, left_out in self.owned_rows.of(owner).exclude(left_out=[]).values_list("name", "left_out"):
            yield knowledge.what_is_left_out(f"{name} at {owner}", left_out)

    def hidden_in_preview(self, row: Document) -> dict[str, Any]:
        return {"text": HiddenValue(row.digest)}

    def is_entry_unchanged(self, given: dict[str, Any], exported: dict[str, Any]) -> bool:
        return False  # Its text is too large to compare here.

    def remove(self, actor: Principal, owner: Agent, row: Document) -> None:
        knowledge.remove(actor, row)

    def delete(self, owner: Agent) -> None:
        Searchable.objects.filter(pk__in=self.owned_rows.of(owner).values("searchable")).delete()

    def permissions(self, stored: Stored, owner: Agent) -> Iterator[Permission]:
        for each in self.rows(stored, owner):
            if each.audience == Audience.CUSTOMERS:
                text = f"Customers' calls to {owner} can read these documents: {NAMES}."
                yield Permission(("document", each.name), text, name=each.name, is_evident=True)
