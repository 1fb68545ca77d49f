"""The manifest's keys, put together from what each part declares. The management routes take the same shapes."""

from typing import Any

from pydantic import create_model

from accounts.models import Agent, Organization
from accounts.parts import registry
from delegation.parts.field_types import Slug
from marketplace.lib.validation.specs import Spec


def _keys_of(owner_model: type[Agent] | type[Organization]) -> type[Spec]:
    """Every key is optional, and one that is left out keeps its stored value."""
    fields: dict[str, Any] = {
        key: (annotation | None, None)
        for part in registry.parts_of(owner_model)
        for key, annotation in part.manifest_fields().items()
    }
    return create_model(f"{owner_model.__name__}Keys", __base__=Spec, **fields)


class AgentChanges(_keys_of(Agent)):  # type: ignore[misc]
    pass


class AgentSpec(AgentChanges):
    slug: Slug


class OrganizationChanges(_keys_of(Organization)):  # type: ignore[misc]
    agents: list[AgentSpec] | None = None


class OrganizationSpec(OrganizationChanges):
    slug: Slug


class Manifest(Spec):
    organizations: list[OrganizationSpec]


def moved(spec: OrganizationSpec, slug: str) -> OrganizationSpec:
    """The same set-up for an organization with another slug. Each address of its own moves with it."""
    entry = spec.given()
    for part in registry.all_parts():
        for owner in [entry] if part.belongs_to is Organization else entry.get("agents") or []:
            part.move(owner, spec.slug, slug)
    result: OrganizationSpec = OrganizationSpec.model_validate(entry | {"slug": slug})
    return result
