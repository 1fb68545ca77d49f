"""Making the calls of hooks, and telling the contacts when a hook starts or stops failing."""

from collections import defaultdict
from dataclasses import replace
from datetime import timedelta
from typing import Any

from django.conf import settings
from django.db import transaction
from django.dispatch import receiver
from django.utils import timezone

from accounts import audit
from accounts.principals import Principal
from delegation.automation import automations, firing
from delegation.engine import calls, gone_through, hooks, transitions
from delegation.engine.locking import locked
from delegation.engine.requests import CallRequest
from delegation.models import HOOK, OPEN, Automation, Call, Firing, Status
from drivethru.protocol import pinning, schemas
from marketplace.lib.errors import Refusal, invalid, one
from marketplace.lib.text import jsonio

_BATCH, _ENDINGS_AT_ONCE = 20, 100
_WAIT_IF_BUSY = timedelta(seconds=2)
_RESTORED = "The site was restored from a backup, and may have made this run since. Check before you run it again."
_OPEN_RUNS = Firing.objects.filter(outcome="", subject__isnull=False).order_by("id")


def _in_wanted_types(schema: dict[str, Any], arguments: dict[str, Any]) -> dict[str, Any]:
    """An amount is text here, and many systems want it as a number."""
    known = schemas.properties(schema)
    return {name: pinning.as_wanted(schema, known.get(name, {}), each) for name, each in arguments.items()}


def _start(hook: Automation, run: Firing, root: Call, arguments: dict[str, Any], *, test: bool) -> None:
    """Makes the hook's call and saves the run, or saves why that call was refused."""
    about: hooks.HookCall = {
        "name": hook.name,
        "call_id": str(run.subject_id),
        "is_before": run.label == hooks.BEFORE,
        "customer": run.customer,
        "hook_ids": [*(root.hook["hook_ids"] if root.hook else ()), hook.pk],
    }
    target = hook.target or hook.agent.address
    try:
        with transaction.atomic():
            typed = _in_wanted_types(automations.capability_of(hook)[1] or {}, arguments)
            request = CallRequest(target=target, capability=hook.capability, arguments=typed, test=test)
            arrival = calls.Arrival(HOOK, run.key, trace=root.trace, hook=about)
            run.call = calls.start(replace(automations.caller(hook), test=test), request, arrival)[0]
    except Refusal as refusal:
        if refusal.code == "rate_limited" and not about["is_before"]:
            run.at = timezone.now() + _WAIT_IF_BUSY
        else:
            run.outcome, run.reason = "refused", (automations.refusal(hook) or refusal).detail[:1000]
    run.save()
    if run.outcome and not test:  # The reason can quote a customer, and no erasure would find it in a notice.
        firing.tell(hook, "Its call was refused. Its history says why.")


@receiver(hooks.before_hook_is_due)
def _start_before_hook(
    hook: Automation, run: Firing, root: Call, arguments: dict[str, Any], test: bool, **_: Any
) -> None:
    _start(hook, run, root, arguments, test=test)


def has_open_runs() -> bool:
    return _OPEN_RUNS.exists()


def _hook_of(run: Firing) -> Automation | None:
    return automations.of(run.agent, HOOK).filter(name=run.name).first()


def start_some_after_hooks() -> bool:
    """Makes the calls of some hooks that are due after a call. Returns whether more may be due."""
    due = _OPEN_RUNS.filter(call=None, at__lte=timezone.now())
    for pk in (found := list(due.values_list("pk", flat=True)[:_BATCH])):
        with transaction.atomic():
            for run in due.filter(pk=pk).select_for_update(skip_locked=True, of=("self",)).select_related("agent"):
                _start_after_hook(run)
    return len(found) == _BATCH


def _start_after_hook(run: Firing) -> None:
    assert run.subject_id is not None
    hook, ended = _hook_of(run), Call.objects.filter(pk=run.subject_id).first()
    if hook is None or ended is None or not hook.after:
        run.delete()
        return
    ended, root = ended.seen_by(hook.agent.organization_id), Call.objects.only("hook", "trace").get(pk=ended.root_id)
    _start(hook, run, root, hooks.arguments_for(hook, ended, ended.price, run.label), test=ended.test)


