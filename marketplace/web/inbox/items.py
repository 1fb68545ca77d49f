"""A question's items as form fields. An option is posted as its position, since its id may hold anything."""

from dataclasses import dataclass

from django import forms

from drivethru.protocol.questions import Answer, Answers, Item, QuestionSpec


@dataclass
class Part:
    """One item, as `inbox/item.html` draws it."""

    item: Item
    choice: forms.BoundField
    other: forms.BoundField
    default: Answer
    usual: Answer

    @property
    def chosen(self) -> list[str]:
        return list(self.choice.value() or [])


def add_to(
    form: forms.Form,
    spec: QuestionSpec,
    *,
    usual: Answers | None = None,
    initial: Answers | None = None,
    default: Answers | None = None,
) -> list[Part]:
    parts = []
    for n, item in enumerate(spec.items):
        given = (initial or {}).get(item.id, {})
        label = item.text.rstrip("?:.") if spec.items[1:] else "Your answer"
        positions = {str(position): option.id for position, option in enumerate(item.options)}
        chosen = [position for position, id in positions.items() if id in given.get("selected", [])]
        form.fields[f"choice{n}"] = forms.MultipleChoiceField(
            label=label,
            choices=[(each, each) for each in (*positions, "other", "none")],
            initial=[*chosen, "other"] if "other" in given else chosen,
            required=False,
        )
        form.fields[f"other{n}"] = forms.CharField(label=label, initial=given.get("other"), required=False)
        unanswered, habit = (default or {}).get(item.id, {}), (usual or {}).get(item.id, {})
        parts.append(Part(item, form[f"choice{n}"], form[f"other{n}"], unanswered, habit))
    return parts


def answers(form: forms.Form, parts: list[Part]) -> Answers:
    """For a form's `clean`. Whatever is missing becomes an error beside its item."""
    found: Answers = {}
    for part in parts:
        item, wants_text = part.item, "other" in part.chosen or not part.item.options
        selected = [option.id for position, option in enumerate(item.options) if str(position) in part.chosen]
        answer: Answer = {"selected": selected} if selected else {}
        if wants_text and (text := form.cleaned_data.get(part.other.name)):
            answer["other"] = text.replace("\r\n", "\n")
        elif wants_text and (item.required or item.options):
            form.add_error(part.other.name, "Write your answer.")
        elif item.required and not selected:
            form.add_error(part.choice.name, "Choose an answer.")
        if answer:
            found[item.id] = answer
    return found
