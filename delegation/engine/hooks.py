"""Which hooks are about a call, and what its `before` hooks say. `delegation.automation.hook_calls` makes their calls.

A hook's call starts a chain of its own. So it counts against none of the limits of the call that it is about, and
nothing that the other side can see is changed by it.
"""

from dataclasses import dataclass, field
from typing import Any, TypedDict

from django.dispatch import Signal

from delegation import policy
from delegation.engine.chain import Chain
from delegation.models import HOOK, Automation, Call, Firing, Question, Status
from delegation.serializers.calls import result_of
from drivethru.models import Capability
from drivethru.protocol import templates
from drivethru.protocol.money import Price
from drivethru.protocol.parts import data_of
from marketplace.lib.text import jsonio

BEFORE = "before"
"""The label of a `before` hook's run."""
EVERYTHING = "*"
SLOTS = ("call_id", "caller", "target", "capability", "arguments", "reference", "customer_reference", "price")
LATER_SLOTS = ("status", "result")
_LONGEST_REASON = 1000

before_hook_is_due = Signal()
"""It has the `hook`, its unsaved `run`, the `root` of the waiting call's chain, and the `arguments` to send."""
Doubts = dict[str, str]
"""For each hook that gave no verdict, the name of that objection, and a sentence for whoever must decide."""


class HookCall(TypedDict):
    name: str
    call_id: str
    """The call that the hook is about."""
    is_before: bool
    customer: str
    hook_ids: list[int]
    """This hook, and those whose calls led to it. None of them runs again in this chain, so hooks cannot loop."""


@dataclass(frozen=True)
class Hooks:
    before_calling: list[Automation] = field(default_factory=list)
    before_serving: list[Automation] = field(default_factory=list)
    after: list[int] = field(default_factory=list)


@dataclass
class Verdict:
    refused_by: Call | None = None
    """The call of the hook that said no."""
    is_pending: bool = False
    doubts: Doubts = field(default_factory=dict)


_NONE = Hooks()


def about(chain: Chain, call: Call, granted: policy.Grant, capability: Capability) -> Hooks:
    """The hooks of its caller and of its target that name this call."""
    agents = [each.pk for each in (call.caller_agent, granted.target) if each and each.has_hooks]
    if not agents or call.hook:
        return _NONE
    running = (chain.call(call.root_id).hook or {}).get("hook_ids", [])
    stored = Automation.objects.filter(agent__in=agents, kind=HOOK, paused=False).exclude(pk__in=running)
    found = Hooks()
    for hook in stored.select_related("agent__organization").order_by("name"):
        is_serving = hook.agent_id == call.target_id
        names = _names_at(hook, "" if is_serving else call.target_address)
        if not any(_is_about(hook, name, granted, capability) for name in names):
            continue
        if hook.after:
            found.after.append(hook.pk)
        else:
            (found.before_serving if is_serving else found.before_calling).append(hook)
    return found


def _names_at(hook: Automation, address: str) -> list[str]:
    """The capabilities that the hook names at that agent or, with no address, among those that its own agent serves."""
    named = (split(each) for each in hook.before or hook.after)
    return [name for at, name in named if at == address]


def split(calls: str) -> tuple[str, str]:
    """The address and the capability in one entry of `before` or `after`. A bare name has no address."""
    address, colon, name = calls.partition(":")
    return (address, name) if colon and "/" in address else ("", calls)


def _is_about(hook: Automation, name: str, granted: policy.Grant, capability: Capability) -> bool:
    """The organization's own narrow capability counts as its broad one. A check also applies to any call that could
    get round it.
    """
    if name in (EVERYTHING, capability.name):
        return True
    named = granted.everything.get(name)
    is_ours = granted.target.managing_organization_id == hook.agent.organization_id
    if named and named.pk == capability.broad_id and is_ours:
        return True
    return bool(hook.before and named) and granted.could_lead_to(capability, name)


def verdict(chain: Chain, call: Call, before: list[Automation], price: Price | None) -> Verdict:
    """What these hooks say about the call. Each one that has not yet been asked this very thing is started."""
    found, root = Verdict(), chain.call(call.root_id)
    for hook in before:
        arguments = arguments_for(hook, call, price)
        key = jsonio.digest([hook.pk, str(call.pk), hook.target, hook.capability, arguments])
        if (run := Firing.objects.filter(key=key).first()) is None:
            run = _new_run(hook, call, root, key, BEFORE)
            before_hook_is_due.send(None, hook=hook, run=run, root=root, arguments=arguments, test=call.test)
        asked = Call.objects.filter(pk=run.call_id).first() if run.call_id else None
        if asked and asked.is_open:
            found.is_pending = True
        elif (allows := allows_call(asked)) is None:
            why = why_no_verdict(asked, with_message=True) if asked else f"Its call was refused. {run.reason}"
            found.doubts[Question.HOOK + key] = f"The hook {hook.name} gave no verdict. {why}"
        elif asked and not allows:
            return Verdict(refused_by=asked)
    return found


