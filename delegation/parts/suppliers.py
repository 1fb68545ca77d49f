"""An organization's outside suppliers. Each has sources and capabilities as an agent does, through those same parts."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from django.db.models import F
from pydantic import Field

from accounts import access, names
from accounts.models import Agent, Organization
from accounts.parts.base import filled, says_the_same
from accounts.parts.lists import ListPart
from accounts.parts.permissions import BEFORE, Permission
from accounts.parts.plans import Plan
from accounts.parts.problems import Problem
from accounts.parts.raw_entries import RawEntry
from accounts.parts.stored import OwnedRows, Stored
from accounts.principals import Principal
from delegation.actions import suppliers
from delegation.parts.capabilities import Capabilities, CapabilitySpec
from delegation.parts.capability_rows import CAPABILITIES, key_of
from delegation.parts.field_types import Name, Slug
from delegation.parts.upstreams import UPSTREAMS, Upstreams
from delegation.runner import supplier_sources
from drivethru.kinds.a2a import A2ASpec
from drivethru.kinds.api import APISpec
from drivethru.kinds.mcp import MCPServerSpec
from drivethru.models import Capability
from marketplace.lib.errors import invalid
from marketplace.lib.validation.specs import Spec

_SOURCES, _CAPABILITIES = Upstreams(), Capabilities()


class SupplierChanges(Spec):
    name: Name | None = None
    description: str | None = None
    a2a: A2ASpec | None = None
    mcp_servers: list[MCPServerSpec] | None = None
    apis: list[APISpec] | None = None
    capabilities: dict[str, CapabilitySpec] | None = None
    honours_tests: bool | None = Field(default=None, description="It places no real order for a call marked as a test.")


class SupplierSpec(SupplierChanges):
    slug: Slug


def supplier_entry(stored: Stored, reader: Principal, supplier: Agent) -> dict[str, Any]:
    """A supplier as a manifest writes it, without secrets. `stored` must have it among its agents."""
    about = filled(name=supplier.name, description=supplier.description, honours_tests=supplier.honours_tests or None)
    parts = _SOURCES.export(stored, reader, supplier) | _CAPABILITIES.export(stored, reader, supplier)
    return {"slug": supplier.slug} | about | parts


def _rows_of_suppliers(stored: Stored) -> Stored:
    everyone = [each for owner in stored.organizations for each in stored.rows(Suppliers.owned_rows, owner)]
    return Stored(everyone, with_contents=stored.with_contents)


def _as_listing_on_another_site(plan: Plan[Organization], entry: SupplierSpec) -> SupplierSpec:
    """Orders cross between sites over A2A, even if the URL that was given is that of the listing's MCP endpoint."""
    servers = entry.mcp_servers or []
    if len(servers) == 1 and servers[0].url and not entry.a2a:
        signing_in = servers[0].given("url", "token", "headers")
        if supplier_sources.is_listing_on_another_site(plan.run.person, signing_in):
            return entry.model_copy(update={"a2a": A2ASpec(**signing_in), "mcp_servers": None})
    return entry


def _counted_price(supplier: Agent, capability: Capability) -> Permission:
    """Budgets and tiers count the price that the buyer has stated, so a lower one, or none, lets more through."""
    price = capability.price
    bounds: dict[str, Any] = {f"priced in {price['currency']}": 0} if price else {}
    bounds |= {"discount": -float(price["fixed"])} if "fixed" in price else {}
    now = f"“{capability.price_in_words or 'No price'}”"
    text = f"The price of {capability} at {supplier} goes from “{BEFORE}” to {now}, which your budgets and tiers count."
    key = ("stated price", key_of(capability))
    return Permission(key, widens=text, description=capability.price_in_words, bounds=bounds, is_evident=True)


