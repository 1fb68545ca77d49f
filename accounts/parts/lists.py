"""The base class of a part that is a list of named entries, such as an agent's bindings."""

import json
from abc import abstractmethod
from collections.abc import Hashable, Iterable, Iterator
from functools import partial
from types import GenericAlias
from typing import Annotated, Any, Generic, TypeVar

from pydantic import BeforeValidator

from accounts.parts.base import Item, Part, filled, says_the_same
from accounts.parts.plans import Owner, Plan
from accounts.parts.problems import OVERLAPS, Problem
from accounts.parts.raw_entries import RawEntry
from accounts.parts.stored import OwnedRows, Stored
from accounts.principals import Principal
from marketplace.lib.validation.specs import Spec

Row = TypeVar("Row")
EntrySpec = TypeVar("EntrySpec", bound=Spec)


class ListPart(Part[Owner], Generic[Owner, Row, EntrySpec]):
    """A subclass deals with one entry at a time. Validating, exporting, pruning and previewing follow from that."""

    required_attributes = (*Part.required_attributes, "noun", "entry_spec", "identity_keys", "limit", "owned_rows")

    noun: str
    entry_spec: type[EntrySpec]
    identity_keys: tuple[str, ...]
    """The keys that tell one entry from the others. With a single key, its value is the entry's name."""
    limit: int | None
    """How many entries one owner may have."""
    owned_rows: OwnedRows[Any]
    parent_key = ""
    """The key under which the list stands, if it is not directly in the owner's entry."""
    preview_preposition = ""

    @abstractmethod
    def save_entry(self, plan: Plan[Owner], entry: EntrySpec) -> None:
        """Adds the entry, or updates the one with its name. A `Refusal` is reported at the entry's place."""

    @abstractmethod
    def export_entry(self, stored: Stored, reader: Principal, row: Row) -> dict[str, Any] | None:
        """None leaves the row out of the export."""

    @abstractmethod
    def remove(self, actor: Principal, owner: Owner, row: Row) -> None: ...

    def rows(self, stored: Stored, owner: Owner) -> list[Row]:
        return stored.rows(self.owned_rows, owner)

    def row_name(self, row: Row) -> str:
        return str(getattr(row, self.identity_keys[0]))

    def entry_name(self, entry: EntrySpec) -> str:
        return str(getattr(entry, self.identity_keys[0]))

    def describe(self, row: Row) -> str:
        return f"the {self.noun} “{self.row_name(row)}”"

    def overlap_key(self, row: Row) -> Hashable | None:
        """Two rows with the same key do the same job, so a file that adds one probably meant to replace the other."""
        return None

    def hidden_in_preview(self, row: Row) -> dict[str, Any]:
        """What a manifest can change about the row, although the export does not show it."""
        return {}

    def is_entry_unchanged(self, given: dict[str, Any], exported: dict[str, Any]) -> bool:
        return says_the_same(given, exported)

    def entries(self, plan: Plan[Owner]) -> list[EntrySpec]:
        parent = getattr(plan.spec, self.parent_key) if self.parent_key else plan.spec
        return getattr(parent, self.key, None) or []

    def _listed_in(self, entry: dict[str, Any]) -> list[dict[str, Any]]:
        parent = entry.get(self.parent_key) or {} if self.parent_key else entry
        return parent.get(self.key) or []

    def _in_place(self, values: dict[str, Any]) -> dict[str, Any]:
        return {self.parent_key: values} if self.parent_key and values else values

    def _identity(self, entry: dict[str, Any]) -> str:
        values = (entry[key] for key in self.identity_keys if entry.get(key))
        return " ".join(each if isinstance(each, str) else json.dumps(each, ensure_ascii=False) for each in values)

    def manifest_fields(self) -> dict[str, Any]:
        entries = Annotated[GenericAlias(list, self.entry_spec), BeforeValidator(self._check_limit)]  # type: ignore[valid-type]
        return {} if self.parent_key else {self.key: entries}

    def _check_limit(self, entries: object) -> object:
        """Runs before any entry is read, so that a list that is far too long is refused at once."""
        if self.limit is not None and isinstance(entries, list) and len(entries) > self.limit:
            owner = self.belongs_to.__name__.lower()
            raise ValueError(f"An {owner} has at most {self.limit:,} {self.noun}s, and this has {len(entries):,}.")
        return entries

    def check(self, entry: RawEntry) -> Iterator[Problem]:
        parent = entry.mapping(self.parent_key) if self.parent_key else entry
        if len(self.identity_keys) == 1:
            yield from parent.repeats(self.key, self.identity_keys[0])

    def save(self, plan: Plan[Owner]) -> None:
        entries = self.entries(plan)
        place: list[str] = [self.parent_key, self.key] if self.parent_key else [self.key]
        may_overlap = type(self).overlap_key is not ListPart.overlap_key and plan.options.refuses_overlaps
        before = self.rows(Stored.of(plan.owner), plan.owner) if entries and may_overlap and plan.existing else []
        for index, entry in enumerate(entries):
            with plan.problems_at(*place, index):
                self.save_entry(plan, entry)
        for text in self._overlaps(plan, before) if before and not plan.run.problems else ():
            if plan.options.dry_run:
                plan.warn(f"{text} To apply it, say whether to keep or remove the old one.")
            else:
                plan.run.problems.append(Problem((*plan.at, *place), text, OVERLAPS))

    def _overlaps(self, plan: Plan[Owner], before: list[Row]) -> Iterator[str]:
        known, listed = {self.row_name(row) for row in before}, self.listed(plan)
        left_out = {self.overlap_key(row): row for row in before if self.row_name(row) not in listed}
        for row in self.rows(Stored.of(plan.owner), plan.owner):
            if self.row_name(row) not in known and (other := left_out.get(self.overlap_key(row))):
                yield f"The file adds {self.describe(row)} and leaves out {self.describe(other)}, so both would apply."

    def export(self, stored: Stored, reader: Principal, owner: Owner) -> dict[str, Any]:
        entries = (self.export_entry(stored, reader, row) for row in self.rows(stored, owner))
        return self._in_place(filled(**{self.key: [each for each in entries if each is not None]}))

    def items(self, stored: Stored, owner: Owner) -> Iterable[Item]:
        rows = self.rows(stored, owner)
        return [Item(self.noun, self.row_name(row), partial(self.remove, owner=owner, row=row)) for row in rows]

    def listed(self, plan: Plan[Owner]) -> set[str]:
        return {self.entry_name(each) for each in self.entries(plan)}

    def delete(self, owner: Owner) -> None:
        self.owned_rows.of(owner).delete()

    def is_unchanged(self, plan: Plan[Owner], exported: dict[str, Any]) -> bool:
        by_identity = {self._identity(each): each for each in self._listed_in(exported)}
        pairs = ((each, by_identity.get(self._identity(each))) for each in self._listed_in(plan.given))
        return all(stored is not None and self.is_entry_unchanged(given, stored) for given, stored in pairs)

    def preview(self, stored: Stored, reader: Principal, owner: Owner) -> dict[str, Any]:
        named = {}
        for row in self.rows(stored, owner):
            if (entry := self.export_entry(stored, reader, row)) is not None:
                values = {key: value for key, value in entry.items() if key not in self.identity_keys}
                name = " ".join(filter(None, [self.noun, self.preview_preposition, self._identity(entry)]))
                named[name] = values | self.hidden_in_preview(row)
        return self._in_place(named)

    def move(self, entry: dict[str, Any], old_slug: str, new_slug: str) -> None:
        for each in self._listed_in(entry):
            super().move(each, old_slug, new_slug)
