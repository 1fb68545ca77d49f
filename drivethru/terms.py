"""The terms that a buyer accepts when it binds an agent, and what it means when the publisher changes them.

A binding stores a digest for each capability. While that equals the capability's own `terms_digest`, nothing has
changed, and a call reads no stored terms and no schema.
"""

from collections.abc import Collection, Iterator
from copy import copy
from dataclasses import asdict, dataclass
from decimal import Decimal
from functools import cached_property
from typing import Any

from accounts.models import Agent
from drivethru import effects
from drivethru.models import AcceptedTerms, Capability, Mode
from drivethru.protocol import money, pinning, result_schemas, schema_text, schemas
from drivethru.protocol.schema_text import loosely
from marketplace.lib.text import jsonio

LISTING = ""
"""Where terms are listed by the names of capabilities, this name stands for the terms of the listing itself."""
MODE_WORDS: dict[str, str] = {Mode.LIVE: "Live: orders are real", Mode.TEST: "Test: no order is real"}
_LISTING_LABELS = {"name": "Name", "publisher": "Publisher", "description": "Description", "tags": "Tags"}
_MOST_KEPT_CHANGES = 2000


@dataclass(frozen=True)
class Terms:
    """What a buyer accepts by switching a capability on."""

    effect: str
    price: dict[str, Any]
    required: list[str]
    title: str
    description: str
    examples: list[str]
    input_schema: dict[str, Any] | None
    output_schema: dict[str, Any] | None
    is_placeholder: bool = False
    """The capability was bound before its process first connected, so only its name and price were known."""

    @classmethod
    def of(cls, capability: Capability, pinned: Collection[str]) -> "Terms":
        """`pinned` are the names of the arguments that the listing hides from its buyers."""
        schema = pinning.hidden(capability.input_schema, pinned)
        return cls(
            effect=capability.effect,
            price=capability.public_price,
            required=schemas.required_paths(schema),
            title=capability.title,
            description=capability.description,
            examples=capability.examples,
            input_schema=schema,
            output_schema=capability.output_schema,
            is_placeholder=not capability.source_effect,
        )


def words_of(agent: Agent) -> dict[str, Any]:
    """What an agent says about itself, apart from its capabilities. Only a listing adds tags."""
    return {"name": agent.name, "publisher": agent.organization.name, "description": agent.description, "tags": []}


def digest_of(capability: Capability, pinned: Collection[str]) -> str:
    """The digest of a capability's terms. It changes whenever `Terms.of` would give something else."""
    hidden = sorted(capability.argument_names.intersection(pinned)) if pinned else []
    words = [capability.title, capability.description, capability.examples]
    shapes = [capability.input_schema, capability.output_text or "", hidden]
    return jsonio.digest([capability.effect, capability.public_price, not capability.source_effect, *words, *shapes])


def store(target_id: int, by_digest: dict[str, Terms]) -> None:
    """Keeps the terms that a binding is about to refer to."""
    rows = [AcceptedTerms(target_id=target_id, digest=digest, terms=asdict(each)) for digest, each in by_digest.items()]
    AcceptedTerms.objects.bulk_create(rows, ignore_conflicts=True)


def stored(target_id: int, digests: Collection[str]) -> dict[str, Terms]:
    rows = AcceptedTerms.objects.filter(target=target_id, digest__in=digests)
    return {each.digest: Terms(**each.terms) for each in rows}


@dataclass(frozen=True)
class Difference:
    """One term as the buyer accepted it and as it is now, for a person to read."""

    term: str
    before: str
    after: str


def _differences(pairs: Iterator[tuple[str, str, str]]) -> list[Difference]:
    return [Difference(term, before, after) for term, before, after in pairs if loosely(before) != loosely(after)]


def listing_differences(accepted: dict[str, Any], offered: dict[str, Any]) -> list[Difference]:
    def pairs() -> Iterator[tuple[str, str, str]]:
        yield "Mode", MODE_WORDS[accepted["mode"]], MODE_WORDS[offered["mode"]]
        for key, label in _LISTING_LABELS.items():
            before, after = (", ".join(each[key]) if key == "tags" else each[key] for each in (accepted, offered))
            yield label, before, after

    return _differences(pairs()) if accepted != offered else []


