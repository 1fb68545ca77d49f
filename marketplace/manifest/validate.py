"""Checking a manifest offline."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from pydantic import ValidationError

from accounts.models import Agent, Organization
from accounts.parts import registry
from accounts.parts.problems import Invalid, Problem
from accounts.parts.raw_entries import RawEntry
from marketplace.lib.validation import parsing
from marketplace.manifest.spec import Manifest


def validate(data: Any, earlier: list[Problem], *, peers: bool) -> Manifest:
    """Parses a manifest, or raises all its problems.

    With `peers`, whatever the file names in its own organizations must be in the file.
    """
    problems, manifest = list(earlier), None
    if not isinstance(data, dict):
        raise Invalid([Problem((), "A manifest starts with 'organizations:', and a list of them.")])
    try:
        manifest = parsing.validated(Manifest, data)
    except ValidationError as error:
        reported = {each.location for each in problems}
        problems += [Problem(at, text) for at, text in parsing.problems(Manifest, error) if at not in reported]
    problems += _check_file(RawEntry(data), peers)
    if problems or manifest is None:
        raise Invalid(problems)
    return manifest


def _check_file(file: RawEntry, peers: bool) -> Iterator[Problem]:
    organizations = file.entries("organizations")
    agents = {
        organization.word("slug"): {agent.word("slug"): agent.data for agent in organization.entries("agents")}
        for organization in organizations
    }
    yield from file.repeats("organizations", "slug")
    for organization in organizations:
        members = frozenset(each.word("email") for each in organization.entries("members"))
        yield from check_organization(replace(organization, peers=agents, members=members) if peers else organization)


def check_organization(organization: RawEntry) -> Iterator[Problem]:
    slug = organization.word("slug")
    yield from organization.repeats("agents", "slug")
    for part in registry.parts_of(Organization):
        yield from part.check(replace(organization, address=slug))
    for agent in organization.entries("agents"):
        for part in registry.parts_of(Agent):
            yield from part.check(replace(agent, address=f"{slug}/{agent.word('slug')}"))


def warnings(manifest: Manifest) -> Iterator[str]:
    agents = {f"{each.slug}/{agent.slug}": agent for each in manifest.organizations for agent in each.agents or []}
    for address, spec in agents.items():
        for part in registry.parts_of(Agent):
            yield from part.file_warnings(address, spec, agents)
