"""What serves an agent's test calls."""

from collections.abc import Iterator
from functools import partial
from typing import Annotated, Any

from django.db.models import prefetch_related_objects
from pydantic import Field

from accounts.models import Agent
from accounts.parts.base import Item, Part, filled
from accounts.parts.permissions import NAMES, Permission, Safeguard
from accounts.parts.plans import Plan
from accounts.parts.stored import Stored
from accounts.principals import Principal
from delegation.actions import connections
from delegation.models import Connection
from delegation.parts.upstreams import UPSTREAMS
from drivethru.actions import sandboxes
from drivethru.models import Binding
from marketplace.lib.text import jsonio


def _load_sandboxes(stored: Stored) -> None:
    prefetch_related_objects(stored.agents, "sandbox")


def _makes_calls(sandbox: Agent) -> bool:
    wiring = (model.objects.filter(agent=sandbox).exists() for model in (Binding, Connection))
    return bool(sandbox.open_discovery) or any(wiring)


def _addresses(upstreams: Any) -> list[str]:
    return sorted(jsonio.digest(each.source.address) for each in upstreams)


def _has_new_upstream(agent: Agent, earlier_addresses: list[str]) -> bool:
    return not set(_addresses(UPSTREAMS.of(agent))) <= set(earlier_addresses)


class Sandbox(Part[Agent]):
    key, belongs_to = "sandbox", Agent
    address_keys, capability_references, customer_data = ("sandbox",), (), None

    def manifest_fields(self) -> dict[str, Any]:
        return {
            "sandbox": Annotated[str, Field(description="A colleague, `self`, or empty for none.")],
            "honours_tests": Annotated[bool, Field(description="Its code changes nothing live in a test call.")],
        }

    def save(self, plan: Plan[Agent]) -> None:
        if plan.spec.honours_tests is not None:
            sandboxes.set_honours_tests(plan.actor, plan.owner, plan.spec.honours_tests)
        if plan.spec.sandbox is not None:
            with plan.problems_at("sandbox"):
                sandboxes.set_sandbox(plan.actor, plan.owner, plan.spec.sandbox)

    def export(self, stored: Stored, reader: Principal, owner: Agent) -> dict[str, Any]:
        stored.once(_load_sandboxes)
        return filled(sandbox=sandboxes.name_of(owner), honours_tests=owner.honours_tests or None)

    def move(self, entry: dict[str, Any], old_slug: str, new_slug: str) -> None:
        if "/" in (entry.get("sandbox") or ""):  # A bare name is a colleague's, even if the organization has it too.
            super().move(entry, old_slug, new_slug)

    def items(self, stored: Stored, owner: Agent) -> list[Item]:
        return []

    def listed(self, plan: Plan[Agent]) -> set[str]:
        return set()

    def delete(self, owner: Agent) -> None:
        sandboxes.tell_of_deletion(owner)

    def permissions(self, stored: Stored, owner: Agent) -> Iterator[Permission]:
        stored.once(_load_sandboxes)
        if owner.sandbox and not owner.is_own_sandbox:
            sandbox = owner.sandbox
            text = f"{sandbox} becomes a sandbox, so every call that it makes with its own key is a test from now on."
            yield Safeguard(("sandbox", sandbox.pk), cuts_off=text, only_if=partial(_makes_calls, sandbox))
        if not (owner.is_own_sandbox and owner.honours_tests):
            return
        upstreams = stored.rows(UPSTREAMS, owner)
        addresses = _addresses(upstreams)
        text = f"{owner} takes no test orders until you say that its new source honours tests too."
        yield Permission(("honours tests",), cuts_off=text, only_if=partial(_has_new_upstream, owner, addresses))
        text = f"Test orders at {owner} go to its live sources, where they are real unless those honour tests."
        yield Permission(("serves own tests",), text, bounds={"sources": frozenset(addresses)}, is_evident=True)
        for each in upstreams:
            text = f"Test orders at {owner} also go to its new {NAMES}, where they are real unless it honours tests."
            key = ("tests reach", jsonio.digest(each.source.address))
            yield Permission(key, text, name=each.source.label, within=("honours tests",), needs_acceptance=True)

    def warnings(self, owner: Agent) -> list[str]:
        return connections.sandbox_warnings(owner)
