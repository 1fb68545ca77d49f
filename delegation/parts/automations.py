"""An agent's schedules, triggers and hooks."""

from collections.abc import Hashable, Iterator
from typing import Any

from django.db.models import Q

from accounts.models import Agent
from accounts.parts import capability_references
from accounts.parts.base import HiddenValue, filled
from accounts.parts.lists import ListPart
from accounts.parts.permissions import NAMES, Permission, Safeguard
from accounts.parts.plans import Plan
from accounts.parts.stored import OwnedRows, Stored
from accounts.principals import Principal
from delegation.automation import automations
from delegation.models import HOOK, TRIGGER, Automation, Firing
from delegation.parts.capability_rows import key_at


def automation_entry(row: Automation) -> dict[str, Any]:
    when = ("cron", "timezone", "scheme", "before", "after", "on")
    keys = ("name", *when, "target", "capability", "message", "arguments", "chat_tools")
    return filled(**{key: getattr(row, key) for key in keys}, paused=row.paused or None)


def _rename_chat_tools(agent: Agent, names: dict[str, str]) -> None:
    full_names = {f"{agent}:{old}": f"{agent}:{new}" for old, new in names.items()}
    with_tools = Automation.objects.filter(kind=TRIGGER).exclude(chat_tools=[])
    capability_references.columns(lambda _: with_tools, "chat_tools")(agent, full_names)


class Automations(ListPart[Agent, Automation, Any]):
    belongs_to, identity_keys, limit = Agent, ("name",), automations.MAX_EACH
    address_keys: tuple[str, ...] = ("target", "chat_tools")
    customer_data = None

    def __init__(self, kind: str) -> None:
        self.key, self.noun, self.entry_spec = f"{kind}s", kind, automations.SPECS[kind]
        rows = Automation.objects.filter(kind=kind)
        self.owned_rows = OwnedRows(rows.select_related("agent__organization"))
        calling = capability_references.columns(
            lambda agent: rows.filter(Q(agent=agent, target="") | Q(target=agent.address)), "capability"
        )
        self.capability_references = (calling, _rename_chat_tools) if kind == TRIGGER else (calling,)

    def save_entry(self, plan: Plan[Agent], entry: Any) -> None:
        if secret := automations.save(plan.actor, plan.owner, self.noun, **entry.given()):
            plan.run.result.secrets[f"{plan.owner}/triggers/{entry.name}"] = secret

    def export_entry(self, stored: Stored, reader: Principal, row: Automation) -> dict[str, Any]:
        return automation_entry(row)

    def hidden_in_preview(self, row: Automation) -> dict[str, Any]:
        return {"secret": HiddenValue.of(row.secret)} if row.kind == TRIGGER else {}

    def is_entry_unchanged(self, given: dict[str, Any], exported: dict[str, Any]) -> bool:
        return given == exported  # Saving a trigger that has lost its secret makes a new one.

    def overlap_key(self, row: Automation) -> Hashable:
        return row.target, row.capability

    def remove(self, actor: Principal, owner: Agent, row: Automation) -> None:
        automations.remove(actor, row)

    def delete(self, owner: Agent) -> None:
        super().delete(owner)
        Firing.objects.filter(agent=owner, kind=self.noun).delete()

    def permissions(self, stored: Stored, owner: Agent) -> Iterator[Permission]:
        for row in self.rows(stored, owner):  # A paused one counts too, since no export could resume it.
            text = f"The {self.noun} {row.name} of {owner} makes calls with nobody there."
            yield Permission((self.noun, row.name), text, is_evident=True)
            for full_name in row.chat_tools:
                address, _, name = full_name.partition(":")
                text = f"Whoever sends to the trigger {row.name} of {owner} can have its model use {NAMES}."
                key = (self.noun, row.name, address, key_at(stored, address, name))
                yield Permission(key, text, name=full_name, is_evident=True)

    def warnings(self, owner: Agent) -> Iterator[str]:
        for row in self.owned_rows.of(owner).filter(paused=False).order_by("id"):
            if refusal := automations.refusal(row):
                yield f"The call of {row} would be refused. {refusal.detail}"


def _rename_in_hooks(agent: Agent, names: dict[str, str]) -> None:
    every_hook = Automation.objects.filter(kind=HOOK)
    full_names = {f"{agent}:{old}": f"{agent}:{new}" for old, new in names.items()}
    capability_references.columns(lambda _: every_hook.filter(agent=agent), "before", "after")(agent, names)
    capability_references.columns(lambda _: every_hook, "before", "after")(agent, full_names)


class Hooks(Automations):
    address_keys = ("target", "before", "after")

    def __init__(self) -> None:
        super().__init__(HOOK)
        self.capability_references = (*self.capability_references, _rename_in_hooks)

    def overlap_key(self, row: Automation) -> Hashable:
        return row.target, row.capability, *row.before, *row.after

    def delete(self, owner: Agent) -> None:
        self.owned_rows.of(owner).delete()  # Its runs stay, as they do when one hook is removed.

    def permissions(self, stored: Stored, owner: Agent) -> Iterator[Permission]:
        for row in self.rows(stored, owner):
            if row.after:
                text = f"The hook {row.name} of {owner} makes calls with nobody there."
                yield Permission((HOOK, row.name), text, is_evident=True)
            for calls in () if row.paused else row.before:
                address, _, name = calls.rpartition(":")
                text = f"The hook {row.name} of {owner} no longer checks {NAMES}."
                key = (HOOK, row.name, address, key_at(stored, address or owner.address, name))
                yield Safeguard(key, text, name="every call" if calls == "*" else calls, is_evident=True)
