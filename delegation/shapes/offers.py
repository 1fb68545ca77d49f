from collections.abc import Callable
from typing import Any, NotRequired

from typing_extensions import TypedDict

from delegation.policy import Grant
from drivethru.grants import Menu
from drivethru.models import Capability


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


class ListingJSON(TypedDict):
    target: str
    name: str
    publisher: str
    publisher_domain: str | None
    access: str
    description: str
    tags: list[str]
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
    if "fixed" in (price := capability.price):
        shown["price"] = {"currency": price["currency"], "fixed": price["fixed"]}
    elif price:
        shown["price"] = {"currency": price["currency"], "quote": True}
    return shown


def target_json(grant: Grant, shorten: _Shorten = dict) -> TargetJSON:
    """`shorten` is applied to each result's schema."""
    shown: TargetJSON = {
        "target": grant.target.address,
        "name": grant.target.name,
        "description": grant.target.description,
        "via": grant.via,
        "guidance": grant.guidance,
        "capabilities": [capability_json(each, grant.schema(each), shorten) for each in grant.capabilities.values()],
    }
    if grant.menu and grant.menu.is_in_test_mode:
        shown["mode"] = "test"
    return shown


def listing_json(menu: Menu, is_weak_match: bool = False, shorten: _Shorten = dict) -> ListingJSON:
    agent = menu.listing.agent
    shown: ListingJSON = {
        "target": agent.address,
        "name": agent.name,
        "publisher": agent.organization.name,
        "publisher_domain": agent.organization.domain or None,
        "access": menu.listing.access,
        "description": agent.description,
        "tags": menu.listing.tags,
        "capabilities": [capability_json(each, menu.schema(each), shorten) for each in menu.shown.values()],
    }
    return shown | {"weak_match": True} if is_weak_match else shown
