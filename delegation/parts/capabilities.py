"""The publisher's own settings for each capability, and the narrow capabilities that it has defined."""

from collections.abc import Iterator
from functools import partial
from itertools import product
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from accounts.models import Agent
from accounts.parts.base import HiddenValue, Item, Part, counted, filled, says_the_same
from accounts.parts.permissions import BEFORE, NAMES, Permission, Safeguard
from accounts.parts.plans import Plan
from accounts.parts.stored import Stored
from accounts.principals import Principal
from delegation.parts.capability_rows import CAPABILITIES, key_of
from delegation.parts.listing import listing_of, pins_in
from drivethru import effects, grants, quotes
from drivethru.actions import listings, narrow_capabilities, offer_changes, prices
from drivethru.models import Capability, Listing
from drivethru.pins import Pins
from drivethru.protocol import money
from marketplace.lib.validation.specs import Amount, Currency, Spec, as_validator, one_of


class PriceSpec(Spec):
    """An empty one takes the price away."""

    fixed: Amount | None = None
    quote: str | None = Field(default=None, description="A capability of the same agent that only reads.")
    amount: str | None = Field(default=None, description="A dotted path into a result's data.")
    currency: Currency | None = None
    ignores: list[str] | None = Field(default=None, description="The order's numbers and lists that its quote lacks.")

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        as_validator(prices.check, {key: value for key, value in self.given().items() if value})
        if self.fixed and self.currency:
            self.fixed = money.written(self.fixed, self.currency)
        return self


class CapabilitySpec(Spec):
    effect: Annotated[str, one_of(effects.EFFECTS)] | None = None
    approval: Annotated[str, one_of(effects.APPROVALS)] | None = None
    idempotent: bool | None = None
    price: PriceSpec | None = None
    broad: str | None = Field(default=None, alias="from", description="Makes it a narrow slice of that capability.")
    description: str | None = None
    input_schema: dict[str, Any] | None = None
    arguments: dict[str, Any] | None = Field(default=None, description="What a narrow one sends, with {slots}.")

    @property
    def narrow_keys(self) -> dict[str, Any]:
        """The keys that only a narrow capability has, as `narrow_capabilities.define` takes them."""
        keys = ("broad", "description", "input_schema", "arguments")
        return {key: getattr(self, key) for key in keys if getattr(self, key) is not None}

    @model_validator(mode="after")
    def _approval_fits_effect(self) -> Self:
        as_validator(effects.check, self.effect, self.approval)
        return self


def _rename_quotes(agent: Agent, names: dict[str, str]) -> None:
    for pk, overrides in list(CAPABILITIES.of(agent).values_list("pk", "overrides")):
        if (price := overrides.get("price") or {}).get("quote") in names:
            renamed = overrides | {"price": price | {"quote": names[price["quote"]]}}
            Capability.objects.filter(pk=pk).update(overrides=renamed)


def _entry(capability: Capability, names: dict[int, str]) -> dict[str, Any]:
    entry: dict[str, Any] = {}
    if capability.broad_id:
        about = filled(description=capability.description, input_schema=capability.input_schema)
        entry = {"from": names[capability.broad_id], **about, "arguments": capability.template["arguments"]}
    entry |= capability.overrides
    if "approval" in entry:
        entry["approval"] = capability.own_approval
    return entry


