"""Questions and their answers."""

import json
from datetime import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator
from typing_extensions import TypedDict

__all__ = ["Answer", "Answers", "Item", "Option", "Question", "QuestionSpec"]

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
    options: list[Option] = Field(default_factory=list, max_length=50)

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        if len({option.id for option in self.options}) < len(self.options):
            raise ValueError(f"Two options of '{self.id}' have the same id")
        return self

    @property
    def takes_text(self) -> bool:
        return self.allow_other or not self.options

    def _check(self, answer: Any) -> Answer:
        if not isinstance(answer, dict) or answer.keys() - {"selected", "other"}:
            raise ValueError(f"""Answer '{self.id}' with {{"selected": [option ids]}} or {{"other": "text"}}.""")
        selected, other = answer.get("selected") or [], answer.get("other") or ""
        if not isinstance(selected, list) or not isinstance(other, str):
            raise ValueError(f"For '{self.id}', selected must be a list of option ids, and other must be text.")
        offered, other = [option.id for option in self.options], other.strip()
        for choice in selected:
            if choice not in offered:
                instead = f"Pick from: {', '.join(offered)}." if offered else "It takes free text, as other."
                raise ValueError(f"'{str(choice)[:80]}' is not an option of '{self.id}'. {instead}")
        selected = list(dict.fromkeys(selected))
        if other and not self.takes_text:
            raise ValueError(f"'{self.id}' takes no free text. Pick from: {', '.join(offered)}.")
        if len(selected) + bool(other) > 1 and not self.multiple:
            raise ValueError(f"'{self.id}' takes just one answer.")
        if not selected and not other and self.required:
            raise ValueError(f"'{self.id}' needs an answer.")
        checked: Answer = {"selected": selected} if selected else {}
        return checked | {"other": other} if other else checked

    def _words(self, answer: Answer) -> str:
        labels = {option.id: option.label for option in self.options}
        chosen = [labels[each] for each in answer.get("selected", [])]
        return ", ".join([*chosen, answer["other"]] if "other" in answer else chosen)


class _Asked(BaseModel):
    topic: str | None = Field(default=None, max_length=200)
    facts: dict[str, Any] = Field(default_factory=dict)
    items: list[Item] = Field(min_length=1, max_length=10)
    default: Answers | None = None

    def check(self, answers: Any) -> Answers:
        """The answers, tidied. Raises `ValueError`, saying what is wrong, unless they fit this question."""
        if not isinstance(answers, dict):
            raise ValueError("answers must map each item's id to its answer.")
        if unknown := answers.keys() - {item.id for item in self.items}:
            known = ", ".join(item.id for item in self.items)
            raise ValueError(f"There is no item '{str(unknown.pop())[:80]}'. The items are: {known}.")
        checked = {item.id: item._check(answers.get(item.id, {})) for item in self.items}
        return {id: answer for id, answer in checked.items() if answer}

    def read(self, text: str) -> Answers | None:
        """What a plain-text reply means, if there is one item and the text names one option or may be free."""
        if len(self.items) > 1 or not text.strip():
            return None
        item, said = self.items[0], _loosely(text)
        named = [option.id for option in item.options if said in (_loosely(option.id), _loosely(option.label))]
        if len(named) == 1:
            return {item.id: {"selected": named}}
        return {item.id: {"other": text.strip()}} if item.takes_text and not named else None

    def in_words(self) -> str:
        lines = []
        for item in self.items:
            lines.append(item.text)
            for option in item.options:
                lines.append(f"- {option.id}: {option.label}" + (option.description and f" ({option.description})"))
        if self.facts:
            lines.append(f"Facts: {json.dumps(self.facts, ensure_ascii=False)}")
        return "\n".join(lines)

    def answers_in_words(self, answers: Answers) -> str:
        given = [(item, item._words(answers[item.id])) for item in self.items if item.id in answers]
        return "\n".join(words if len(self.items) == 1 else f"{item.text} {words}" for item, words in given)


def _loosely(text: str) -> str:
    return " ".join(text.casefold().split()).rstrip(".!")


class QuestionSpec(_Asked):
    """A question as an agent asks it."""

    audience: Literal["caller", "contacts"] = "caller"
    expires_in: float = Field(default=604_800, gt=0, le=30 * 86_400)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if len({item.id for item in self.items}) < len(self.items):
            raise ValueError("Two items have the same id")
        if self.default is not None:
            self.default = self.check(self.default)
        return self


class Question(_Asked):
    """A question as its reader gets it. One from a plain A2A agent has no id and no asker."""

    id: str = ""
    kind: str = "question"
    status: str = "open"
    asked_by: str = ""
    call_id: str = ""
    expires_at: datetime | None = None
