"""The tools that say what there is to call. A function's docstring is what a model reads about it."""

from collections.abc import Iterator
from typing import Any

from pydantic import Field

from delegation import outside_words, policy
from delegation.engine.requests import Request, Words
from delegation.serializers.offers import CapabilityJSON, capability_json, listings_json, target_json
from delegation.tools import results
from delegation.tools.base import Use
from drivethru import grants, search
from drivethru.protocol import result_schemas, schemas
from drivethru.search import stemming
from marketplace.lib.text import sizes

_BYTES_IN_FULL = 8000
"""A list has its descriptions and schemas while all of it fits in this."""
_BYTES_OF_A_PAGE = 32_000
_BYTES_LOADED = 2**18
_MOST_TARGETS, _MOST_LISTINGS = 100, 10
_CAPABILITIES_OF_A_TARGET, _CAPABILITIES_OF_A_LISTING, _ARGUMENTS = 50, 6, 30
_DESCRIPTION = 200


class ListTargets(Request):
    query: Words = Field(default="", description="Keeps those that have one of these words.")
    offset: int = Field(default=0, ge=0, le=10**6, description="The `next` of the page before.")


class Describe(Request):
    target: Words
    name: Words | None = Field(default=None, description="A capability. Left out, you get them all.")


class Search(Request):
    query: Words
    offset: int = Field(default=0, ge=0, le=10**6)


def _size(value: Any) -> int:
    return len(results.as_text(value).encode())


def _brief(capability: CapabilityJSON) -> dict[str, Any]:
    names = list(schemas.properties(capability["input_schema"]))[:_ARGUMENTS]
    rest = results.if_set({"price": capability.get("price"), "arguments": names})
    return {"name": capability["name"], "effect": capability["effect"], **rest}


def _in_full(capability: CapabilityJSON) -> dict[str, Any]:
    return results.if_set({**capability, "approval": capability["approval"] != "never" and capability["approval"]})


def _shortened(whole: dict[str, Any], most: int | None, wanted: set[str] | None = None) -> dict[str, Any]:
    """A target or a listing without schemas. If it has too many capabilities, those with a wanted word are kept."""
    every = whole["capabilities"]
    if wanted and every[most:]:
        every = sorted(every, key=lambda each: wanted.isdisjoint(_stems(each["name"], each["description"])))
    shown = whole | {"capabilities": [_brief(each) for each in every[:most]]}
    shown["description"] = results.clipped(whole["description"], _DESCRIPTION)
    return shown | results.if_set({"more_capabilities": len(every[most:]) or None if most else None})


def _whole(whole: dict[str, Any]) -> dict[str, Any]:
    return whole | {"capabilities": [_brief(each) | _in_full(each) for each in whole["capabilities"]]}


def _stems(*texts: str) -> set[str]:
    return set(stemming.stems(stemming.spaced(" ".join(texts))))


def _target(use: Use, granted: policy.Grant) -> dict[str, Any]:
    """Our own guidance comes first, and whatever follows the mark is the target's."""
    shown: dict[str, Any] = dict(target_json(granted, result_schemas.outline))
    ours = {key: shown.pop(key) for key in ("target", "via", "guidance", "mode") if key in shown}
    return ours | outside_words.mark(granted.outside_source(use.actor.organization.pk)) | shown


def _targets_from(use: Use, offset: int) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each target with its place among the wired agents. It loads a few at a time."""
    while agents := list(policy.wired_agents(use.actor)[offset : offset + _MOST_TARGETS]):
        agents = agents[
            : sizes.count_fitting(grants.bytes_of_capabilities([each.pk for each in agents]), _BYTES_LOADED)
        ]
        places = {each.pk: offset + index for index, each in enumerate(agents)}
        yield from ((places[each.target.pk], _target(use, each)) for each in policy.targets(use.actor, agents))
        offset += len(agents)


def _has_any(target: dict[str, Any], wanted: set[str]) -> bool:
    own = [target[key] for key in ("target", "name", "description", "guidance")]
    of_capabilities = (_stems(each["name"], each["description"]) for each in target["capabilities"])
    return not wanted.isdisjoint(_stems(*own)) or not all(map(wanted.isdisjoint, of_capabilities))


def list_targets(use: Use, given: ListTargets) -> dict[str, Any]:
    """The agents that you may call, with your organization's `guidance` and their capabilities. A long list leaves
    out the schemas, which describe gives."""
    wanted, found, short, following, size = _stems(given.query), [], list[Any](), None, 0
    for place, target in _targets_from(use, given.offset):
        if wanted and not _has_any(target, wanted):
            continue
        if size >= _BYTES_OF_A_PAGE or len(short) == _MOST_TARGETS:
            following = place
            break
        found.append(target)
        short.append(_shortened(target, _CAPABILITIES_OF_A_TARGET, wanted))
        size += _size(short[-1])
    fits_whole = size < _BYTES_IN_FULL and _size(whole := list(map(_whole, found))) <= _BYTES_IN_FULL
    return {"results": whole if fits_whole else short, "next": following}


def describe(use: Use, given: Describe) -> dict[str, Any]:
    """One target, or one of its capabilities, in full and with its schemas."""
    granted = policy.grant(use.actor, given.target)
    if granted.via == "discovery":
        use.note_outside_words(granted.target.address)  # No person has accepted these words.
    if given.name:
        capability = granted.capability(given.name.strip())
        shown = capability_json(capability, granted.schema(capability), result_schemas.outline)
        return outside_words.mark(granted.outside_source(use.actor.organization.pk)) | _in_full(shown)
    target = _target(use, granted)
    if _size(whole := target | {"capabilities": list(map(_in_full, target["capabilities"]))}) <= _BYTES_LOADED:
        return whole
    return {"notice": "It is too large to show whole. Give a name."} | _shortened(target, None)


def search_directory(use: Use, given: Search) -> dict[str, Any]:
    """Search the public directory of other organizations' agents. `record` is what this site has measured. A
    `weak_match` may well not do what you need."""
    policy.check_discovery(use.actor)
    organization, wanted = use.actor.organization, _stems(given.query)
    matches = search.search(search.directory(organization), given.query)[given.offset :]
    weights = grants.bytes_of_capabilities([each.listing_id for each in matches[:_MOST_LISTINGS]])
    offers = search.offers(matches[: sizes.count_fitting(weights, _BYTES_LOADED)], organization)
    found = [
        outside_words.mark(each["target"]) | each for each in listings_json(use.actor, offers, result_schemas.outline)
    ]
    use.note_outside_words(outside_words.DIRECTORY if found else "")

    def page(listings: list[dict[str, Any]]) -> dict[str, Any]:
        return {
            "results": listings,
            "next": given.offset + len(listings) if listings and matches[len(listings) :] else None,
        }

    if _size(whole := page(list(map(_whole, found)))) <= _BYTES_IN_FULL:
        return whole
    short = [_shortened(each, _CAPABILITIES_OF_A_LISTING, wanted) for each in found]
    while short[1:] and _size(page(short)) > _BYTES_IN_FULL:
        short.pop()
    return page(short)
