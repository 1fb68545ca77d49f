"""Writing a standing answer or a standing approval by hand."""

from typing import Any

from django import forms
from django.http import QueryDict

from accounts import access
from accounts.principals import Principal
from delegation.models import Question, StandingAnswer, StandingApproval
from delegation.rules import matching, rule_actions
from drivethru.models import Capability
from drivethru.protocol.questions import Answers
from marketplace.web.forms import EditForm
from marketplace.web.inbox import conditions, items
from marketplace.web.inbox.forms import LastDayField
from marketplace.web.typed_fields import NumberField

_PATHS = "Reach inside with dots, and every element of a list with a star, as in lines.*.quantity."
_OURS = "$price is what the order would then cost, and $number1 is the first {number} in the wording."
_PARTY = "An agent, such as northwind/orders, or a whole organization, such as northwind."


class AnswersField(forms.Field):
    """Answers by id, for a question that has not been asked yet."""

    widget = conditions.Rows
    tests = {"selected": "option", "other": "text"}

    @staticmethod
    def rows(answers: Answers) -> list[conditions.Row]:
        return [
            {"path": item, "test": test, "value": value}
            for item, answer in answers.items()
            for test, values in (("selected", answer.get("selected", [])), ("other", [answer.get("other", "")]))
            for value in filter(None, values)
        ]

    def clean(self, value: list[conditions.Row]) -> Answers:
        answers: Answers = {}
        for row in value:
            item, given = row["path"].strip(), row["value"].strip()
            if not (item and given):
                raise forms.ValidationError("Give each row an item and a value, or remove it.")
            if row["test"] == "other":
                answers.setdefault(item, {})["other"] = given
            else:
                answers.setdefault(item, {}).setdefault("selected", []).append(given)
        return answers


class AnswerRuleForm(EditForm):
    """With an `example` question it offers that question's own options. Without one it asks for their ids."""

    asked_by = forms.CharField(label="Who asks", help_text=_PARTY)
    topic = forms.CharField(help_text="As the asker names it, such as stock-shortage.", required=False)
    wording = forms.CharField(
        label="Wording",
        help_text="If given, the question must be in just these words. {number} stands for any number, "
        "and {name} for the fact of that name. Put each item on its own line.",
        required=False,
        strip=False,
        widget=forms.Textarea({"rows": 2}),
    )
    when = conditions.ConditionsField(
        label="Only when", help_text=f"Conditions on the question's facts. {_PATHS} {_OURS}"
    )
    until = LastDayField()

    def __init__(self, data: QueryDict | None, rule: StandingAnswer, example: Question | None) -> None:
        self.rule, self.spec = rule, example.spec if example else None
        self.saved_from: list[Question] = [example] if example and rule.pk is None else []
        initial = {name: getattr(rule, name) for name in ("asked_by", "topic", "wording", "until")}
        initial |= {"when": conditions.rows(rule.when), "answers": AnswersField.rows(rule.answers or {}) or [{}]}
        super().__init__(data, initial=initial, state=[initial, self.spec and self.spec.items])
        self.parts = items.add_to(self, self.spec, initial=rule.answers) if self.spec else []
        self.suggestions = conditions.suggestions(self.spec.facts) if self.spec else []
        if self.spec:
            stored = dict.fromkeys(path for path in rule.when if not path.startswith("$"))
            has_price = any(each.price for item in self.spec.items for each in item.options)
            self.fields["when"].offer(stored | self.spec.facts, has_price=has_price)  # type: ignore[attr-defined]
        else:
            help_text = "For each item of the question: its id, then an option's id or some text."
            self.fields["answers"] = AnswersField(label="Answer", help_text=help_text)

    def clean(self) -> dict[str, Any]:
        given = super().clean()
        if self.spec:
            given["answers"] = items.answers(self, self.parts)
        wording = given.get("wording", "").replace("\r\n", "\n")
        given["wording"] = self.rule.wording if wording.strip() == self.rule.wording.strip() else wording.strip()
        return given

    def save(self, actor: Principal) -> StandingAnswer:
        given, rule = self.cleaned_data, self.rule
        values = {name: given[name] for name in ("asked_by", "topic", "wording", "when", "answers", "until")}
        if self.spec and (rule.labels or rule.pk is None):
            values["labels"] = matching.labels(self.spec, given["answers"])
        values["asleep"] = rule.asleep and rule.asked_by == access.normal(given["asked_by"])
        return rule_actions.save_answer(
            actor, rule.agent, rule=rule if rule.pk else None, saved_from=self.saved_from, **values
        )


class ApprovalRuleForm(EditForm):
    target = forms.CharField(label="Whom it calls", help_text=_PARTY)
    capability = forms.CharField(help_text="Its name, such as place_order.")
    caller = forms.CharField(label="Who calls", help_text=_PARTY)
    when = conditions.ConditionsField(
        label="Only when",
        help_text=f"Conditions on the arguments. {_PATHS} "
        "With a condition or a total, a call that carries a message or files still comes to a person.",
    )
    per = forms.ChoiceField(
        label="Count limits per",
        help_text="Days and months begin at midnight UTC. Past a limit, a person decides.",
        choices=[("day", "Day"), ("month", "Month")],
    )
    calls = NumberField(
        label="Most calls", help_text="Leave it empty for no limit.", whole=True, least=0, required=False
    )
    sums = conditions.ConditionsField(label="Most in total", tests={"max": "totals at most"})
    until = LastDayField()

    def __init__(self, data: QueryDict | None, rule: StandingApproval, *, outgoing: bool) -> None:
        self.rule, self.outgoing, limit = rule, outgoing, rule.limit or {}
        initial = {name: getattr(rule, name) for name in ("target", "capability", "caller", "until")}
        sums = conditions.rows({path: {"max": most} for path, most in limit.get("sum", {}).items()})
        super().__init__(data, initial=limit | initial | {"when": conditions.rows(rule.when), "sums": sums})
        if outgoing:
            help_text = "Optional. The outside caller for whom it acts. Left empty, the rule holds whoever that is."
            self.fields["caller"] = forms.CharField(label="On behalf of", help_text=help_text, required=False)
        else:
            del self.fields["target"]
            names = Capability.objects.filter(agent=rule.agent, gone=False).values_list("name", flat=True)
            choices = [(name, name or "Choose…") for name in sorted({"", rule.capability, *names})]
            self.fields["capability"] = forms.ChoiceField(choices=choices)

    def clean_sums(self) -> dict[str, float]:
        return {path: bound["max"] for path, bound in self.cleaned_data["sums"].items()}

    def save(self, actor: Principal) -> StandingApproval:
        given, rule = dict(self.cleaned_data), self.rule
        limit = {"per": given.pop("per"), "calls": given.pop("calls"), "sum": given.pop("sums") or None}
        given["limit"] = None if limit["calls"] is None and limit["sum"] is None else limit
        given["asleep"] = rule.asleep and rule.caller == access.normal(given["caller"])
        return rule_actions.save_approval(actor, rule.agent, rule=rule if rule.pk else None, **given)