@dataclass(frozen=True)
class Change:
    """One capability whose terms are no longer the ones that a buyer accepted."""

    accepted: Terms
    offered: Terms
    pinned: frozenset[str]

    @cached_property
    def accepted_schema(self) -> dict[str, Any] | None:
        """The arguments that the buyer accepted, less any that the publisher has begun to fill in."""
        return pinning.hidden(self.accepted.input_schema, self.pinned)

    @cached_property
    def pause_reason(self) -> str:
        """Why the capability is paused, or empty if it is not. Agents read this, so it quotes none of the new words."""
        before, after = self.accepted, self.offered
        reasons = []
        if effects.strength(after.effect) > effects.strength(before.effect):
            reasons.append(f"its effect went from {before.effect} to {after.effect}")
        if set(after.required) - set(before.required):
            reasons.append("it requires a new argument")
        if _needs_acceptance(before.price, after.price):
            reasons.append(f"its price went from {_price_in_words(before.price)} to {_price_in_words(after.price)}")
        return ", and ".join(reasons)

    @cached_property
    def is_reworded(self) -> bool:
        """Whether its description, or what it says about an accepted argument, has changed."""
        before, after = self.accepted, self.offered
        if loosely(before.description or before.title) != loosely(after.description or after.title):
            return True
        return schema_text.is_reworded(*map(schema_text.statements, (self.accepted_schema, after.input_schema)))

    @property
    def needs_person(self) -> bool:
        """Whether each call waits for a person on the buyer's side until the change is accepted."""
        return self.is_reworded and not self.pause_reason and self.accepted.effect != "read"

    @cached_property
    def lost_result_fields(self) -> list[str]:
        return result_schemas.lost_fields(self.accepted.output_schema, self.offered.output_schema)

    @cached_property
    def differences(self) -> list[Difference]:
        """Empty if only spacing or letter case has changed."""
        return _differences(self._pairs())

    def _pairs(self) -> Iterator[tuple[str, str, str]]:
        before, after = self.accepted, self.offered
        yield "Effect", effects.EFFECTS[before.effect], effects.EFFECTS[after.effect]
        yield "Price", money.price_in_words(before.price) or "None", money.price_in_words(after.price) or "None"
        yield "Required arguments", ", ".join(before.required), ", ".join(after.required)
        yield "Title", before.title, after.title
        yield "Description", before.description, after.description
        yield "Examples", "\n".join(before.examples), "\n".join(after.examples)
        yield from _schema_pairs("Its arguments", "Argument", before.input_schema, after.input_schema)
        yield from _schema_pairs("Its result", "Result field", before.output_schema, after.output_schema)

    def as_accepted(self, capability: Capability) -> Capability:
        """A copy of the capability with the words that the buyer accepted, and with no weaker an effect."""
        accepted, seen = self.accepted, copy(capability)
        seen.title, seen.description, seen.examples = accepted.title, accepted.description, accepted.examples
        seen.output_schema, seen.accepted_effect = accepted.output_schema, accepted.effect
        return seen


def _schema_pairs(whole: str, part: str, *versions: dict[str, Any] | None) -> Iterator[tuple[str, str, str]]:
    before, after = map(schema_text.statements, versions)

    def words(statements: schema_text.Statements, place: schema_text.Place) -> str:
        if place not in statements:
            return ""
        said = [each for each in statements[place] if each[0] != "required"]  # They have a line of their own.
        return schema_text.in_words(said) or ("Any value" if place.steps else "")

    for place in before | after:
        yield f"{part} {place}" if place.steps else whole, words(before, place), words(after, place)


def _needs_acceptance(before: dict[str, Any], after: dict[str, Any]) -> bool:
    """Whether this change of price must be accepted. Only a lower fixed price need not be."""
    if before.get("currency") != after.get("currency") or before.keys() != after.keys():
        return True
    return "fixed" in before and Decimal(after["fixed"]) > Decimal(before["fixed"])


