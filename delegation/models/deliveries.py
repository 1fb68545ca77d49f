"""Where webhooks and push notifications go, and the outbox in which they wait."""

from django.db import models
from django.utils import timezone
from encrypted_fields.fields import EncryptedTextField

from accounts.models import ApiKey, User, Webhook
from delegation.models.calls import Call
from marketplace.lib.fields import JSONText, SealedJSON, Text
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


class Device(models.Model):
    """A browser to which a person's questions are pushed. It ends with the session or the key that added it."""

    user = models.ForeignKey(User, models.CASCADE, related_name="+")
    endpoint_digest = models.CharField(max_length=64, unique=True)
    # As the browser gave it: `endpoint` and `keys`.
    subscription = SealedJSON()
    key = models.ForeignKey(ApiKey, models.CASCADE, null=True, related_name="+")
    # For a session: a mark that it keeps, and what it was signed in with.
    session_mark = models.CharField(max_length=32, blank=True)
    session_hash = models.CharField(max_length=64, blank=True)
    expires_at = models.DateTimeField(null=True)


class PushKey(models.Model):
    """The one key with which this site signs its web pushes, in PEM."""

    private = EncryptedTextField()


class Delivery(models.Model):
    """An outbox row: written with the change that it tells of, and deleted once it has arrived."""

    id = models.UUIDField(primary_key=True, default=new_id)
    webhook = models.ForeignKey(Webhook, models.CASCADE, null=True, related_name="+")
    push_config = models.ForeignKey(PushConfig, models.CASCADE, null=True, related_name="+")
    device = models.ForeignKey(Device, models.CASCADE, null=True, related_name="+")
    body = JSONText()
    attempts = models.IntegerField(default=0)
    due_at = models.DateTimeField(default=timezone.now, db_index=True)
