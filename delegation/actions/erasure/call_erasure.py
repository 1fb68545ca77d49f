"""Blanking calls, with all that hangs on them, for one of the organizations that can read them."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from uuid import UUID

from django.db import transaction
from django.db.models import Q, QuerySet

from accounts.models import Organization
from delegation.actions.erasure.customer_data import questions_in
from delegation.engine import housekeeping
from delegation.models import (
    OPEN,
    Call,
    Charge,
    Entry,
    Erasable,
    Firing,
    Hop,
    IndexedWords,
    Order,
    OrderUpdate,
    PushConfig,
    ToolUse,
)
from marketplace.lib.concurrency import fair_scheduler

UNFINISHED = OPEN | Q(due_at__isnull=False)
"""A call that is open, or has yet to tell its upstream to stop. Its words are still needed."""
_BATCH = 20


@dataclass
class CallEraser:
    """Blanks calls for one organization. A deleted organization blanks only what no other organization can read."""

    organization: Organization

    @cached_property
    def _without_readers(self) -> set[int]:
        """The organizations that have nobody to read anything: those that are deleted, and outside suppliers."""
        return set(
            Organization.objects.filter(Q(deleted=True) | Q(supplies__isnull=False)).values_list("pk", flat=True)
        )

    def _row(self, row: Erasable, readers: Iterable[int | None]) -> bool:
        """Blanks one row. Returns whether no organization can read its contents any more."""
        mine = self.organization.pk
        other_readers = [
            each
            for each in readers
            if each and each != mine and each not in self._without_readers and not row.is_erased_by(each)
        ]
        if other_readers and self.organization.deleted:
            return False
        values: dict[str, Any] = {name: blank for name, blank in row.blanks().items() if getattr(row, name) != blank}
        kept = (row.kept or {}) | {name: row.to_kept(getattr(row, name)) for name in values}
        if not other_readers and getattr(row, "reference", None):
            values |= {"reference": None, "reference_key": None} if isinstance(row, Call) else {"reference": ""}
        with transaction.atomic(savepoint=False):
            housekeeping.write_erasure(row, values | {"was_erased": True, "kept": kept if other_readers else None})
            row.erasers.add(mine)
        return not other_readers

    def calls(self, calls: QuerySet[Call]) -> set[UUID]:
        """Blanks calls that have ended. Returns their ids, and the ids of their questions."""
        ids, touched = list(calls.values_list("pk", flat=True)), set()
        for start in range(0, len(ids), _BATCH):
            touched |= self._some_calls(ids[start : start + _BATCH])
            fair_scheduler.rest()
        return touched

    @transaction.atomic
    def _some_calls(self, ids: list[UUID]) -> set[UUID]:
        mine = self.organization.pk
        calls = list(Call.objects.filter(pk__in=ids).select_for_update(no_key=True).order_by("id"))
        sides = {call.pk: (call.caller_org_id, call.target_org_id) for call in calls}
        unread = [call.pk for call in calls if self._row(call, sides[call.pk])]
        private = [call.pk for call in calls if call.target_org_id == mine or call.pk in unread]
        ToolUse.objects.filter(entry__call__in=private).delete()
        Entry.objects.filter(call__in=private, posted=False).delete()
        Entry.objects.filter(call__in=private).update(raw=None)
        PushConfig.objects.filter(call__in=unread).delete()
        Firing.objects.filter(subject__in=ids, agent__organization=mine).update(reason="")
        for order in Order.objects.filter(call__in=ids):
            self._row(order, sides[order.pk])
        for update in OrderUpdate.objects.filter(call__in=ids):
            self._row(update, sides[update.call_id])
        for post in Entry.objects.filter(call__in=ids, posted=True):
            self._row(post, sides[post.call_id])
        self.charges(Charge.objects.filter(pk__in=ids))
        questions = list(questions_in(calls, mine).prefetch_related("hops"))
        for question in questions:
            self._row(question, {question.organization_id, *(hop.organization_id for hop in question.hops.all())})
        Hop.objects.filter(question__in=questions, organization=mine).update(note="")
        readers = [mine, *self._without_readers & {side for pair in sides.values() for side in pair}]
        housekeeping.forget_words(IndexedWords.objects.filter(call__in=ids, organization_id__in=readers))
        if not self.organization.deleted:
            housekeeping.set_indexed(ids, False)  # So that it is still found by who called whom.
        return {*ids, *(each.pk for each in questions)}

    def charges(self, lines: QuerySet[Charge]) -> None:
        for line in lines.exclude(reference=""):
            self._row(line, (line.buyer_id, line.seller_id))