def _price_in_words(price: dict[str, Any]) -> str:
    if "quote" in price:
        return f"a quote in {price['currency']}"
    return money.price_in_words(price) or "none"


_UNKNOWN_TERMS = Terms("read", {"currency": "XXX", "fixed": "0"}, [], "", "", [], None, None)
"""Stands in for accepted terms that cannot be found. Nothing is offered on these terms, so the capability pauses."""
_known_changes: dict[tuple[str, str, frozenset[str]], Change] = {}
"""By the accepted digest, the offered digest and the pinned names. Those fix the content, so no entry goes stale."""


def changes(accepted: dict[str, str], offered: dict[str, Capability], pinned: Collection[str]) -> dict[str, Change]:
    """By name, the change to each of a binding's capabilities whose digest is no longer the accepted one."""
    keys = {
        name: (digest, offered[name].terms_digest, frozenset(pinned))
        for name, digest in accepted.items()
        if name in offered and offered[name].terms_digest != digest
    }
    found = {name: change for name, key in keys.items() if (change := _known_changes.get(key))}
    if unknown := keys.keys() - found.keys():
        kept = stored(offered[next(iter(unknown))].agent_id, [accepted[name] for name in unknown])
        if len(_known_changes) > _MOST_KEPT_CHANGES:
            _known_changes.clear()
        for name in unknown:
            before = kept.get(accepted[name], _UNKNOWN_TERMS)
            found[name] = Change(before, Terms.of(offered[name], pinned), frozenset(pinned))
            if accepted[name] in kept:
                _known_changes[keys[name]] = found[name]
    return {name: found[name] for name in keys}


@dataclass(frozen=True)
class PendingChanges:
    """All that a publisher has changed since one binding accepted its terms."""

    listing: list[Difference]
    capabilities: dict[str, Change]
    digests: dict[str, str]
    """For `LISTING` and each capability that has changed, the digest of the terms that are offered now."""
    accepted_mode: str
    offered_mode: str

    def __bool__(self) -> bool:
        return bool(self.digests)

    @property
    def version(self) -> str:
        """An identifier for exactly these changes, which is different after any further change."""
        return jsonio.digest(self.digests)

    def differences_of(self, name: str) -> list[Difference]:
        return self.listing if name == LISTING else self.capabilities[name].differences

    @property
    def paused(self) -> list[str]:
        return [name for name, each in self.capabilities.items() if each.pause_reason]

    @property
    def need_person(self) -> list[str]:
        return [name for name, each in self.capabilities.items() if each.needs_person]

    @property
    def refuses_live_calls(self) -> bool:
        return (self.accepted_mode, self.offered_mode) == (Mode.LIVE, Mode.TEST)

    @property
    def holds_up_calls(self) -> bool:
        return bool(self.paused or self.need_person or self.refuses_live_calls)

    @property
    def subjects(self) -> list[str]:
        """What has changed, as it reads after "The publisher changed"."""
        special = {"Mode": "your mode", "Publisher": "its publisher's name"}
        of_listing = [special.get(each.term, f"its {each.term.lower()}") for each in self.listing]
        return [*self.capabilities, *of_listing]

    @property
    def changed_terms(self) -> list[str]:
        """What has changed, in words for the publisher."""
        return [*(f"the {each.term.lower()}" for each in self.listing), *self.capabilities]

    def consequences(self) -> list[str]:
        """Sentences on what holds until the buyer accepts. They quote none of the new words."""
        said = [f"{name} is paused, because {self.capabilities[name].pause_reason}." for name in self.paused]
        said += [f"Each call to {name} waits for a person, because it was reworded." for name in self.need_person]
        if self.refuses_live_calls:
            said.append("The publisher now takes only tests from you, so live calls are refused.")
        elif self.accepted_mode != self.offered_mode:
            said.append("The publisher now takes real orders from you, but this agent's calls stay tests.")
        for name, change in self.capabilities.items():
            if not change.pause_reason and change.accepted.price != change.offered.price:
                said.append(f"{name} now costs {_price_in_words(change.offered.price)}.")
            if change.lost_result_fields:
                said.append(f"The result of {name} no longer has {', '.join(change.lost_result_fields)}.")
        return said
