"""Answering several questions at once, and deciding several approvals."""

from collections import defaultdict
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import redirect, render
from django.template.defaultfilters import pluralize

from accounts.principals import Principal
from delegation import access
from delegation.engine import answering
from delegation.engine.requests import MAX_NOTE_LENGTH, AnswerRequest
from delegation.models import Budget
from delegation.money.periods import Period
from drivethru.protocol import money
from drivethru.protocol.questions import Item
from marketplace.lib.errors import Refusal
from marketplace.lib.text import jsonio
from marketplace.web import idempotency, session
from marketplace.web.forms import Form
from marketplace.web.inbox import cards, items
from marketplace.web.inbox.cards import Card

_AT_ONCE = 100
_DONE = {"answer": "Answered", "decline": "Declined", "approve": "Approved", "reject": "Rejected"}


def _likeness(card: Card) -> str:
    """Questions are alike if they have the same asker, topic and options. With no topic, also the same words."""
    question = card.question
    if card.row.is_claim:
        return question["id"]  # A claim is always decided on its own card.
    if card.is_approval:
        side = "" if card.row.call.verified else f"-{card.row.gate}"  # Sales and purchases make no total together.
        return f"approvals{side}" + "-test" * question["test"]
    asked = [
        {key: value for key, value in item.items() if key != "text" or not question["topic"]}
        for item in question["items"]
    ]
    alike = [question[key] for key in ("asked_by", "topic", "test", "default")]
    return jsonio.digest([*alike, asked, question.get("link") and question["id"]])[:16]


class Group(Form):
    """Questions that are answered together. Only those that were drawn and left ticked are decided."""

    note = forms.CharField(label="Note", required=False, max_length=MAX_NOTE_LENGTH, widget=forms.Textarea({"rows": 2}))
    warned = forms.CharField(required=False, widget=forms.HiddenInput)

    def __init__(self, name: str, members: list[Card], data: QueryDict | None) -> None:
        super().__init__(data, auto_id=f"g{name}-%s")
        self.name, self.cards, self.first = name, members, members[0]
        self.do = data.get("do", "") if data else ""
        self.ticked = (
            set(data.getlist("question"))
            if data
            else {each.question["id"] for each in members if not each.row.objections}
        )
        self.parts = (
            [] if self.first.is_approval else items.add_to(self, self.first.row.spec, default=self.first.row.default)
        )

    @property
    def version(self) -> str:
        """It changes with the questions in the group, so that no draft answers any but those that it was made for."""
        return jsonio.digest([each.question["id"] for each in self.cards])

    @property
    def is_outside(self) -> bool:
        return not self.first.row.call.verified

    def headed_parts(self) -> Iterator[tuple[items.Part, Item]]:
        """Each part with its item. Where the questions word an item differently, its heading takes nobody's words."""
        for index, part in enumerate(self.parts):
            is_same = len({each.question["items"][index]["text"] for each in self.cards}) == 1
            text = part.item.text if is_same else f"To part {index + 1} of each"
            yield part, part.item.model_copy(update={"text": text})

    def chosen(self) -> list[Card]:
        return [each for each in self.cards if each.question["id"] in self.ticked]

    def totals(self) -> list[str]:
        sums: dict[str, Decimal] = defaultdict(Decimal)
        for price in filter(None, (each.row.price for each in self.chosen())):
            sums[price["currency"]] += Decimal(price["amount"])
        return [money.in_words(amount, currency) for currency, amount in sorted(sums.items())]

    def overruns(self) -> list[str]:
        """The budgets that these approvals would pass together, although each one alone fits."""
        after: dict[tuple[Budget, Period], Decimal] = {}
        for card in self.chosen():
            for each in card.budgets:
                before = after.get((each.budget, each.period), each.spent - Decimal(each.budget.amount))
                after[each.budget, each.period] = before + card.cost
        return [
            f"That would take the budget {budget.name} {money.in_words(over, budget.currency)} over."
            for (budget, _), over in after.items()
            if over > 0
        ]

    def unpriced(self) -> int:
        return sum(not each.row.price for each in self.chosen())

    def clean(self) -> dict[str, Any]:
        if self.do == "count":
            return self.cleaned_data
        if self.do not in (("approve", "reject") if self.first.is_approval else ("answer", "decline")):
            self.add_error(None, "Use one of the buttons.")
        if not self.ticked:
            self.add_error(None, "Tick at least one.")
        if self.do == "approve" and (over := " ".join(self.overruns())) and self.cleaned_data["warned"] != over:
            self.redraw_with(warned=over)
            self.add_error(None, f"{over} Nothing was approved. Untick some, or approve again to go over.")
        self.answers = items.answers(self, self.parts) if self.do == "answer" else {"decision": {"selected": [self.do]}}
        return self.cleaned_data


def _decide(request: HttpRequest, actor: Principal, group: Group) -> None:
    given = {"decline": True} if group.do == "decline" else {"answers": group.answers}
    answer = AnswerRequest.model_validate(given | {"note": group.cleaned_data["note"]})
    done, signed, reasons, may_go_over = 0, 0, [], group.do == "approve" and bool(group.overruns())
    for card in group.chosen():
        try:
            if answering.answer(actor, card.row.pk, answer).is_open:
                signed += 1
                continue
            done += 1
            # The order that takes a budget over is asked about again, and the second press has answered that.
            for again in access.inbox(actor).filter(call=card.row.call_id, is_claim=False) if may_go_over else ():
                same = (again.price, again.reworded_digest) == (card.row.price, card.row.reworded_digest)
                if again.is_over_budget and same:
                    answering.answer(actor, again.pk, answer)
        except Refusal as refusal:
            reasons.append(refusal.detail)
    if done:
        messages.success(
            request, f"{_DONE[group.do]} {done} {'call' if group.first.is_approval else 'question'}{pluralize(done)}."
        )
    if signed:
        waits = pluralize(signed, "It waits,They wait")
        messages.success(request, f"Signed for {signed} call{pluralize(signed)}. {waits} for a further signature.")
    if left := len(group.ticked) - done - signed:
        why = " ".join(dict.fromkeys(reasons)) or "They had closed in the meantime."
        messages.warning(request, f"Nothing was sent for {left} of those that you ticked. {why}")


@session.member
def index(request: HttpRequest, actor: Principal) -> HttpResponse:
    alike: dict[str, list[Card]] = defaultdict(list)
    for card in cards.cards(actor, access.inbox(actor)[:_AT_ONCE]):
        alike[_likeness(card)].append(card)
    named = request.POST.get("group")
    if request.method == "POST" and named not in alike:
        messages.warning(request, "Those had all closed in the meantime, so nothing was sent.")
        return session.go(request, request.path)
    groups = [
        Group(name, each, request.POST if name == named else None)
        for name, each in alike.items()
        if each[1:] or name == named
    ]
    posted = next((each for each in groups if each.is_bound), None)
    if posted and posted.is_valid() and posted.do != "count":
        _decide(request, actor, posted)
        return redirect(request.path)
    context = {"groups": groups, "tab": "together", "alone": sum(len(each) == 1 for each in alike.values())}
    context |= {"waiting": access.inbox(actor).count(), "at_once": _AT_ONCE}
    return idempotency.unfinished(
        render(request, "inbox/together.html", context, status=posted.status if posted else 200)
    )
