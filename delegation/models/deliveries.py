from django.db import models
from django.utils import timezone
from encrypted_fields.fields import EncryptedTextField

from accounts.models import Webhook
from delegation.models.calls import Call
from marketplace.lib.fields import JSONText, Text
from marketplace.lib.ids import new_id


class PushConfig(models.Model):
    """Where an A2A caller wants to be told of one call's changes."""

    call = models.ForeignKey(Call, models.CASCADE, related_name="push_configs")
    name = Text()
    version = models.CharField(max_length=8)
    # JSON: `url`, `token`, `scheme` and `credentials`.
    config = EncryptedTextField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["call", "name"], name="one_push_config")]


class Delivery(models.Model):
    """An outbox row: written with the change that it tells of, and deleted once it has arrived."""

    id = models.UUIDField(primary_key=True, default=new_id)
    webhook = models.ForeignKey(Webhook, models.CASCADE, null=True, related_name="+")
    push_config = models.ForeignKey(PushConfig, models.CASCADE, null=True, related_name="+")
    body = JSONText()
    attempts = models.IntegerField(default=0)
    due_at = models.DateTimeField(default=timezone.now, db_index=True)
