"""Targets, listings and capabilities as JSON."""

from collections.abc import Callable
from typing import Any, NotRequired, cast

from typing_extensions import TypedDict

from accounts.principals import Principal
from delegation.models import ListingRecord
from delegation.policy import Grant
from drivethru.grants import CustomerOffer
from drivethru.models import Binding, Capability


class PriceJSON(TypedDict):
    currency: str
    fixed: NotRequired[str]
    quote: NotRequired[bool]


class CapabilityJSON(TypedDict):
    name: str
    description: str
    effect: str
    approval: str
    input_schema: dict[str, Any] | None
    output_schema: dict[str, Any] | None
    price: NotRequired[PriceJSON]


class TargetJSON(TypedDict):
    target: str
    name: str
    description: str
    via: str
    guidance: str
    mode: NotRequired[str]
    capabilities: list[CapabilityJSON]


class RecordJSON(TypedDict):
    """How a listing has served other organizations in the last 30 days."""

    customers: int
    proved_customers: int
    calls: int
    success: float
    """The mean of each customer's own rate, from 0 to 1."""
    median_ms: int | None
    orders: int
    disputed: int


class ListingJSON(TypedDict):
    target: str
    name: str
    publisher: str
    publisher_domain: str | None
    access: str
    description: str
    tags: list[str]
    record: RecordJSON | None
    capabilities: list[CapabilityJSON]
    weak_match: NotRequired[bool]


_Shorten = Callable[[dict[str, Any]], dict[str, Any]]


def capability_json(capability: Capability, schema: dict[str, Any] | None, shorten: _Shorten = dict) -> CapabilityJSON:
    shown: CapabilityJSON = {
        "name": capability.name,
        "description": capability.description,
        "effect": capability.effect,
        "approval": capability.approval,
        "input_schema": schema,
        "output_schema": capability.output_schema and shorten(capability.output_schema),
    }
    if capability.price:
        shown["price"] = cast(PriceJSON, capability.public_price)
    return shown


def target_json(grant: Grant, shorten: _Shorten = dict) -> TargetJSON:
    """A target as its caller may see it. `shorten` is applied to each result's schema."""
    shown: TargetJSON = {
        "target": grant.target.address,
        "name": grant.name,
        "description": grant.description,
        "via": grant.via,
        "guidance": grant.guidance,
        "capabilities": [capability_json(each, grant.schema(each), shorten) for each in grant.capabilities.values()],
    }
    if grant.is_in_test_mode:
        shown["mode"] = "test"
    return shown


def listings_json(
    reader: Principal | None, found: list[tuple[CustomerOffer, bool]], shorten: _Shorten = dict
) -> list[ListingJSON]:
    """Each listing comes with whether it is a weak match. An agent that is bound to one reads what it accepted."""
    mine = (
        Binding.objects.filter(agent=reader.agent, target__in=[offer.listing.pk for offer, _ in found])
        if reader and reader.agent
        else []
    )
    bindings = {each.target_id: each for each in mine}
    records = ListingRecord.objects.in_bulk([offer.listing.pk for offer, _ in found])
    return [
        _listing_json(offer, is_weak, bindings.get(offer.listing.pk), shorten)
        | {"record": _record_json(records.get(offer.listing.pk))}
        for offer, is_weak in found
    ]


def _record_json(record: ListingRecord | None) -> RecordJSON | None:
    if record is None or not record.is_telling:
        return None
    return cast(RecordJSON, {name: getattr(record, name) for name in RecordJSON.__annotations__})


def _listing_json(offer: CustomerOffer, is_weak_match: bool, binding: Binding | None, shorten: _Shorten) -> ListingJSON:
    agent, words = offer.listing.agent, binding.listing_terms if binding else offer.listing_terms
    changes = offer.changes(binding) if binding else {}
    shown: ListingJSON = {
        "target": agent.address,
        "name": words["name"],
        "publisher": words["publisher"],
        "publisher_domain": agent.organization.domain or None,
        "access": offer.listing.access,
        "description": words["description"],
        "tags": words["tags"],
        "record": None,
        "capabilities": [
            capability_json(changes[name].as_accepted(each), changes[name].accepted_schema, shorten)
            if name in changes
            else capability_json(each, offer.schema(each), shorten)
            for name, each in offer.shown.items()
        ],
    }
    return shown | {"weak_match": True} if is_weak_match else shown
