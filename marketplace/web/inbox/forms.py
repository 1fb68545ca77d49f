"""The one form of a question card. The button that was pressed decides which of its fields count."""

from datetime import date
from decimal import Decimal
from typing import Any

from django import forms
from django.http import QueryDict
from django.utils import timezone

from delegation.engine.requests import MAX_NOTE_LENGTH, AnswerRequest, ForwardRequest, Remember
from delegation.models import Question
from delegation.money import approval_ledger
from delegation.rules.rule_actions import Limit
from drivethru.protocol.questions import Answers, takes_text
from marketplace.lib.errors import Refusal
from marketplace.web.forms import Form, fingerprint
from marketplace.web.inbox import conditions, items
from marketplace.web.typed_fields import DayField, NumberField

_NOTE_HELP = {
    "question": "The asker gets it with your answer.",
    "approval": "If you reject the call, the caller sees this.",
    "claim": "The other side sees this, whatever you decide.",
}
_RULE_CHANGED = (
    "The rule behind this card was changed or deleted after the card was drawn, so nothing was saved or answered. "
    "Read the card again."
)


def _note_field(label: str) -> forms.CharField:
    return forms.CharField(label=label, required=False, max_length=MAX_NOTE_LENGTH, widget=forms.Textarea({"rows": 2}))


class LastDayField(DayField):
    def __init__(self) -> None:
        super().__init__(label="Last day", help_text="Leave it empty for no end.", required=False)

    def validate(self, value: date | None) -> None:
        if value and value < timezone.localdate():
            raise forms.ValidationError("Give today's date or a later one, or leave it empty.")


class CardForm(Form):
    note = _note_field("Note")
    remember = forms.BooleanField(label="Always answer this way", required=False)
    cover = forms.BooleanField(required=False)
    accept_change = forms.BooleanField(required=False)
    when = conditions.ConditionsField(label="Only when")
    until = LastDayField()
    any_wording = forms.BooleanField(
        label="Also when it is worded differently",
        help_text="The rule then answers whatever is asked under this topic, with these options.",
        required=False,
    )
    forward_note = _note_field("Note for them")
    limited_rule = forms.CharField(widget=forms.HiddenInput, required=False)
    """A fingerprint of the rule whose limit the card offered to raise. It is empty if the card offered none."""

    def __init__(
        self, question: Question, colleagues: list[str], away: set[str], usual: Answers, data: QueryDict | None
    ) -> None:
        spec, self.is_approval = question.spec, bool(question.gate)
        self.do = data.get("do", "") if data else ""
        approved = conditions.rows(conditions.exactly(spec.facts)) if question.gate else []
        if question.price:
            approved.append(conditions.on_price(Decimal(question.price["amount"])))
        super().__init__(data, auto_id=f"q{question.pk}-%s", initial={"when": approved})
        has_price = bool(question.price) or any(each.price for item in spec.items for each in item.options)
        self.fields["when"].offer(spec.facts, has_price=has_price)  # type: ignore[attr-defined]
        self.fields["to"] = forms.ChoiceField(
            label="Colleague",
            required=False,
            choices=[
                ("", "Choose…"),
                *(
                    (each, each + (" (away, so their deputy gets it too)" if each in away else ""))
                    for each in colleagues
                ),
            ],
        )
        self.fields["note"].help_text = _NOTE_HELP[question.kind]
        self.over_limit = question.over_limit if question.is_open else None
        rule = self.over_limit
        self.fields["limited_rule"].initial = fingerprint([rule.pk, str(rule)]) if rule else ""
        self.allowances = approval_ledger.allowances(self.over_limit) if self.over_limit else []
        per = self.over_limit.limit["per"] if self.over_limit else ""
        for index, each in enumerate(self.allowances):
            needed = max(
                each.spent + (each.cost(approval_ledger.with_price(spec.facts, question.price)) or 0),
                Decimal(str(each.most)),
            )
            self.fields[f"limit{index}"] = NumberField(
                label=f"Most {each.words_for_most(rule.currency if rule else '')} a {per}",
                help_text=f"It is {each.most} now, and {each.spent} is spent.",
                initial=needed,
                least=0,
                whole=not each.path,
            )
        self.parts = [] if question.gate else items.add_to(self, spec, usual=usual, default=question.default)

    def clean(self) -> dict[str, Any]:
        given = self.cleaned_data
        self.saves_rule = self.do != "forward" and given["remember"]
        for name in () if self.saves_rule else ("when", "until", *(each.name for each in self.limits())):
            self.errors.pop(name, None)
        if self.saves_rule and given["limited_rule"] != self.fields["limited_rule"].initial:
            self._refuse_changed_rule()
        if self.do == "forward" and given.get("to") == "":
            self.add_error("to", "Choose a colleague.")
        if self.do not in (("approve", "reject") if self.is_approval else ("answer", "decline")) + ("forward",):
            self.add_error(None, "Use one of the card's buttons.")
        decision: Answers = {"decision": {"selected": [self.do]}}
        self.answers = items.answers(self, self.parts) if self.do == "answer" else decision
        return given

    def _refuse_changed_rule(self) -> None:
        """The card is drawn again for the rule as it is now, with nothing ticked."""
        fresh = {each.name: each.initial for each in (self["limited_rule"], *self.limits())}
        for name in fresh:
            self.errors.pop(name, None)
        self.redraw_with(**fresh, remember="")
        self.add_error(None, _RULE_CHANGED)

    def rule(self) -> Remember:
        given = self.cleaned_data
        if self.over_limit is None:
            return Remember(when=given["when"], until=given["until"], any_wording=given["any_wording"])
        sizes = {each.path: given[field.name] for each, field in zip(self.allowances, self.limits(), strict=True)}
        return Remember(
            raise_limit=Limit(per=self.over_limit.limit["per"], calls=sizes.pop("", None), sum=sizes or None)
        )

    def limits(self) -> list[forms.BoundField]:
        return [self[f"limit{index}"] for index in range(len(self.allowances))]

    def answer_request(self) -> AnswerRequest:
        note, remember = self.cleaned_data["note"], self.rule() if self.saves_rule else None
        if self.do == "decline":
            return AnswerRequest(decline=True, note=note, remember=remember)
        return AnswerRequest(answers=self.answers, note=note, remember=remember)

    def forward_request(self) -> ForwardRequest:
        return ForwardRequest(to=self.cleaned_data["to"], note=self.cleaned_data["forward_note"])

    def refuse(self, refusal: Refusal) -> None:
        """A refused answer names its item by id, which the reader has never seen."""
        part = next((each for each in self.parts if f"'{each.item.id}'" in refusal.detail), None)
        if part and refusal.field == "answers":
            field = part.other if takes_text(part.item) else part.choice
            self.add_error(field.name, refusal.detail.replace(f" to '{part.item.id}'", "", 1))
        else:
            is_beside_field = refusal.field in self.fields and (refusal.field != "to" or self.do == "forward")
            self.add_error(refusal.field if is_beside_field else None, refusal.detail)