def verdict_so_far(call: Call) -> Verdict:
    """What the checks that have begun say. They count even if their hooks were paused, changed or removed since."""
    runs = Firing.objects.filter(subject=call.pk, label=BEFORE).values("call")
    asked = list(Call.objects.filter(pk__in=runs).defer("arguments").order_by("id"))
    refused_by = next((each for each in asked if allows_call(each) is False), None)
    return Verdict(refused_by, is_pending=any(each.is_open for each in asked))


def allows_call(asked: Call | None) -> bool | None:
    """What a `before` hook's call has said, or None if it has said neither yes nor no."""
    data = data_of(asked.result or []) if asked and asked.status == Status.COMPLETED else None
    return data["allow"] if isinstance(data, dict) and isinstance(data.get("allow"), bool) else None


def why_no_verdict(asked: Call, *, with_message: bool) -> str:
    if asked.status == Status.COMPLETED:
        return "Its result says neither allow: true nor allow: false."
    if asked.status == Status.CANCELED:
        return "Its call was canceled."
    message = " ".join(asked.error_message[:_LONGEST_REASON].split()) if with_message else ""
    return f"Its call failed as {asked.error_code}. {message}".strip()


def reason_in(asked: Call) -> str:
    reason = data_of(asked.result).get("reason")
    words = reason.replace("\0", "").strip()[:_LONGEST_REASON] if isinstance(reason, str) else ""
    return words or "This call was refused, and no reason was given."


def queue_after_hooks(chain: Chain, call: Call, status: str) -> None:
    """Stores the runs that are due now that the call has ended. Each hook has at most one run for a call."""
    due = [
        _new_run(hook, call, chain.call(call.root_id), _key_after(hook, call), status)
        for hook in Automation.objects.filter(pk__in=call.route.after_hooks, paused=False).order_by("name")
        if hook.after and status in (hook.on or [Status.COMPLETED])
        if call.target_org_id or hook.agent_id != call.target_id  # A seller never learns of what its buyer stopped.
    ]
    Firing.objects.bulk_create(due, ignore_conflicts=True)


def _key_after(hook: Automation, call: Call) -> str:
    return jsonio.digest([hook.pk, str(call.pk)])


def queue_for_restored_call(call: Call) -> None:
    """Stores the runs of a call that was open in a backup, whatever its ending. The site may have made them since."""
    root = Call.objects.get(pk=call.root_id)
    stored = Automation.objects.filter(pk__in=call.route.after_hooks)
    Firing.objects.bulk_create(
        [_new_run(each, call, root, _key_after(each, call), "") for each in stored], ignore_conflicts=True
    )


def status_for_hooks(call: Call) -> str:
    """An order that was settled as placed counts as completed."""
    return Status.COMPLETED if call.order and (call.order.settlement or {}).get("placed") else call.status


def _new_run(hook: Automation, call: Call, root: Call, key: str, label: str) -> Firing:
    outsider = call.outsider if hook.agent_id == call.target_id else call.acting_for
    is_under_own_hook = root.hook and root.caller_org_id == hook.agent.organization_id
    customer = outsider.partition("/")[0] or (root.hook["customer"] if is_under_own_hook else "")
    about_what = {"subject_id": call.pk, "customer": customer}
    return Firing(agent_id=hook.agent_id, kind=HOOK, name=hook.name, key=key, label=label, **about_what)


def arguments_for(hook: Automation, call: Call, price: Price | None, status: str = "") -> dict[str, Any]:
    """What the hook is sent about this call. It has only what the hook's own side may read."""
    is_serving, route = hook.agent_id == call.target_id, call.route
    arguments = (route.pinned_arguments if is_serving else None) or call.arguments or {}
    names_it = {EVERYTHING, call.capability} & {*_names_at(hook, "" if is_serving else call.target_address)}
    is_ours = is_serving or call.verified or call.is_to_outside_supplier
    if is_ours and route.template_arguments is not None and not names_it:
        arguments = route.template_arguments  # The hook was written for the broad capability.
    order = call.order
    event: dict[str, Any] = {
        "call_id": str(call.pk),
        "caller": (call.outsider or call.caller) if is_serving else call.caller,
        "target": call.target_address,
        "capability": call.capability,
        "arguments": arguments,
        "reference": call.reference,
        "customer_reference": route.customer_reference if is_serving and route.customer_reference else None,
        "price": price and {"currency": price.currency, "quoted": price.amount, "charged": None},
    }
    if status:
        event |= {"status": status, "result": result_of(call)}
        event["price"] = price and order and event["price"] | {"quoted": order.quoted, "charged": order.charged}
    if not hook.arguments:
        return {"event": event}
    values = {slot: value for slot in templates.slots(hook.arguments) if (value := _at(event, slot)) is not None}
    return dict(templates.filled(hook.arguments, values))


def _at(value: Any, path: str) -> Any:
    for step in path.split("."):
        if isinstance(value, list) and step.isascii() and step.isdecimal():
            value = dict(enumerate(value)).get(int(step[:9]))
        else:
            value = value.get(step) if isinstance(value, dict) else None
    return value
