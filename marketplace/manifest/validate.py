"""Checking a manifest offline. It works on the raw values, so that one mistake hides no other."""

from collections.abc import Iterator
from typing import Any

from pydantic import ValidationError

from drivethru.actions.listings import chat_warning
from marketplace.lib import validation
from marketplace.manifest.problems import Invalid, Location, Problem
from marketplace.manifest.spec import Manifest

_IDENTITIES = {"mcp_servers": "name", "connections": "agent", "bindings": "drive_thru"}


def validate(data: Any, earlier: list[Problem], *, peers: bool) -> Manifest:
    """With `peers`, whatever the file names in its own organizations must be in the file."""
    problems, manifest = list(earlier), None
    if not isinstance(data, dict):
        raise Invalid([Problem((), "A manifest starts with 'organizations:', and a list of them.")])
    try:
        manifest = Manifest.model_validate(data)
    except ValidationError as error:
        reported = {each.location for each in problems}
        problems += [Problem(at, text) for at, text in validation.problems(Manifest, error) if at not in reported]
    problems += _across(data, peers)
    if problems or manifest is None:
        raise Invalid(problems)
    return manifest


def _entries(parent: Any, key: str, at: Location) -> list[tuple[Location, dict[str, Any]]]:
    listed = parent.get(key) if isinstance(parent, dict) else None
    entries = enumerate(listed if isinstance(listed, list) else [])
    return [((*at, key, index), each) for index, each in entries if isinstance(each, dict)]


def _word(entry: dict[str, Any], key: str) -> str:
    return str(entry.get(key) or "").strip().lower()


def _repeats(parent: Any, key: str, identity: str, at: Location) -> Iterator[Problem]:
    seen = set()
    for where, entry in _entries(parent, key, at):
        if (name := _word(entry, identity)) and name in seen:
            yield Problem((*where, identity), f"'{name}' is listed twice.")
        seen.add(name)


def _across(data: dict[str, Any], peers: bool) -> Iterator[Problem]:
    organizations = _entries(data, "organizations", ())
    known = {
        _word(organization, "slug"): {_word(agent, "slug"): agent for _, agent in _entries(organization, "agents", ())}
        for _, organization in organizations
    }
    yield from _repeats(data, "organizations", "slug", ())
    for at, organization in organizations:
        yield from _repeats(organization, "agents", "slug", at)
        yield from _repeats(organization, "members", "email", at)
        members = {_word(member, "email") for _, member in _entries(organization, "members", at)}
        for where, agent in _entries(organization, "agents", at):
            yield from check_agent(agent, where)
            yield from _wiring(_word(organization, "slug"), agent, where, known if peers else {})
            for key in ("contacts", "operators") if peers and members else ():
                for index, email in enumerate(agent[key] if isinstance(agent.get(key), list) else []):
                    if str(email).strip().lower() not in members:
                        yield Problem((*where, key, index), f"{email} is not among this organization's members.")


def check_agent(agent: dict[str, Any], at: Location) -> Iterator[Problem]:
    runtimes = [key for key in ("a2a", "model", "connected") if agent.get(key) not in (None, False)]
    if len(runtimes) > 1:
        yield Problem(
            at, f"An agent has at most one of a2a, model and connected, and this has {' and '.join(runtimes)}."
        )
    for key, identity in _IDENTITIES.items():
        yield from _repeats(agent, key, identity, at)
    listing = agent.get("drive_thru")
    yield from _repeats(listing, "customers", "organization", (*at, "drive_thru"))


def _wiring(slug: str, agent: dict[str, Any], at: Location, known: dict[str, dict[str, Any]]) -> Iterator[Problem]:
    own = f"{slug}/{_word(agent, 'slug')}"
    for key, field in (("connections", "agent"), ("bindings", "drive_thru")):
        for where, entry in _entries(agent, key, at):
            name = _word(entry, field)
            address = name if "/" in name or key == "bindings" else f"{slug}/{name}"
            organization, _, peer = address.partition("/")
            if address == own:
                yield Problem((*where, field), f"{own} cannot be wired to itself.")
            elif key == "connections" and organization != slug:
                yield Problem((*where, field), f"{address} is not a colleague. Reach it with a binding.")
            elif peer and organization in known and peer not in known[organization]:
                hint = validation.suggestion(peer, list(known[organization]))
                yield Problem((*where, field), f"There is no agent '{peer}' in {organization}.{hint}")
            elif peer and key == "bindings" and organization in known and "drive_thru" not in known[organization][peer]:
                yield Problem((*where, field), f"{address} has no drive_thru, so nothing can bind to it.")
    for where, server in _entries(agent, "mcp_servers", at) if known else []:
        if not (server.get("url") or server.get("command")):
            yield Problem(where, "Give its url, or a command.")
    for key, needed in (("a2a", "url"), ("model", "name")) if known else ():
        if isinstance(agent.get(key), dict) and not agent[key].get(needed):
            yield Problem((*at, key, needed), "This is required.")


def warnings(manifest: Manifest) -> Iterator[str]:
    for organization in manifest.organizations:
        for agent in organization.agents or []:
            address = f"{organization.slug}/{agent.slug}"
            published = (agent.drive_thru.capabilities if agent.drive_thru else None) or []
            overrides = (agent.capabilities or {}).items()
            risky = [name for name, each in overrides if each.effect == "irreversible" and name in published]
            if (agent.a2a or agent.connected) and "chat" in published and risky:
                yield chat_warning(address, risky)
            if agent.drive_thru and agent.drive_thru.capabilities is None:
                yield f"{address} lists no drive_thru.capabilities. A new drive-thru starts with all of them off."
            for binding in agent.bindings or []:
                if binding.capabilities is None:
                    yield f"{address} lists no capabilities for {binding.drive_thru}. A new binding starts with none."
