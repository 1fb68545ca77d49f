"""The base class of every part. Most parts are lists of named entries, and start from `lists.ListPart` instead."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Generic

from django.db.models import QuerySet

from accounts import names
from accounts.models import Organization
from accounts.parts.capability_references import FollowRename
from accounts.parts.permissions import Permission
from accounts.parts.plans import Owner, Plan
from accounts.parts.problems import Problem
from accounts.parts.raw_entries import RawEntry
from accounts.parts.stored import Stored
from accounts.principals import Principal
from marketplace.lib.text import jsonio


@dataclass(frozen=True)
class Item:
    """One thing that an owner has of a part, and that a manifest can leave out."""

    noun: str
    name: str
    remove: Callable[[Principal], object]


@dataclass(frozen=True)
class CustomerData:
    """The rows of a part that can hold a customer's words."""

    section: str
    """Their key in the customer's export."""
    rows: Callable[[Organization, Organization], QuerySet[Any]]
    """It is given the organization that holds them, and the customer."""
    export: Callable[[Any], Any]
    erase: Callable[[Principal, QuerySet[Any]], object]


class HiddenValue(str):
    """In a preview, the digest of a value that is secret or too long to show."""

    @classmethod
    def of(cls, value: Any) -> "HiddenValue":
        return cls(jsonio.digest(value))


class Part(ABC, Generic[Owner]):
    """One piece of the set-up of an agent or an organization, which is its owner.

    The attributes and the abstract methods are all required, so that a new part cannot be left out of a rename,
    a deletion, an erasure or the check of what a change loosens.
    """

    required_attributes: ClassVar[tuple[str, ...]] = (
        "key",
        "belongs_to",
        "address_keys",
        "capability_references",
        "customer_data",
    )

    key: str
    belongs_to: type[Owner]
    address_keys: tuple[str, ...]
    """Its manifest keys whose values can be addresses in the owner's own organization."""
    capability_references: tuple[FollowRename, ...]
    customer_data: CustomerData | None
    affects_other_parts = True
    """Saving it can change what the entries of later parts mean, and what any part warns about."""

    @abstractmethod
    def manifest_fields(self) -> dict[str, Any]:
        """Its keys in the owner's entry, each with the type of its value."""

    @abstractmethod
    def save(self, plan: Plan[Owner]) -> None:
        """Adds and updates what the entry gives, through the same actions as the site."""

    @abstractmethod
    def export(self, stored: Stored, reader: Principal, owner: Owner) -> dict[str, Any]:
        """Its keys as this reader may see them, without secrets. Applying them again must change nothing."""

    @abstractmethod
    def items(self, stored: Stored, owner: Owner) -> Iterable[Item]:
        """What the owner has of this part. `--prune` removes those that are not in `listed`."""

    @abstractmethod
    def listed(self, plan: Plan[Owner]) -> set[str]:
        """The names of the items that the entry has."""

    @abstractmethod
    def delete(self, owner: Owner) -> None:
        """The owner is being deleted, so everything of this part goes, and whoever relied on it is told."""

    @abstractmethod
    def permissions(self, stored: Stored, owner: Owner) -> Iterable[Permission]:
        """Who may do or see what because of this part, and within which bounds."""

    def check(self, entry: RawEntry) -> Iterable[Problem]:
        """Finds the mistakes that its types cannot, without reading the database."""
        return ()

    def file_warnings(self, address: str, spec: Any, agents_in_file: Mapping[str, Any]) -> Iterable[str]:
        """What `validate` can warn about from the file alone."""
        return ()

    def read_files(self, plan: Plan[Owner]) -> None:
        """Reads the files that the entry names. `validate` does this too."""
        return

    def prepare(self, plans: list[Plan[Owner]]) -> None:
        """Does any slow work, such as asking the network, before the transaction is opened."""
        return

    def is_unchanged(self, plan: Plan[Owner], exported: dict[str, Any]) -> bool:
        """Whether saving would change nothing, and so needs no write lock. When in doubt, it must say no."""
        return says_the_same({key: plan.given.get(key) for key in self.manifest_fields()}, exported)

    def is_pruned(self, plan: Plan[Owner]) -> bool:
        """Whether what this entry leaves out may be removed."""
        return True

    def preview(self, stored: Stored, reader: Principal, owner: Owner) -> dict[str, Any]:
        """Everything that a manifest can change here, by name. A dry run compares this before and after."""
        return self.export(stored, reader, owner)

    def warnings(self, owner: Owner) -> Iterable[str]:
        """What whoever applied a manifest should know about this part as it now stands."""
        return ()

    def describe_contents(self, stored: Stored, owner: Owner) -> list[str]:
        """What deleting the owner would delete, such as "2 schedules"."""
        return count_items(self.items(stored, owner))

    def move(self, entry: dict[str, Any], old_slug: str, new_slug: str) -> None:
        """Rewrites the owner's entry for an organization that has another slug."""

        def moved(value: Any) -> Any:
            if isinstance(value, list):
                return [moved(each) for each in value]
            is_own = isinstance(value, str) and names.managing_slug(value) == old_slug
            return new_slug + value.removeprefix(old_slug) if is_own else value

        entry.update({key: moved(entry[key]) for key in self.address_keys if key in entry})


class PartOutsideManifest(Part[Owner]):
    """A part that a manifest never states, so it is never applied, exported or pruned."""

    def manifest_fields(self) -> dict[str, Any]:
        return {}

    def save(self, plan: Plan[Owner]) -> None:
        return

    def export(self, stored: Stored, reader: Principal, owner: Owner) -> dict[str, Any]:
        return {}

    def items(self, stored: Stored, owner: Owner) -> list[Item]:
        return []

    def listed(self, plan: Plan[Owner]) -> set[str]:
        return set()


def counted(count: int, noun: str) -> str:
    plural = f"{noun.removesuffix('y')}ies" if noun.endswith("y") else f"{noun}s"
    return f"{count:,} {noun if count == 1 else plural}"


def count_items(items: Iterable[Item]) -> list[str]:
    return [counted(count, noun) for noun, count in Counter(each.noun for each in items).items()]


def filled(**values: Any) -> dict[str, Any]:
    """Leaves out the keys whose values are empty, as an export does."""
    return {key: value for key, value in values.items() if value not in (None, "", [], {})}


def whole_if_possible(number: float) -> int | float:
    return int(number) if number % 1 == 0 else number


def says_the_same(given: dict[str, Any], exported: dict[str, Any]) -> bool:
    """Whether every key that is given has its exported value already. A list of names is compared as a set."""
    return all(_is_same(value, exported.get(key)) for key, value in given.items() if value is not None)


def _is_same(given: Any, exported: Any) -> bool:
    if isinstance(given, list) and isinstance(exported, list) and all(isinstance(each, str) for each in given):
        return sorted(given) == sorted(exported, key=str)
    return jsonio.is_same(given, exported)
