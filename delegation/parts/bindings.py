"""The drive-thrus that an agent is bound to, and on which conditions."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Annotated, Any

from pydantic import Field

from accounts import names, notices
from accounts.models import Agent
from accounts.parts import capability_references
from accounts.parts.base import filled, whole_if_possible
from accounts.parts.lists import ListPart
from accounts.parts.permissions import NAMES, Permission, Safeguard
from accounts.parts.plans import Plan
from accounts.parts.problems import Problem
from accounts.parts.raw_entries import RawEntry
from accounts.parts.stored import OwnedRows, Stored
from accounts.principals import Principal
from delegation.parts.capability_rows import key_at
from delegation.parts.field_types import if_not_found
from drivethru import grants
from drivethru.actions import accepting_terms, bindings
from drivethru.models import Binding
from marketplace.lib.errors import Refusal
from marketplace.lib.text import human_input
from marketplace.lib.validation.specs import Spec, as_typed, checked


def _clean_address(text: str) -> str:
    organization, slash, agent = text.partition("/")
    if not slash:
        raise ValueError("Write the address as organization/agent")
    return f"{names.clean_first_part(organization)}/{names.clean_slug(agent)}"


_Percent = Annotated[float, as_typed(human_input.percent), Field(ge=0, le=bindings.MAX_TOLERANCE_PERCENT)]


class BindingSpec(Spec):
    drive_thru: Annotated[str, checked(_clean_address)]
    capabilities: list[str] | None = None
    confirm: list[str] | None = None
    chat_tools: list[str] | None = Field(default=None, description="What a hosted model may use for an outsider.")
    tolerance_percent: _Percent | None = Field(
        default=None, description="Rises up to this share of a quote are agreed."
    )
    guidance: str | None = None


def _tell_buyers_of_rename(agent: Agent, new_names: dict[str, str]) -> None:
    for binding in Binding.objects.filter(target=agent).select_related("agent"):
        if used := ", ".join(f"{old} is now {new_names[old]}" for old in binding.toggles if old in new_names):
            text = f"At {agent}, {used}. The toggles and approvals of {binding.agent} follow, but its code may not."
            notices.raise_notice(binding.agent, "renamed", agent, text, binding.agent.get_absolute_url())


def _has_open_discovery(agent: Agent) -> bool:
    return Agent.objects.filter(pk=agent.pk, deleted=False).exclude(open_discovery="").exists()


class Bindings(ListPart[Agent, Binding, BindingSpec]):
    key, noun, preview_preposition, belongs_to = "bindings", "binding", "to", Agent
    entry_spec, identity_keys, limit = BindingSpec, ("drive_thru",), None
    owned_rows = OwnedRows(Binding.objects.select_related("target"))
    address_keys, customer_data = ("drive_thru",), None
    capability_references = (
        _tell_buyers_of_rename,
        capability_references.columns(
            lambda agent: Binding.objects.filter(target=agent), "toggles", "confirm", "chat_tools"
        ),
    )

    def row_name(self, row: Binding) -> str:
        return row.target.address

    def check(self, entry: RawEntry) -> Iterator[Problem]:
        yield from super().check(entry)
        for each in entry.entries(self.key):
            address = each.word("drive_thru")
            refusals = each.refusals(partial(bindings.check, entry.address, address), "drive_thru")
            yield from refusals or each.missing_peer(address, "drive_thru")
            if not refusals and (peer := each.peer(address)) is not None and "drive_thru" not in peer:
                yield each.problem(f"{address} has no drive_thru, so nothing can bind to it.", "drive_thru")

    def file_warnings(self, address: str, spec: Any, agents_in_file: Mapping[str, Any]) -> Iterator[str]:
        for each in (each for each in spec.bindings or [] if each.capabilities is None):
            yield f"{address} lists no capabilities for {each.drive_thru}. A new binding starts with none."

    def save_entry(self, plan: Plan[Agent], entry: BindingSpec) -> None:
        agent, address = plan.owner, entry.drive_thru
        stored = self.owned_rows.of(agent).filter(target__address=address).first()
        offer = stored and grants.offer_to(stored.target, agent.organization_id)
        if stored and not (offer and offer.is_visible and stored.target.organization.is_active):
            plan.warn(f"{address} is no longer available, so {agent} keeps its binding as it is.")
            return
        settings = {key: value for key, value in entry.given().items() if key != "drive_thru"}
        try:
            with if_not_found(f"There is no drive-thru {address} that {plan.actor.organization} may see."):
                binding = bindings.bind(plan.actor, agent, address, **settings)
        except Refusal as refusal:
            if not plan.options.is_rebuild:
                raise
            plan.warn(f"{agent} is not bound to {address}. {refusal.detail} Ask its publisher, and apply this again.")
            return
        if offer and plan.options.accept_changes and (pending := offer.pending_changes(binding)):
            accepting_terms.accept_changes(plan.actor, binding, pending.digests)
            plan.warn(f"{agent} accepts the change to {', '.join(pending.subjects)} at {address}.")

    def export_entry(self, stored: Stored, reader: Principal, row: Binding) -> dict[str, Any] | None:
        if row.target.deleted:
            return None
        return {"drive_thru": row.target.address, "capabilities": list(row.toggles)} | filled(
            confirm=row.confirm,
            chat_tools=row.chat_tools,
            guidance=row.guidance,
            tolerance_percent=whole_if_possible(row.tolerance_percent) or None,
        )

    def remove(self, actor: Principal, owner: Agent, row: Binding) -> None:
        bindings.unbind(actor, row)

    def permissions(self, stored: Stored, owner: Agent) -> Iterator[Permission]:
        for row in self.rows(stored, owner):
            target = row.target.address
            text = f"{owner} has open discovery, so without its binding it can still call {target}, on any terms."
            is_open = partial(_has_open_discovery, owner)
            yield Safeguard(("binding", target), text, only_if=is_open, needs_acceptance=bool(row.confirm))
            for name in row.toggles:
                toggle = ("toggle", target, key_at(stored, target, name))
                yield Permission(toggle, f"{owner} can use {NAMES} at {target}.", name=name, is_evident=True)
                if name not in row.confirm:
                    text = f"{owner} no longer asks you before {NAMES} at {target}."
                    yield Permission((*toggle, "unconfirmed"), text, name=name, within=toggle)
                if name in row.chat_tools:
                    text = f"Any outsider can have {owner} use {NAMES} at {target}, on your account."
                    yield Permission((*toggle, "for outsiders"), text, name=name)
            if percent := row.tolerance_percent:
                text = f"{target} can raise the price of an order by {owner} by up to {percent:g}% without asking you."
                yield Permission(("tolerance", target), text, bounds={"percent": float(percent)})

    def warnings(self, owner: Agent) -> Iterator[str]:
        for binding in self.owned_rows.of(owner).order_by("id"):
            offer = grants.offer_to(binding.target, owner.organization_id)
            if offer and offer.is_visible and (pending := offer.pending_changes(binding)):
                opening = f"{binding.target} changed {', '.join(pending.subjects)} for {owner}."
                yield " ".join([opening, *pending.consequences(), "--accept-changes accepts that."])