class Capabilities(Part[Agent]):
    key, belongs_to = "capabilities", Agent
    address_keys, capability_references, customer_data = (), (_rename_quotes,), None

    def manifest_fields(self) -> dict[str, Any]:
        return {"capabilities": dict[str, CapabilitySpec]}

    def save(self, plan: Plan[Agent]) -> None:
        actor, agent, pins = plan.actor, plan.owner, pins_in(plan.spec)
        entries: dict[str, CapabilitySpec] = plan.spec.capabilities or {}
        narrow = {*CAPABILITIES.of(agent).exclude(broad=None).values_list("name", flat=True)}
        narrow |= {name.strip() for name, entry in entries.items() if entry.narrow_keys}

        def save_settings(name: str, entry: CapabilitySpec) -> None:
            with plan.problems_at(self.key, name):
                if entry.narrow_keys:
                    narrow_capabilities.define(actor, agent, name, **entry.narrow_keys, pins=pins)
                listings.set_capability(actor, agent, name, **entry.given("effect", "approval", "idempotent"))

        def save_price(name: str, entry: CapabilitySpec) -> None:
            with plan.problems_at(self.key, name, "price"):
                if entry.price is not None and Capability.objects.filter(agent=agent, name=name.strip()).exists():
                    prices.set_price(actor, agent, name, entry.price.given())

        # Prices come last, because a quote must be known to only read. A narrow capability follows its broad one.
        for save, is_narrow in product((save_settings, save_price), (False, True)):
            with offer_changes.together():
                for name in (each for each in entries if (each.strip() in narrow) == is_narrow):
                    save(name, entries[name])

    def export(self, stored: Stored, reader: Principal, owner: Agent) -> dict[str, Any]:
        rows = stored.rows(CAPABILITIES, owner)
        names = {each.pk: each.name for each in rows}
        return filled(capabilities={each.name: _entry(each, names) for each in rows if each.overrides or each.template})

    def is_unchanged(self, plan: Plan[Agent], exported: dict[str, Any]) -> bool:
        entries, known = plan.given.get(self.key) or {}, exported.get(self.key, {})
        return all(name in known and says_the_same(entry, known[name]) for name, entry in entries.items())

    def preview(self, stored: Stored, reader: Principal, owner: Agent) -> dict[str, Any]:
        imported = {
            each.name: {"effect": each.source_effect, "arguments": HiddenValue.of([each.input_schema, each.operation])}
            for each in stored.rows(CAPABILITIES, owner)
            if not each.gone
        }
        own = self.export(stored, reader, owner).get(self.key, {})
        return {f"capability {name}": imported.get(name, {}) | own.get(name, {}) for name in imported | own}

    def items(self, stored: Stored, owner: Agent) -> Iterator[Item]:
        for each in stored.rows(CAPABILITIES, owner):
            if each.broad_id:
                yield Item("narrow capability", each.name, partial(narrow_capabilities.remove, capability=each))

    def describe_contents(self, stored: Stored, owner: Agent) -> list[str]:
        count = sum(not each.gone for each in stored.rows(CAPABILITIES, owner))
        return [counted(count, "capability")] if count else []

    def listed(self, plan: Plan[Agent]) -> set[str]:
        return set(plan.spec.capabilities or {})

    def delete(self, owner: Agent) -> None:
        Capability.objects.filter(agent=owner).delete()

    def permissions(self, stored: Stored, owner: Agent) -> Iterator[Permission]:
        is_live = listing_of(stored, owner).live
        for each in (each for each in stored.rows(CAPABILITIES, owner) if not each.gone):
            key, is_offered = key_of(each), is_live and each.published
            present = ("capability", key)
            is_dropped_operation = each.operation and is_offered
            dropped = f"{NAMES} at {owner} is published, and is no longer offered." if is_dropped_operation else ""
            yield Permission(present, cuts_off=dropped, name=each.name)
            if each.approval != "always":
                who = "Outsiders" if each.approval == "never" else "Colleagues"
                yield Permission(
                    ("unapproved use", key),
                    f"{who} can use {each} at {owner} without your approval.",
                    bounds={} if each.approval == "never" else {"outsiders": 0},
                    within=present,
                    is_evident=not is_offered,
                )
            effect = effects.EFFECTS[each.effect]
            yield Permission(
                ("effect", key),
                widens=f"{each} at {owner} goes from “{BEFORE}” to “{effect}”, so it is guarded less, for buyers too.",
                description=effect,
                bounds={"weakness": -effects.strength(each.effect)},
                is_evident=not is_offered,
            )
            if each.needs_account:
                text = f"Outsiders' calls to {NAMES} at {owner} go with your own credential, and no longer with theirs."
                yield Safeguard(("own login", key), text, name=each.name, within=present)

    def warnings(self, owner: Agent) -> Iterator[str]:
        found = grants.capabilities(owner)
        unstated = [name for name, each in found.items() if each.effect_is_unstated and each.effect == "irreversible"]
        if unstated:
            yield f"Nobody has stated the effect of {', '.join(unstated)} at {owner}, so it counts as irreversible."
        if raised := [name for name, each in found.items() if each.published and each.approval != each.own_approval]:
            yield (
                f"{owner} could use any of its skills in answer to a call, so this needs their approvals too: "
                f"{', '.join(raised)}. If it checks what was granted, give a2a.enforces_grants: true."
            )
        pins = Pins(frozenset(Listing.objects.filter(pk=owner.pk).values_list("pinned", flat=True).first() or ()))
        for each in found.values():
            if each.offered_effect and "effect" not in each.overrides:
                yield f"The source of {owner} now calls {each} {each.offered_effect}. State that effect to accept it."
            is_quoted = "quote" in each.price and not each.inherits_price
            if is_quoted and (fault := quotes.fault(each, found.get(each.price["quote"]))):
                yield f"{each} of {owner} cannot be quoted: {fault}."
            if each.published and (trouble := pins.trouble(each)):
                yield f"{each} of {owner} is closed to outsiders. {trouble}"
