"""What the buyer's site keeps in order to follow its orders at a supplier's own site."""

from django.db import models
from django.db.models import Q
from django.utils import timezone

from drivethru.models import Upstream
from marketplace.lib.fields import Text


class OrderFeed(models.Model):
    """How far this site has read one supplier's list of changed orders."""

    upstream = models.OneToOneField(Upstream, models.CASCADE, primary_key=True, related_name="+")
    cursor = Text(blank=True)
    list_at = models.DateTimeField(default=timezone.now)
    # Until then, a process is talking to that site, or the site is left alone after a failure.
    busy_until = models.DateTimeField(default=timezone.now)


class SharedOrder(models.Model):
    """A call of which the supplier's own site has a copy."""

    call = models.OneToOneField("Call", models.CASCADE, primary_key=True, related_name="+")
    feed = models.ForeignKey(OrderFeed, models.CASCADE, related_name="orders", db_index=False)
    # The other site's id for it, its version there, and the id of its newest update, as they were last read.
    task_id = Text(blank=True)
    version = Text(blank=True)
    last_update_id = Text(blank=True)
    # It is set to a new id with each change on either site, and cleared once the two copies have been compared.
    change_id = models.UUIDField(null=True)

    class Meta:
        indexes = [
            models.Index(fields=["feed", "task_id"], name="shared_order_by_task"),
            models.Index(fields=["feed", "change_id"], condition=Q(change_id__isnull=False), name="shared_order_due"),
        ]
