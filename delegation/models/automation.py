"""Schedules, triggers and hooks, and the history of their runs."""

from django.db import models
from django.db.models import Q
from django.utils import timezone as clock
from encrypted_fields.fields import EncryptedTextField

from accounts.models import Agent
from delegation.models.calls import Call
from marketplace.lib.fields import JSONText, Text

SCHEDULE, TRIGGER, HOOK = "schedule", "trigger", "hook"
"""The kinds of automation. Each is also the channel of the calls that it makes."""


class Automation(models.Model):
    """A schedule, a trigger or a hook: what starts a call as an agent, with nobody there."""

    agent = models.ForeignKey(Agent, models.CASCADE, related_name="+", db_index=False)
    kind = models.CharField(max_length=8)
    name = Text()
    paused = models.BooleanField(default=False)

    # With no target, the agent serves the call itself. It has either a capability or a message.
    target = Text(blank=True)
    capability = Text(blank=True)
    message = Text(blank=True)
    arguments = JSONText(default=dict)

    cron = Text(blank=True)
    timezone = Text(blank=True)
    next_at = models.DateTimeField(null=True)
    # When `next_at` was worked out. If that is in the future, the clock has gone back, and it is worked out again.
    planned_at = models.DateTimeField(null=True, db_index=True)

    # What a hosted model may use under a trigger's message, although a stranger may have written the body.
    # Each is `org/agent:capability`.
    chat_tools = JSONText(default=list)
    scheme = models.CharField(max_length=8, blank=True)
    secret = EncryptedTextField(null=True)

    # The calls that a hook is about, in one of these two. Each is a capability that the agent serves, `*` for all of
    # those, or `org/agent:capability` for one that it calls.
    before = JSONText(default=list)
    after = JSONText(default=list)
    # The statuses after which it runs. Empty stands for `completed`.
    on = JSONText(default=list)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["agent", "kind", "name"], name="one_starter")]
        indexes = [models.Index(fields=["next_at"], condition=Q(next_at__isnull=False), name="schedule_due")]

    def __str__(self) -> str:
        return f"the {self.kind} {self.name} of {self.agent}"

    def get_absolute_url(self) -> str:
        return f"{self.agent.get_absolute_url()}automation/{self.kind}s/{self.name}/"


class Firing(models.Model):
    """One run or delivery. It goes by its automation's name, so a trigger that is made again still knows a replay."""

    agent = models.ForeignKey(Agent, models.CASCADE, related_name="+", db_index=False)
    kind = models.CharField(max_length=8)
    name = Text()
    at = models.DateTimeField(default=clock.now)
    # The delivery's id, or who ran the schedule by hand. For a hook it is `before`, or the status that it runs after.
    label = Text(blank=True)
    # If it made a call: digests of what tells a repeat, and of the delivery's body.
    key = models.CharField(max_length=64, null=True, unique=True)
    body_digest = models.CharField(max_length=64, blank=True)
    # It outlives the call.
    call = models.ForeignKey(Call, models.DO_NOTHING, null=True, db_constraint=False, db_index=False, related_name="+")
    # For a hook: the call that it is about, and the slug of the outside organization whose words that call holds.
    subject = models.ForeignKey(
        Call, models.DO_NOTHING, null=True, db_constraint=False, db_index=False, related_name="+"
    )
    customer = Text(blank=True)
    # Empty while the call is open, or has yet to be made. Then it is the call's status, or else `refused` or `missed`.
    outcome = models.CharField(max_length=16, blank=True)
    reason = Text(blank=True)

    class Meta:
        indexes = [
            models.Index(fields=["agent", "kind", "name", "id"], name="firing_by_starter"),
            models.Index(fields=["id"], condition=Q(outcome=""), name="firing_open"),
            models.Index(fields=["subject"], condition=Q(subject__isnull=False), name="firing_by_subject"),
            models.Index(fields=["call"], condition=Q(subject__isnull=False), name="firing_by_hook_call"),
            models.Index(fields=["customer"], condition=Q(customer__gt=""), name="firing_by_customer"),
        ]
