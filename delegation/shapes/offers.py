from typing import Any

from typing_extensions import TypedDict

from delegation.policy import Grant
from drivethru.grants import Menu
from drivethru.models import Capability


class CapabilityJSON(TypedDict):
    name: str
    description: str
    effect: str
    approval: str
    input_schema: dict[str, Any] | None


class TargetJSON(TypedDict):
    target: str
    name: str
    description: str
    via: str
    guidance: str
    capabilities: list[CapabilityJSON]


class ListingJSON(TypedDict):
    target: str
    name: str
    publisher: str
    access: str
    description: str
    tags: list[str]
    capabilities: list[CapabilityJSON]


def capability_json(capability: Capability, schema: dict[str, Any] | None) -> CapabilityJSON:
    return {
        "name": capability.name,
        "description": capability.description,
        "effect": capability.effect,
        "approval": capability.approval,
        "input_schema": schema,
    }


def target_json(grant: Grant) -> TargetJSON:
    return {
        "target": grant.target.address,
        "name": grant.target.name,
        "description": grant.target.description,
        "via": grant.via,
        "guidance": grant.guidance,
        "capabilities": [capability_json(each, grant.schema(each)) for each in grant.capabilities.values()],
    }


def listing_json(menu: Menu) -> ListingJSON:
    agent = menu.listing.agent
    return {
        "target": agent.address,
        "name": agent.name,
        "publisher": agent.organization.name,
        "access": menu.listing.access,
        "description": agent.description,
        "tags": menu.listing.tags,
        "capabilities": [capability_json(each, menu.schema(each)) for each in menu.shown.values()],
    }
