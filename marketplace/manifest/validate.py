"""Checking a manifest offline. It works on the raw values, so that one mistake hides no other."""

from collections.abc import Callable, Iterator
from typing import Any

from pydantic import ValidationError

from delegation.actions import connections
from delegation.models.wiring import names
from delegation.rules import checking
from drivethru import kinds
from drivethru.actions import bindings
from marketplace.lib import validation
from marketplace.lib.errors import Refusal
from marketplace.manifest.problems import Invalid, Location, Problem
from marketplace.manifest.spec import AgentSpec, Manifest

_BY_NAME = [*(each.key for each in kinds.servers()), "knowledge", "skills", "subagents", "schedules", "triggers"]
_IDENTITIES = dict.fromkeys(_BY_NAME, "name") | {"connections": "agent", "bindings": "drive_thru"}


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
        yield from _repeats(organization, "budgets", "name", at)
        members = {_word(member, "email") for _, member in _entries(organization, "members", at)}
        for where, agent in _entries(organization, "agents", at):
            yield from check_agent(agent, where)
            yield from _wiring(_word(organization, "slug"), agent, where, known if peers else {})
            for key in ("contacts", "operators") if peers and members else ():
                for index, email in enumerate(agent[key] if isinstance(agent.get(key), list) else []):
                    if str(email).strip().lower() not in members:
                        yield Problem((*where, key, index), f"{email} is not among this organization's members.")


def check_agent(agent: dict[str, Any], at: Location) -> Iterator[Problem]:
    runtimes = [each.key for each in kinds.runtimes() if agent.get(each.key) not in (None, False)]
    if len(runtimes) > 1:
        yield Problem(at, f"An agent has at most one runtime, and this has {' and '.join(runtimes)}.")
    for key, identity in _IDENTITIES.items():
        yield from _repeats(agent, key, identity, at)
    kind_of: dict[str, str] = {}
    for kind in kinds.servers():
        for where, entry in _entries(agent, kind.key, at):
            if kind_of.setdefault(name := _word(entry, "name"), kind.noun) != kind.noun:
                yield Problem((*where, "name"), f"'{name}' is already the name of this agent's {kind_of[name]}.")
    listing = agent.get("drive_thru")
    yield from _repeats(listing, "customers", "organization", (*at, "drive_thru"))


def _refused(at: Location, rule: Callable[..., None], *given: Any) -> list[Problem]:
    try:
        rule(*given)
    except Refusal as refusal:
        return [Problem(at, refusal.detail)]
    return []


def _wiring(slug: str, agent: dict[str, Any], at: Location, known: dict[str, dict[str, Any]]) -> Iterator[Problem]:
    own = f"{slug}/{_word(agent, 'slug')}"
    for key, field, rule in (("connections", "agent", connections.check), ("bindings", "drive_thru", bindings.check)):
        for where, entry in _entries(agent, key, at):
            name = _word(entry, field)
            address = name if "/" in name or key == "bindings" else f"{slug}/{name}"
            organization, _, peer = address.partition("/")
            if refused := _refused((*where, field), rule, own, address):
                yield from refused
            elif peer and organization in known and peer not in known[organization]:
                hint = validation.suggestion(peer, list(known[organization]))
                yield Problem((*where, field), f"There is no agent '{peer}' in {organization}.{hint}")
            elif peer and key == "bindings" and organization in known and "drive_thru" not in known[organization][peer]:
                yield Problem((*where, field), f"{address} has no drive_thru, so nothing can bind to it.")
    for kind in kinds.KINDS.values() if known else ():
        entries = [((*at, kind.key), agent.get(kind.key))] if kind.is_runtime else _entries(agent, kind.key, at)
        for where, values in entries:
            if isinstance(values, dict):
                yield from _refused(where, kind.check, values)


def warnings(manifest: Manifest) -> Iterator[str]:
    for organization in manifest.organizations:
        for agent in organization.agents or []:
            address = f"{organization.slug}/{agent.slug}"
            yield from (f"A rule of {address} may never fire. {each}" for each in _idle_rules(manifest, agent))
            if agent.drive_thru and agent.drive_thru.capabilities is None:
                yield f"{address} lists no drive_thru.capabilities. A new drive-thru starts with all of them off."
            for binding in agent.bindings or []:
                if binding.capabilities is None:
                    yield f"{address} lists no capabilities for {binding.drive_thru}. A new binding starts with none."


def _idle_rules(manifest: Manifest, agent: AgentSpec) -> Iterator[str]:
    """What the file alone can tell. `apply` checks each rule against the real capabilities and questions too."""
    listed = {f"{each.slug}/{one.slug}": one for each in manifest.organizations for one in each.agents or []}
    bound = {each.drive_thru: each.capabilities for each in agent.bindings or []}
    for approval in (each for each in agent.standing_approvals or [] if each.target):
        target, organization = approval.target, approval.target.partition("/")[0]
        listing = listed[target].drive_thru if target in listed else None
        offered = listing.capabilities if listing else bound.get(target)
        is_known = any(names(target, each) for each in (*listed, *bound))
        if not is_known and (any(names(organization, each) for each in listed) or (bound and not agent.open_discovery)):
            yield f"Its target {target} is neither in this file nor bound."
        elif offered is not None and approval.capability not in offered:
            yield f"{target} offers it no '{approval.capability}'.{validation.suggestion(approval.capability, offered)}"
    for answer in agent.standing_answers or []:
        for item, given in answer.answers.items():
            labelled = (
                each for each in given.selected or [] if checking.looks_like_label(each, answer.labels.get(item, {}))
            )
            yield from map(checking.label_warning, labelled)
