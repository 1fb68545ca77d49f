"""Makes a restored backup safe to run. The site went on after that copy was made, and may have placed its orders."""

from uuid import UUID

from django.db import transaction
from django.utils import timezone

from delegation.automation import cron, hook_calls
from delegation.engine import transitions
from delegation.engine.locking import locked
from delegation.models import OPEN, Automation, Call, SendState

_RESTORED = "The site was restored from a backup in which this call had not ended."


@transaction.atomic
def after_restore() -> int:
    """Ends the orders that were open in the backup, and returns how many wait to be settled. No process may run calls
    meanwhile.
    """
    now = timezone.now()
    for schedule in Automation.objects.filter(next_at__lte=now):
        following = next(cron.after(schedule.cron, schedule.timezone, now))
        Automation.objects.filter(pk=schedule.pk).update(next_at=following)
    hook_calls.skip_unstarted_after_hooks()
    # The lowest calls come first, because one that ends would cancel those under it as if they had never been sent.
    changing = Call.objects.filter(OPEN).exclude(effect="read").order_by("-id").values_list("pk", "root_id")
    return sum(_end_as_unknown(call_id, root_id) for call_id, root_id in list(changing))


def _end_as_unknown(call_id: UUID, root_id: UUID) -> bool:
    with locked(root_id) as chain:
        call = chain.call(call_id)
        if not call.is_open or call.remote.get("task_id"):  # Its upstream can say how that task stands by now.
            return False
        transitions.release(chain, call)
        if call.target_org_id:  # Its seller settles it, so the serving agent's key must reach it too.
            chain.set(call, send_state=SendState.IN_FLIGHT)
        # An order of its own gives its page the button to settle it.
        chain.set_order(call, is_reserved=bool(call.price))
        transitions.fail(chain, call, "outcome_unknown", _RESTORED)
    return True
