from datetime import timedelta

from django.conf import settings
from django.db import transaction
from django.db.models import Exists, OuterRef, Q
from django.utils import timezone

from delegation.models import OPEN, Call, Conversation
from marketplace.lib.ids import first_id_at


@transaction.atomic
def forget_old_chains() -> None:
    """Deletes a batch of chains, each whole, once every call in it ended longer ago than the retention period."""
    cutoff = timezone.now() - timedelta(days=settings.RETENTION_DAYS)
    recent = Call.objects.filter(OPEN | Q(finished_at__gt=cutoff) | Q(due_at__isnull=False), root_id=OuterRef("pk"))
    roots = Call.objects.filter(pk__lt=first_id_at(cutoff), parent_id=None).exclude(Exists(recent))
    calls = Call.objects.filter(root_id__in=list(roots.values_list("pk", flat=True)[:200]))
    conversations = list(calls.values_list("conversation", flat=True))
    calls.only("pk").delete()
    Conversation.objects.filter(pk__in=conversations, calls=None).delete()