class Suppliers(ListPart[Organization, Agent, SupplierSpec]):
    key, noun, belongs_to = "suppliers", "supplier", Organization
    entry_spec, identity_keys, limit = SupplierSpec, ("slug",), suppliers.MAX_SUPPLIERS
    owned_rows = OwnedRows(access.live_agents().annotate(buyer_id=F("organization__supplies")), "buyer_id")
    address_keys, capability_references, customer_data = (), (), None

    def check(self, entry: RawEntry) -> Iterator[Problem]:
        yield from super().check(entry)
        for each in entry.entries(self.key):
            yield from _SOURCES.check(each)
            for name in each.mapping("capabilities").data:
                if (settings := each.mapping("capabilities").mapping(name)).data.get("approval") is not None:
                    words = "Nobody approves for an outside supplier. To be asked first, use confirm in the binding."
                    yield settings.problem(words, "approval")
        if entry.peers and self.key in entry.data:
            listed = {each.word("slug"): each.data for each in entry.entries(self.key)}
            for binding in (each for agent in entry.entries("agents") for each in agent.entries("bindings")):
                among_suppliers = replace(binding, peers={entry.address + names.SUPPLIERS: listed})
                yield from among_suppliers.missing_peer(binding.word("drive_thru"), "drive_thru")

    def prepare(self, plans: list[Plan[Organization]]) -> None:
        for plan in plans:
            known = {each.slug: each for each in self.owned_rows.of(plan.existing)} if plan.existing else {}
            plan.prepared[self.key] = {
                entry.slug: Plan[Agent](
                    plan.run,
                    (*plan.at, self.key, index),
                    names.supplier_address(plan.address, entry.slug),
                    _as_listing_on_another_site(plan, entry),
                    known.get(entry.slug),
                )
                for index, entry in enumerate(self.entries(plan))
            }
        _SOURCES.prepare([each for plan in plans for each in plan.prepared[self.key].values()])

    def is_unchanged(self, plan: Plan[Organization], exported: dict[str, Any]) -> bool:
        entries = {each["slug"]: each for each in exported.get(self.key, [])}
        return not (plan.options.prune and self.entries(plan)) and all(
            slug in entries
            and says_the_same({key: each.given.get(key) for key in ("name", "description")}, entries[slug])
            and each.spec.honours_tests in (None, entries[slug].get("honours_tests", False))
            and all(part.is_unchanged(each, entries[slug]) for part in (_SOURCES, _CAPABILITIES))
            for slug, each in plan.prepared[self.key].items()
        )

    def save_entry(self, plan: Plan[Organization], entry: SupplierSpec) -> None:
        own, actor = plan.prepared[self.key][entry.slug], plan.actor
        defaults = {} if own.existing else own.defaults
        name = entry.name or defaults.get("name")
        own.actor, own.owner = actor, own.existing or suppliers.create_supplier(actor, slug=entry.slug, name=name)
        description = defaults.get("description") if entry.description is None else entry.description
        suppliers.describe(actor, own.owner, name=name, description=description)
        _SOURCES.save(own)
        with suppliers.changed_by_buyer(actor, own.owner):
            _CAPABILITIES.save(own)
        for part in (_SOURCES, _CAPABILITIES) if plan.options.prune else ():
            for item in part.items(Stored.of(own.owner), own.owner):
                if item.name not in part.listed(own):
                    item.remove(actor)
        if entry.honours_tests is not None:
            suppliers.set_honours_tests(actor, own.owner, entry.honours_tests)
        if not (plan.run.problems or UPSTREAMS.of(own.owner).exists()):
            raise invalid("Say where this supplier is, with apis, mcp_servers or a2a.")

    def is_pruned(self, plan: Plan[Organization]) -> bool:
        """A removed supplier cannot come back, so suppliers go only if the file has a list of them at all."""
        return plan.spec.suppliers is not None

    def export_entry(self, stored: Stored, reader: Principal, row: Agent) -> dict[str, Any]:
        return supplier_entry(stored.once(_rows_of_suppliers), reader, row)

    def preview(self, stored: Stored, reader: Principal, owner: Organization) -> dict[str, Any]:
        inner = stored.once(_rows_of_suppliers)
        return {
            f"supplier {each.slug}": {"name": each.name, "description": each.description}
            | {"honours_tests": each.honours_tests}
            | _SOURCES.preview(inner, reader, each)
            | _CAPABILITIES.preview(inner, reader, each)
            for each in self.rows(stored, owner)
        }

    def remove(self, actor: Principal, owner: Organization, row: Agent) -> None:
        suppliers.remove_supplier(actor, row)

    def delete(self, owner: Organization) -> None:
        for each in self.owned_rows.of(owner):
            suppliers.remove_supplier(Principal.command_line(owner), each)

    def permissions(self, stored: Stored, owner: Organization) -> Iterator[Permission]:
        inner = stored.once(_rows_of_suppliers)
        for supplier in self.rows(stored, owner):
            if supplier.honours_tests:
                text = f"Test orders go to {supplier}, where they are real unless it honours tests."
                yield Permission(("tests at supplier", supplier.pk), text, is_evident=True)
            yield from (each for each in _CAPABILITIES.permissions(inner, supplier) if each.key[0] == "effect")
            for each in inner.rows(CAPABILITIES, supplier):
                if not each.is_at_another_site:
                    yield _counted_price(supplier, each)

    def warnings(self, owner: Organization) -> Iterator[str]:
        for supplier in self.owned_rows.of(owner).order_by("slug"):
            yield from _SOURCES.warnings(supplier)
            yield from _CAPABILITIES.warnings(supplier)
            yield from supplier_sources.warnings(supplier)
