from django.db import models
from django.utils import timezone

from accounts.models import Agent
from delegation.models.calls import Call
from marketplace.lib.fields import JSONText, Text


class Entry(models.Model):
    """One step of a hosted agent's turn: something that it was told, or one reply of its model."""

    TOLD, REPLY = "told", "reply"

    call = models.ForeignKey(Call, models.CASCADE, related_name="entries")
    kind = models.CharField(max_length=8)
    text = Text(blank=True)
    # A reply as the model library keeps it, signatures and all. It is opaque to us.
    raw = JSONText(null=True)
    # It was said while tasks were still open, so it shows in the conversation.
    posted = models.BooleanField(default=False)
    at = models.DateTimeField(default=timezone.now)


class ToolUse(models.Model):
    """A tool call in a model's reply. It is started in the transaction that saves it, so never twice."""

    entry = models.ForeignKey(Entry, models.CASCADE, related_name="tool_uses")
    provider_id = Text()
    name = Text()
    arguments = JSONText(null=True)
    # The call that it started or follows, or the question that it asked.
    child_id = models.UUIDField(null=True)
    question_id = models.UUIDField(null=True)
    result = JSONText(null=True)
    failed = models.BooleanField(default=False)


class Memory(models.Model):
    agent = models.ForeignKey(Agent, models.CASCADE, related_name="+")
    key = Text()
    text = Text()
    updated_at = models.DateTimeField(auto_now=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["agent", "key"], name="one_memory")]


class Usage(models.Model):
    """Tokens that an agent used on one day, in UTC, for one outside organization or (if blank) its own."""

    agent = models.ForeignKey(Agent, models.CASCADE, related_name="+")
    day = models.DateField()
    outsider = Text(blank=True)
    tokens = models.BigIntegerField(default=0)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["agent", "day", "outsider"], name="one_usage")]
