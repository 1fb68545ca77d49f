"""Deletes old calls and former upstream addresses once they are no longer needed."""

from datetime import timedelta

from django.conf import settings
from django.db import transaction
from django.db.models import Exists, OuterRef, Q
from django.utils import timezone

from delegation.engine import housekeeping
from delegation.models import OPEN, Call, Conversation, Firing
from drivethru.models import FormerUpstream
from marketplace.lib.ids import first_id_at


def forget_old_chains() -> bool:
    """Deletes a batch of chains, each whole, once every call in it ended longer ago than the retention period.

    An order whose money is still reserved, or that has a claim, keeps its chain. Returns whether any were deleted.
    """
    if not settings.RETENTION_DAYS:
        return False
    cutoff = timezone.now() - timedelta(days=settings.RETENTION_DAYS)
    unresolved = Q(test=False, verified=False) & (Q(order__is_reserved=True) | Q(order__claim_status__gt=""))
    recent = Call.objects.filter(
        OPEN | Q(finished_at__gt=cutoff) | Q(due_at__isnull=False) | unresolved, root_id=OuterRef("pk")
    )
    roots = Call.objects.filter(pk__lt=first_id_at(cutoff), parent_id=None).exclude(Exists(recent))
    calls = Call.objects.filter(root_id__in=list(roots.values_list("pk", flat=True)[:200]))
    conversations = list(calls.values_list("conversation", flat=True))
    with transaction.atomic():
        Firing.objects.filter(subject__isnull=False, call__in=calls).delete()
        Firing.objects.filter(subject__in=calls, call=None).delete()
        housekeeping.delete_ended(calls)
        Conversation.objects.filter(pk__in=conversations, calls=None).delete()
    return bool(conversations)


def forget_former_upstreams() -> None:
    """Deletes each former address, with its credential, once no call from before the change has a step left."""
    served = Q(target=OuterRef("upstream__agent")) | Q(target__sandbox=OuterRef("upstream__agent"))
    earlier = Call.objects.filter(served, created_at__lte=OuterRef("replaced_at"))
    settled = FormerUpstream.objects.filter(replaced_at__lt=timezone.now() - timedelta(minutes=1))
    unneeded = settled.exclude(Exists(earlier.filter(OPEN))).exclude(Exists(earlier.filter(due_at__isnull=False)))
    if found := list(unneeded.values_list("pk", flat=True)):
        FormerUpstream.objects.filter(pk__in=found).delete()
