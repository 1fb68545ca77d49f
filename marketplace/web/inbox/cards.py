"""All that `inbox/card.html` needs, for any number of questions in a fixed number of queries."""

from dataclasses import dataclass
from functools import cached_property

from django.db.models import QuerySet
from django.http import QueryDict

from accounts.principals import Principal
from delegation import access, habits
from delegation.engine.chain import holding
from delegation.models import Hop, Question
from delegation.shapes.calls import CallJSON, calls_json
from delegation.shapes.questions import QuestionJSON, loaded, shape
from drivethru.sdk.questions import Answers
from marketplace.web.inbox import conditions, words
from marketplace.web.inbox.forms import CardForm
from marketplace.web.templatetags.ui import sentence


@dataclass
class Card:
    reader: Principal
    row: Question
    question: QuestionJSON
    call: CallJSON | None
    reached_by: Hop | None
    keeper: habits.Keeper | None
    usual: Answers
    colleagues: list[str]
    posted: QueryDict | None = None

    @property
    def is_approval(self) -> bool:
        return self.question["kind"] == "approval"

    @property
    def may_answer(self) -> bool:
        return self.row.is_open and bool(self.reached_by or (self.reader.manages and self.question["path"]))

    @property
    def may_forward(self) -> bool:
        holder = holding(list(self.row.hops.all()))
        return bool(self.colleagues) and holder.kind != Hop.AGENT and holder.organization == self.reader.organization

    @property
    def trust(self) -> str:
        return "verified" if self.question["asked_by"].split("/")[0] == self.reader.organization.slug else "unverified"

    @cached_property
    def form(self) -> CardForm:
        return CardForm(self.row, self.colleagues, self.usual, self.posted)

    def suggestions(self) -> list[conditions.Row]:
        return [] if self.is_approval else conditions.suggestions(self.question["facts"])[:8]

    def usual_words(self) -> str:
        return self.row.spec.answers_in_words(self.usual)

    def default_words(self) -> str:
        return self.row.spec.answers_in_words(self.question["default"] or {})

    def answer_words(self) -> str:
        return "" if self.is_approval else self.row.spec.answers_in_words(self.question["answers"] or {})

    def title(self) -> str:
        first, *others = self.question["items"]
        if not others:
            return str(first["text"])
        return sentence((self.question["topic"] or "Several things to decide").replace("-", " "))

    def notes(self) -> list[str]:
        return words.notes(self.question)

    def why(self) -> str:
        return words.why(self.reader, self.question, self.reached_by)

    def path(self) -> list[dict[str, str | None]]:
        return [words.stop(self.reader, entry) for entry in self.question["path"]]

    def outcome(self) -> dict[str, str]:
        return words.outcome(self.reader, self.question)


def cards(reader: Principal, questions: QuerySet[Question] | list[Question]) -> list[Card]:
    """The questions must be ones that `delegation.access` gave this reader."""
    rows = loaded(questions)
    shown = {row.pk: shape(reader, row) for row in rows}
    seen = access.calls(reader).filter(pk__in=[each["call_id"] for each in shown.values()])
    calls = {call["id"]: call for call in calls_json(reader, seen.select_related("caller_user"))}
    waiting = [row for row in rows if row.is_open]
    reached = {hop.question_id: hop for hop in access.hops_reaching(reader).filter(question__in=waiting).order_by("id")}
    keepers = habits.keepers(reader, waiting)
    usual = habits.usual_answers(reader, waiting, keepers)
    others = reader.organization.memberships.exclude(user=reader.user).order_by("user__email")
    colleagues = list(others.values_list("user__email", flat=True)) if waiting else []
    return [
        Card(
            reader,
            row,
            question=shown[row.pk],
            call=calls.get(shown[row.pk]["call_id"]),
            reached_by=reached.get(row.pk),
            keeper=keepers.get(row.pk),
            usual=usual.get(row.pk, {}),
            colleagues=colleagues,
        )
        for row in rows
    ]


def card(reader: Principal, question_id: str) -> Card:
    return cards(reader, [access.question(reader, question_id)])[0]
