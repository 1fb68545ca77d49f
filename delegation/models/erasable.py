"""Rows that one organization can erase for itself, while another keeps its own record of them."""

from copy import copy
from functools import cached_property
from typing import Any, Self

from django.db import models
from django.db.models import Q

from accounts.models import Organization
from marketplace.lib.fields import JSONText

ERASED = "[erased]"


def erased_by(organization_id: int) -> Q:
    return Q(was_erased=True, erasers=organization_id)


class Erasable(models.Model):
    """A row whose words can be erased. The columns themselves are blanked, so code that forgets `seen_by` shows too
    little, and never too much.
    """

    erasers = models.ManyToManyField(Organization, related_name="+")
    # It has erasers. All other rows are spared that look-up.
    was_erased = models.BooleanField(default=False)
    # What the blanked columns held, for as long as an organization that has not erased it can read it.
    kept = JSONText(null=True)

    class Meta:
        abstract = True

    def blanks(self) -> dict[str, Any]:
        """Each column that can hold words, with what is left of it after an erasure."""
        raise NotImplementedError

    def to_kept(self, value: Any) -> Any:
        """A column's value as JSON."""
        return value

    def from_kept(self, column: str, value: Any) -> Any:
        return value

    @cached_property
    def _eraser_ids(self) -> set[int]:
        return set(self.erasers.values_list("pk", flat=True))

    def is_erased_by(self, organization_id: int) -> bool:
        return self.was_erased and organization_id in self._eraser_ids

    def seen_by(self, organization_id: int) -> Self:
        """The row as that organization has it. It is only for reading."""
        if not self.was_erased:
            return self
        seen = copy(self)
        if not self.is_erased_by(organization_id):
            blanks = self.blanks()  # A column that has been written since keeps its newer value.
            for name, old in (self.kept or {}).items():
                if getattr(self, name) == blanks[name]:
                    vars(seen)[name] = self.from_kept(name, old)
        elif hasattr(seen, "reference"):
            seen.reference = None  # Its column stays, since the other side looks orders up by it.
        return seen


def without_rule_words(by: dict[str, Any] | None) -> dict[str, Any] | None:
    """Removes the wording of the rule that answered, since its bounds can quote the customer."""
    return by and {key: ERASED if key in ("words", "rule") and isinstance(to, str) else to for key, to in by.items()}
