"""Webhooks, notices, emails and the audit log, and the record of permissions that manifests have held."""

from django.db import models
from django.db.models import Q
from django.utils import timezone
from encrypted_fields.fields import EncryptedTextField

from accounts.models.agents import Agent
from accounts.models.people import Organization
from marketplace.lib.fields import JSONText, Text


class Webhook(models.Model):
    """An agent's webhook or, with no agent, the organization's."""

    organization = models.ForeignKey(Organization, models.CASCADE, related_name="webhooks")
    agent = models.OneToOneField(Agent, models.CASCADE, null=True, related_name="webhook")
    # Encrypted too, because a Slack webhook's URL is its credential.
    url = EncryptedTextField()
    secret = EncryptedTextField(null=True)
    # Part of the URL came from the environment, so an export shows only its origin.
    url_is_secret = models.BooleanField(default=False)
    format = models.CharField(max_length=16, default="standard")
    last_error = Text(blank=True)
    # Its receiver answered 410, so nothing is sent until it is saved again.
    stopped = models.BooleanField(default=False)
    # Its receiver asked to be left alone until then.
    quiet_until = models.DateTimeField(null=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["organization"], condition=Q(agent=None), name="one_webhook_per_org")
        ]

    def get_absolute_url(self) -> str:
        return f"{self.agent.get_absolute_url() if self.agent else '/'}settings/webhook/"


class AuditEntry(models.Model):
    organization = models.ForeignKey(Organization, models.CASCADE, related_name="audit")
    actor = Text()
    action = models.CharField(max_length=64)
    subject = Text()
    detail = JSONText(default=dict)
    at = models.DateTimeField(default=timezone.now)

    class Meta:
        indexes = [models.Index(fields=["organization", "-id"], name="audit_newest")]


class RecordedPermission(models.Model):
    """A permission that has been in one of the organization's manifests. See `accounts.parts.change_impact`."""

    digest = models.CharField(max_length=32, primary_key=True)
    organization = models.ForeignKey(Organization, models.CASCADE, related_name="+")


class Notice(models.Model):
    """Something that an organization must look at. It is emailed once, and shown while its cause stands.

    A dismissed one stays until its matter is over, so that it is not raised again. `text` and `path` are as they were
    when it was raised. To show one, use `accounts.notices.worded`.
    """

    organization = models.ForeignKey(Organization, models.CASCADE, related_name="notices")
    # A notice about the organization as a whole has no agent.
    agent = models.ForeignKey(Agent, models.CASCADE, null=True, related_name="notices")
    kind = models.CharField(max_length=32)
    subject = Text()
    text = Text()
    path = Text()
    dismissed = models.BooleanField(default=False)
    emailed = models.BooleanField(default=False)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["agent", "kind", "subject"], name="one_notice"),
            models.UniqueConstraint(
                fields=["organization", "kind", "subject"], condition=Q(agent=None), name="one_own_notice"
            ),
        ]
        indexes = [models.Index(fields=["id"], condition=Q(emailed=False), name="notice_unsent")]


class QueuedEmail(models.Model):
    """An email that has yet to leave. It is written in the transaction of the change that it tells of."""

    to = models.EmailField()
    subject = Text()
    # Encrypted, because it may hold a link that signs someone in.
    body = EncryptedTextField()
    attempts = models.IntegerField(default=0)
    last_error = Text(blank=True)
    created_at = models.DateTimeField(default=timezone.now)
    due_at = models.DateTimeField(default=timezone.now, db_index=True)
