"""A standing answer's wording: a question's text, with slots where later questions of its kind may differ.

`{number}` stands for any number, and `{name}` for the question's own fact of that name.
"""

import re
from decimal import Decimal
from typing import Any

from delegation.rules import quantities
from drivethru.protocol.questions import QuestionSpec
from marketplace.lib.validation import bounds

ANY_NUMBER = "number"
_SLOT = re.compile(r"\{([\w.-]+)\}")


def text_of(spec: QuestionSpec) -> str:
    return "\n".join(item.text for item in spec.items)


def subject(spec: QuestionSpec) -> tuple[str, str]:
    """The topic and the wording to which a rule made from this question holds later ones.

    Where bounds on its facts can tell such questions apart, its numbers and facts become slots in the wording.
    """
    text = text_of(spec)
    if not (spec.topic and spec.facts):
        return spec.topic or "", text
    facts = _facts_by_slot(spec.facts)
    # Text with a quantity in it stays written out, so that the quantity and its unit can each be held.
    texts = {value: name for name, value in facts.items() if isinstance(value, str) and not quantities.found_in(value)}
    counts = {name: Decimal(str(value)) for name, value in facts.items() if _is_count(name, value)}

    def slot(found: re.Match[str]) -> str:
        if found[0] in texts:
            return f"{{{texts[found[0]]}}}"
        same = [name for name, value in counts.items() if value == quantities.read(found[0])]
        return f"{{{same[0] if len(same) == 1 else ANY_NUMBER}}}"

    values = [rf"(?<!\w){re.escape(each)}(?!\w)" for each in sorted(texts, key=len, reverse=True)]
    general = re.sub("|".join([*values, quantities.NUMBER]), slot, text)
    return spec.topic, general if re.search(r"\w", _SLOT.sub("", general)) else text


def _is_count(name: str, value: Any) -> bool:
    return bounds.is_number(value) and name != ANY_NUMBER and not quantities.is_identifier(name)


def _facts_by_slot(facts: dict[str, Any], under: str = "") -> dict[str, Any]:
    """The numbers and short texts among the facts, by their dotted names."""
    found: dict[str, Any] = {}
    for name, value in facts.items():
        if isinstance(value, dict):
            found |= _facts_by_slot(value, f"{under}{name}.")
        elif bounds.is_number(value) or (isinstance(value, str) and 0 < len(value.strip()) < 200):
            found[under + name] = value
    return {name: value for name, value in found.items() if _SLOT.fullmatch(f"{{{name}}}")}


def numbers_in(pattern: str, spec: QuestionSpec) -> list[tuple[int, int]] | None:
    """None unless the question has this wording. Otherwise, where in its text each `{number}` stands."""
    facts, pieces, text = _facts_by_slot(spec.facts), _SLOT.split(pattern), text_of(spec)
    names = pieces[1::2]
    slots = [f"((?>{_slot_pattern(name, facts.get(name))}))" for name in names]
    parts = (re.escape(words) + slot for words, slot in zip(pieces[::2], [*slots, ""], strict=True))
    if (found := re.fullmatch("".join(parts), text)) is None:
        return None
    for name, written in zip(names, found.groups(), strict=True):
        if _is_count(name, facts.get(name)) and quantities.read(written) != Decimal(str(facts[name])):
            return None
    return [found.span(group) for group, name in enumerate(names, 1) if name == ANY_NUMBER]


def _slot_pattern(name: str, fact: Any) -> str:
    """The regular expression for one slot.

    A slot that no fact fills matches only itself, since a question's own text may have braces in it.
    """
    if _is_count(name, fact):
        return quantities.NUMBER
    own = re.escape(fact if isinstance(fact, str) else f"{{{name}}}")
    return f"{own}|{quantities.NUMBER}" if name == ANY_NUMBER else own