def may_run_again(hook: Automation, run: Firing, made: Call | None, ended: Call) -> bool:
    """Whether this `after` run did nothing that we know of, and is still due. `made` is its call, if it had one."""
    is_due = hook.after and hooks.status_for_hooks(ended) in (hook.on or [Status.COMPLETED])
    has_failed = run.label != hooks.BEFORE and run.outcome and not (made and gone_through.may_have(made))
    return bool(is_due and has_failed) and not ended.is_erased_by(hook.agent.organization_id)


def key_of_next_try(run: Firing) -> str:
    return jsonio.digest([run.key, "again"])


@transaction.atomic
def run_again(actor: Principal, hook: Automation, run_id: int) -> None:
    """Queues one more run about the same call. Asking twice for the same failed run queues just one."""
    actor.must_manage(hook.agent.organization_id)
    run = one(automations.history(hook).filter(pk=min(run_id, 2**63 - 1)), "run")
    made, ended = (Call.objects.filter(pk=each).first() if each else None for each in (run.call_id, run.subject_id))
    if not (ended and may_run_again(hook, run, made, ended)):
        raise invalid("That run may have gone through, or is not due as its call stands now. It is not repeated.")
    same = {name: getattr(run, name) for name in ("agent_id", "kind", "name", "subject_id", "customer")}
    same["label"] = hooks.status_for_hooks(ended)
    if Firing.objects.get_or_create(key=key_of_next_try(run), defaults=same)[1]:
        audit.record(actor, "hook.run_again", f"{hook.agent} {hook.name}", call=str(run.subject_id))


def skip_unstarted_after_hooks() -> None:
    """After a backup is restored, nobody knows whether the site went on to make these calls."""
    for call in Call.objects.filter(OPEN).only("route", "root_id", "target", "outsider", "acting_for").iterator():
        if call.route.after_hooks:
            hooks.queue_for_restored_call(call)
    for run in _OPEN_RUNS.filter(call=None).select_related("agent"):
        run.outcome, run.reason = "missed", _RESTORED
        run.save()
        if hook := _hook_of(run):
            firing.tell(hook, _RESTORED)


def stop_some_silent_hooks() -> bool:
    """Stops the `before` hooks that have had their time, even if they wait for a person. A person then decides."""
    began = timezone.now() - timedelta(seconds=settings.HOOK_SECONDS)
    silent = _OPEN_RUNS.filter(label=hooks.BEFORE, at__lte=began, call__finished_at=None, call__stop="")
    for call_id in (found := list(silent.values_list("call", flat=True)[:_BATCH])):
        with locked(call_id) as chain:
            transitions.stop(chain, chain.call(call_id), "timeout")
    return len(found) == _BATCH


@transaction.atomic
def note_some_endings() -> bool:
    """Records how some hooks' calls have ended, and tells of each hook once. Returns whether there may be more."""
    ended = _OPEN_RUNS.filter(call__finished_at__isnull=False).select_for_update(skip_locked=True, of=("self",))
    found = list(ended.select_related("call").defer("call__arguments", "call__route")[:_ENDINGS_AT_ONCE])
    by_status: dict[str, list[int]] = defaultdict(list)
    failures: dict[tuple[int, str], str] = {}
    for run in found:
        assert run.call is not None
        by_status[run.call.status].append(run.pk)
        if (failure := _failure_of(run, run.call)) is not None:
            failures[run.agent_id, run.name] = failure or failures.get((run.agent_id, run.name), "")
    for status, ids in by_status.items():
        Firing.objects.filter(pk__in=ids).update(outcome=status)
    for (agent_id, name), failure in sorted(failures.items()):
        for hook in Automation.objects.filter(agent=agent_id, kind=HOOK, name=name).select_related("agent"):
            firing.tell(hook, failure)
    return len(found) == _ENDINGS_AT_ONCE


def _failure_of(run: Firing, made: Call) -> str | None:
    """It is empty if the hook has worked, and None if this call says nothing about that."""
    if made.test or made.status == Status.CANCELED or made.error_code == "approval_denied":
        return None
    has_worked = hooks.allows_call(made) is not None if run.label == hooks.BEFORE else made.status == Status.COMPLETED
    return "" if has_worked else hooks.why_no_verdict(made, with_message=False)
