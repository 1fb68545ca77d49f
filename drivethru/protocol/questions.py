"""Questions and their answers."""

import json
from datetime import datetime
from decimal import Decimal
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, model_validator
from typing_extensions import TypedDict

from drivethru.protocol.money import Price
from drivethru.protocol.parts import Part, checked_part, in_words

MAX_ITEMS, MAX_OPTIONS = 10, 50
DECLINED = "The question was declined."
_Id = Annotated[str, Field(min_length=1, max_length=500)]


class Answer(TypedDict, total=False):
    selected: list[str]
    other: str


Answers = dict[str, Answer]
"""Each item's id, with what was chosen or written for it."""


class Option(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    id: _Id
    label: str = ""
    description: str = ""
    price: Price | None = None
    """What the whole order costs if this is chosen."""

    @model_validator(mode="after")
    def _labelled(self) -> Self:
        self.label = self.label or self.id
        return self


class Item(BaseModel):
    """One thing to decide. With no options it takes free text."""

    id: _Id
    text: str = Field(min_length=1)
    multiple: bool = False
    allow_other: bool = False
    required: bool = True
    options: list[Option] = Field(default_factory=list, max_length=MAX_OPTIONS)

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        if len({option.id for option in self.options}) < len(self.options):
            raise ValueError(f"Two options of '{self.id}' have the same id")
        return self


class Asked(BaseModel):
    topic: str | None = Field(default=None, max_length=200)
    facts: dict[str, Any] = Field(default_factory=dict)
    items: list[Item] = Field(min_length=1, max_length=MAX_ITEMS)
    default: Answers | None = None
    link: str | None = Field(default=None, pattern=r"^(?i:https?)://[^\s\x00-\x1f\x7f\\]+$", max_length=8000)
    """A page that the reader must open first, such as a sign-in."""
    parts: list[Annotated[Part, AfterValidator(checked_part)]] = Field(default_factory=list)
    """The further text, data and files that came with it."""


def _loosely(text: str) -> str:
    return " ".join(text.casefold().split()).rstrip(".!")


class QuestionSpec(Asked):
    """A question as an agent asks it."""

    audience: Literal["caller", "contacts"] = "caller"
    expires_in: float = Field(default=604_800, gt=0, le=30 * 86_400)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if len({item.id for item in self.items}) < len(self.items):
            raise ValueError("Two items have the same id")
        if len({each.price.currency for item in self.items for each in item.options if each.price}) > 1:
            raise ValueError("Its options have prices in different currencies")
        if self.default is not None:
            self.default = check_answers(self, self.default)
        return self


class Question(Asked):
    """A question as its reader gets it. One from a plain A2A agent has no id and no asker."""

    id: str = ""
    kind: str = "question"
    status: str = "open"
    asked_by: str = ""
    call_id: str = ""
    test: bool = False
    expires_at: datetime | None = None


def read_question(asked: Any) -> QuestionSpec:
    """A question as a stranger wrote it. Raises `ValueError`, which says what is wrong with it and where."""
    try:
        return QuestionSpec.model_validate(asked)
    except ValidationError as error:
        raise ValueError(first_problem(error)) from None


def first_problem(error: ValidationError) -> str:
    first = error.errors()[0]
    return f"{'.'.join(map(str, first['loc'])) or 'question'}: {first['msg']}."


def visit_item(id: str, text: str) -> Item:
    """Asks the reader to do something on another site, and to say when it is done."""
    return Item(id=id, text=text, options=[Option(id="done", label="I have done that")])


def takes_text(item: Item) -> bool:
    return item.allow_other or not item.options


def _check_item(item: Item, answer: Any) -> Answer:
    if not isinstance(answer, dict) or answer.keys() - {"selected", "other"}:
        raise ValueError(f"""Answer '{item.id}' with {{"selected": [option ids]}} or {{"other": "text"}}.""")
    selected, other = answer.get("selected") or [], answer.get("other") or ""
    if not isinstance(selected, list) or not isinstance(other, str):
        raise ValueError(f"For '{item.id}', selected must be a list of option ids, and other must be text.")
    offered, other = [option.id for option in item.options], other.strip()
    for choice in selected:
        if choice not in offered:
            instead = f"Pick from: {', '.join(offered)}." if offered else "It takes free text, as other."
            raise ValueError(f"'{str(choice)[:80]}' is not an option of '{item.id}'. {instead}")
    selected = list(dict.fromkeys(selected))
    if other and not takes_text(item):
        raise ValueError(f"'{item.id}' takes no free text. Pick from: {', '.join(offered)}.")
    if len(selected) + bool(other) > 1 and not item.multiple:
        raise ValueError(f"'{item.id}' takes just one answer.")
    if not selected and not other and item.required:
        raise ValueError(f"'{item.id}' needs an answer.")
    checked: Answer = {"selected": selected} if selected else {}
    return checked | {"other": other} if other else checked


def _words(item: Item, answer: Answer) -> str:
    labels = {option.id: option.label for option in item.options}
    chosen = [labels[each] for each in answer.get("selected", [])]
    return ", ".join([*chosen, answer["other"]] if "other" in answer else chosen)


def check_answers(question: Asked, answers: Any) -> Answers:
    """The answers, tidied. Raises `ValueError`, saying what is wrong, unless they fit this question."""
    if not isinstance(answers, dict):
        raise ValueError("answers must map each item's id to its answer.")
    if unknown := answers.keys() - {item.id for item in question.items}:
        known = ", ".join(item.id for item in question.items)
        raise ValueError(f"There is no item '{str(unknown.pop())[:80]}'. The items are: {known}.")
    checked = {item.id: _check_item(item, answers.get(item.id, {})) for item in question.items}
    return {id: answer for id, answer in checked.items() if answer}


def price_chosen(question: Asked, answers: Answers) -> Price | None:
    """The order's new total, if a chosen option has one. Of several, the highest counts."""
    options = (
        each
        for item in question.items
        for each in item.options
        if each.id in answers.get(item.id, {}).get("selected", [])
    )
    return max((each.price for each in options if each.price), key=lambda each: Decimal(each.amount), default=None)


def read_answer(question: Asked, text: str) -> Answers | None:
    """What a plain-text reply means, if there is one item and the text names one option or may be free."""
    if len(question.items) > 1 or not text.strip():
        return None
    item, said = question.items[0], _loosely(text)
    named = [option.id for option in item.options if said in (_loosely(option.id), _loosely(option.label))]
    if len(named) == 1:
        return {item.id: {"selected": named}}
    return {item.id: {"other": text.strip()}} if takes_text(item) and not named else None


def one_line(text: str) -> str:
    """For an option in a list, where a line break would look like a further option."""
    return " ".join(text.split())


def question_in_words(question: Asked) -> str:
    lines = []
    for item in question.items:
        lines.append(item.text)
        for option in item.options:
            about = (option.description and f" ({option.description})") + (
                f", for {option.price} in all" if option.price else ""
            )
            lines.append(one_line(f"- {option.id}: {option.label}{about}"))
    if question.link and question.link not in "".join(lines):
        lines.append(f"Open: {question.link}")
    if question.facts:
        lines.append(f"Facts: {json.dumps(question.facts, ensure_ascii=False)}")
    lines += [f"Attached: {each['file']['name']}" if "file" in each else in_words([each]) for each in question.parts]
    return "\n".join(lines)


def answers_in_words(question: Asked, answers: Answers) -> str:
    given = [(item, _words(item, answers[item.id])) for item in question.items if item.id in answers]
    return "\n".join(words if len(question.items) == 1 else f"{item.text} {words}" for item, words in given)
