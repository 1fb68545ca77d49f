"""Checking a hook when it is saved. What has not changed is not checked again, so that an export always applies."""

from copy import copy
from typing import Any

from accounts import access
from accounts.principals import Principal
from delegation import policy
from delegation.engine import hooks
from delegation.models import Automation, Status
from drivethru import grants
from drivethru.models import Capability
from drivethru.protocol import schemas, templates
from marketplace.lib.errors import Refusal, invalid
from marketplace.lib.validation.parsing import suggestion

ENDINGS = (Status.COMPLETED.value, Status.FAILED.value, Status.CANCELED.value)
_FIELDS_IN = {"price": ("currency", "quoted", "charged"), "result": ("text", "data", "parts")}


def checked(stored: Automation, given: dict[str, Any]) -> dict[str, Any]:
    """The values to save, with each call named in one way. It raises a refusal if the hook could not work."""
    if given.get("before") and given.get("after"):
        raise invalid("A hook runs either before calls or after them. Make two hooks.", "after")
    if given.get("before") or given.get("after"):  # Giving one drops the other.
        given = {"before": [], "after": []} | ({"on": []} if given.get("before") else {}) | given
    hook = copy(stored)
    vars(hook).update(given)
    stage = "before" if hook.before else "after"
    if not getattr(hook, stage):
        raise invalid("Say which calls it is about, with before or after.", "before")
    if hook.before and hook.on:
        raise invalid("Only a hook that runs after a call can have on.", "on")
    if not hook.capability:
        raise invalid("Name the capability that the hook calls.", "capability")
    named = [_named(hook, each, stage, [*stored.before, *stored.after]) for each in getattr(hook, stage)]
    setattr(hook, stage, list(dict.fromkeys(text for text, _ in named)))
    if any(
        getattr(hook, key) != getattr(stored, key) for key in ("target", "capability", "arguments", "before", "after")
    ):
        called = _called(hook)
        _check_arguments(hook, called)
        for slot in sorted(templates.slots(hook.arguments)):
            _check_slot(hook, slot, [each for _, each in named])
    return given | {stage: getattr(hook, stage)}


def _named(hook: Automation, text: str, stage: str, stored: list[str]) -> tuple[str, Capability | None]:
    """One entry of `before` or `after` as it is stored, and its capability if it names just one that exists."""
    agent, (address, name) = hook.agent, (each.strip() for each in hooks.split(text.strip()))
    address = "" if access.normal(address) == agent.address else access.normal(address)
    text = f"{address}:{name}" if address else name
    try:
        itself = Principal(agent.organization, agent, acts_for="")
        known = policy.grant(itself, address).capabilities if address else grants.capabilities(agent)
    except Refusal:
        known = {}
    if name in known or text in (hooks.EVERYTHING, *stored):
        return text, known.get(name)
    if address:
        advice = suggestion(name, list(known)) or " Bind or connect it first."
        raise invalid(f"{agent} cannot call '{text[:200]}'.{advice}", stage)
    advice = suggestion(name, list(known)) or " For a call that it makes, write org/agent:capability."
    raise invalid(f"{agent} has no capability '{name[:200]}'.{advice}", stage)


def _called(hook: Automation) -> Capability:
    agent, address = hook.agent, hook.target or hook.agent.address
    try:
        known = policy.grant(Principal(agent.organization, agent, acts_for="", runs_hook=True), address).capabilities
    except Refusal:
        raise invalid(f"A hook calls its own agent or a colleague, and {address} is neither.", "target") from None
    if (called := known.get(hook.capability)) is None:
        advice = suggestion(hook.capability, list(known))
        raise invalid(f"{address} has no capability '{hook.capability}'.{advice}", "capability")
    if called.is_chat:
        raise invalid("A hook cannot chat, since it would hand a stranger's words to a trusted model.", "capability")
    if hook.before:
        check_only_reads(called)
    return called


def check_only_reads(called: Capability) -> None:
    if called.effect != "read":
        words = f"A hook that runs before a call must only read, and the effect of {called} is {called.effect}."
        raise invalid(words, "capability")


def _check_arguments(hook: Automation, called: Capability) -> None:
    sent, taken = hook.arguments or {"event": None}, list(schemas.properties(called.input_schema))
    advice = "" if hook.arguments else " With no arguments, a hook is sent just one, named event."
    if missing := sorted(schemas.required(called.input_schema) - sent.keys()):
        raise invalid(f"{called} needs {', '.join(missing)}.{advice}", "arguments")
    takes_others = not taken or (called.input_schema or {}).get("additionalProperties")
    for name in (each for each in sent if each not in taken and not takes_others):
        raise invalid(f"{called} takes no argument '{name[:100]}'.{advice or suggestion(name, taken)}", "arguments")
    try:
        templates.filled(hook.arguments, {})
    except templates.BadSlot as slot:
        words = f"The slot {{{slot.name}}} stands inside a longer text. In a hook, a slot must be a whole value."
        raise invalid(words, "arguments") from None


def _check_slot(hook: Automation, slot: str, watched: list[Capability | None]) -> None:
    first, *path = slot.split(".")
    known = [*hooks.SLOTS, *(hooks.LATER_SLOTS if hook.after else ())]
    if hook.before and (first in hooks.LATER_SLOTS or slot == "price.charged"):
        lacks, advice = (first, "") if first != "price" else ("charge", " Use {price.quoted}.")
        raise invalid(f"A call has no {lacks} before it is sent, so {{{slot}}} cannot be filled.{advice}", "arguments")
    if first not in known:
        advice = suggestion(first, known) or f" The slots are {', '.join(known)}."
        raise invalid(f"There is no slot {{{slot}}}.{advice}", "arguments")
    inside = list(_FIELDS_IN.get(first, ()))
    if first == "arguments":
        described = [list(schemas.properties(each.input_schema)) if each else [] for each in watched]
        inside = [name for each in described for name in each] if all(described) else path[:1]
    if path and path[0] not in inside:
        raise invalid(
            f"There is no slot {{{slot}}}, since {first} has no {path[0]}.{suggestion(path[0], inside)}", "arguments"
        )
