"""Reads and writes the rows of one chain of calls, inside the transaction that holds its lock."""

from collections.abc import Iterable
from typing import Any
from uuid import UUID

from django.utils import timezone

from delegation.models import Call, Hop, Order, OrderUpdate, Question
from delegation.models.questions import holding
from delegation.money import charges
from marketplace.lib.database.fast_queries import insert, one, update

_VISIBLE = {"status", "waiting_on", "target_org_id"}
_IN_LEDGER = {"currency", "quoted", "charged", "is_reserved", "claim_status", "invoice"}
_VISIBLE_IN_ORDER = _IN_LEDGER - {"is_reserved"} | {"claim_amount", "claim_cancels", "is_canceled", "settlement"}


class Chain:
    """One chain's rows, inside one transaction that holds its lock. Each row exists once in memory."""

    def __init__(self, root: Call) -> None:
        self.root_id = root.pk
        self._calls = {root.pk: root}
        self._questions: dict[UUID, Question] = {}
        self._hops: dict[UUID, list[Hop]] = {}
        self.changed_calls: dict[UUID, Call] = {}
        self.added: set[UUID] = set()
        self.updates: list[OrderUpdate] = []
        self.ready: dict[UUID, Call] = {}
        self.changed_questions: dict[UUID, int] = {}
        """For each, how many hops it had before."""

    def call(self, call_id: UUID) -> Call:
        if call_id not in self._calls:
            self._calls[call_id] = one(Call, pk=call_id)
        return self._calls[call_id]

    def calls(self, rows: Iterable[Call]) -> list[Call]:
        return [self._calls.setdefault(row.pk, row) for row in rows]

    def parent(self, call: Call) -> Call | None:
        return self.call(call.parent_id) if call.parent_id else None

    def main_turn(self, call: Call) -> Call:
        """The call itself or, for a subagent's, the one that ran it."""
        return self.call(call.parent_id) if call.parent_id and call.is_subagent else call

    def ancestors(self, call: Call) -> list[Call]:
        if missing := [each for each in call.ancestor_ids if each not in self._calls]:
            self.calls(Call.objects.filter(pk__in=missing))
        return [self._calls[each] for each in call.ancestor_ids]

    def add(self, call: Call) -> None:
        """Takes a new call. It is inserted as late as possible, so that accepting and claiming are one write."""
        self._calls[call.pk] = self.changed_calls[call.pk] = call
        self.added.add(call.pk)

    def insert_new(self) -> None:
        for call in self.changed_calls.values():
            if call._state.adding:
                insert(call)

    def set(self, call: Call, **values: Any) -> None:
        changed = {name: value for name, value in values.items() if getattr(call, name) != value}
        call.__dict__.update(changed)
        if changed and not call._state.adding:
            update(Call, call.pk, **changed)
        if _VISIBLE & changed.keys():
            self.changed_calls[call.pk] = call

    def order(self, call: Call) -> Order:
        """The call's order, which is made if it has none yet."""
        if not call.is_order:
            call.stored_order = Order.objects.create(call_id=call.pk)  # The foreign key is checked at the commit.
            self.set(call, is_order=True)
        return call.stored_order

    def set_order(self, call: Call, **values: Any) -> None:
        """Changes the order and its ledger line together, so that budgets and statements always
        agree with the orders.
        """
        order = self.order(call)
        if changed := {name: value for name, value in values.items() if getattr(order, name) != value}:
            order.__dict__.update(changed)
            Order.objects.filter(pk=call.pk).update(**changed)
        if _IN_LEDGER & changed.keys():
            charges.update_line(call, order)
        if _VISIBLE_IN_ORDER & changed.keys():
            self.changed_calls[call.pk] = call

    def question(self, question_id: UUID) -> Question:
        if question_id not in self._questions:
            self._questions[question_id] = one(Question, pk=question_id)
        return self._questions[question_id]

    def questions(self, rows: Iterable[Question]) -> list[Question]:
        return [self._questions.setdefault(row.pk, row) for row in rows]

    def add_question(self, question: Question) -> None:
        self.insert_new()
        question.due_at = question.expires_at
        insert(question)
        self._questions[question.pk], self._hops[question.pk] = question, []
        self.changed_questions[question.pk] = 0

    def set_question(self, question: Question, **values: Any) -> None:
        question.__dict__.update(values)
        times = (question.hold_until, question.remind_at, question.email_at, question.expires_at)
        question.due_at = min(each for each in times if each) if question.is_open else None
        update(Question, question.pk, due_at=question.due_at, **values)

    def close_question(self, question: Question, status: str, **values: Any) -> None:
        """Closes the question and its hops. `transitions.close_question` also lets the calls that waited go on."""
        self.moved(question)
        for hop in self.hops(question):
            hop.open, hop.outcome = False, hop.outcome or status
        Hop.objects.filter(question=question, outcome="").update(outcome=status)
        Hop.objects.filter(question=question).update(open=False)
        self.set_question(question, status=status, closed_at=timezone.now(), held_by_id=None, hold_until=None, **values)

    def hops(self, question: Question) -> list[Hop]:
        if question.pk not in self._hops:
            self._hops[question.pk] = list(Hop.objects.filter(question=question))
        return self._hops[question.pk]

    def holder(self, question: Question) -> Hop:
        return holding(self.hops(question))

    def moved(self, question: Question) -> None:
        self.changed_questions.setdefault(question.pk, len(self.hops(question)))

    def add_hop(self, question: Question, **values: Any) -> Hop:
        self.moved(question)
        hops = self.hops(question)
        hops.append(Hop.objects.create(question=question, number=len(hops), **values))
        return hops[-1]
