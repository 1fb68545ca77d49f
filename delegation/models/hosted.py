"""A hosted agent's revisions, documents and memories, and the entries of its turns."""

from typing import Any

from django.db import models
from django.utils import timezone

from accounts.models import Agent
from delegation.models.calls import Call
from delegation.models.erasable import ERASED, Erasable
from drivethru.models import Searchable
from marketplace.lib.fields import JSONText, SealedJSON, Text
from marketplace.lib.ids import new_id


class Audience(models.TextChoices):
    """For whom a document or a skill exists."""

    ORGANIZATION = "organization", "Only your organization"
    CUSTOMERS = "customers", "Customers too"


class Experiment(models.Model):
    """A trial of other settings on a share of a hosted agent's new conversations. An agent has at most one."""

    id = models.UUIDField(primary_key=True, default=new_id)
    agent = models.OneToOneField(Agent, models.CASCADE, related_name="+")
    name = Text()
    share = models.FloatField()
    # Each of these three is null if the trial has the agent's own.
    instructions = Text(null=True)
    playbook = Text(null=True)
    # The model's `config` keys that differ, the `hidden` texts in them, and any `api_key` with the `origins` it is for.
    model = SealedJSON(null=True)
    # When its share or its settings last changed. Only the conversations that began since then are compared.
    counted_from = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return f"the experiment {self.name} of {self.agent}"

    def get_absolute_url(self) -> str:
        return f"{self.agent.get_absolute_url()}editor/experiment/"


class Revision(models.Model):
    """How a hosted agent was set up, from one change to the next. The newest is in force."""

    agent = models.ForeignKey(Agent, models.CASCADE, related_name="+", db_index=False)
    number = models.IntegerField()
    at = models.DateTimeField(default=timezone.now)
    by = Text()
    restored_from = models.IntegerField(null=True)
    # The names of the parts in which it differs from the one before.
    changed = JSONText(default=list)

    # The model's `config`, and the `hidden` texts in it. It has no key.
    model = SealedJSON(default=dict)
    instructions = Text(blank=True)
    playbook = Text(blank=True)
    # Each is an entry as a manifest has it.
    skills = JSONText(default=list)
    subagents = JSONText(default=list)

    # The live calls that began under it and have ended. `timed` are those that completed with no question.
    calls = models.BigIntegerField(default=0)
    failed = models.BigIntegerField(default=0)
    questions = models.BigIntegerField(default=0)
    tokens = models.BigIntegerField(default=0)
    timed = models.BigIntegerField(default=0)
    seconds = models.FloatField(default=0)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["agent", "number"], name="one_revision")]


class Document(models.Model):
    """Something that a hosted agent knows. Deleting its searchable deletes it."""

    agent = models.ForeignKey(Agent, models.CASCADE, related_name="+", db_index=False)
    name = Text()
    audience = models.CharField(max_length=16, choices=Audience, default=Audience.ORGANIZATION)
    searchable = models.OneToOneField(Searchable, models.CASCADE, related_name="+")
    # Of its text, and of the file that it came from. A file that has not changed is not read again.
    digest = models.CharField(max_length=64)
    file_digest = models.CharField(max_length=64, blank=True)
    # What its file has and its text lacks, such as "2 pictures".
    left_out = JSONText(default=list)
    size = models.IntegerField()
    passages = models.IntegerField()
    updated_at = models.DateTimeField(default=timezone.now)
    text = Text()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["agent", "name"], name="one_document")]


class FolderContents(models.Model):
    """What an agent's folder listed when it was last applied, so that `drivethru dev` drops only what has left it."""

    agent = models.OneToOneField(Agent, models.CASCADE, primary_key=True, related_name="+")
    listed = JSONText(default=list)


class Entry(Erasable):
    """One entry in a hosted agent's turn: something that it was told, or one reply of its model."""

    TOLD, REPLY = "told", "reply"

    call = models.ForeignKey(Call, models.CASCADE, related_name="entries")
    kind = models.CharField(max_length=8)
    text = Text(blank=True)
    # A reply as the model library keeps it, signatures and all. It is opaque to us.
    raw = JSONText(null=True)
    # It was said while tasks were still open, so it shows in the conversation.
    posted = models.BooleanField(default=False)
    at = models.DateTimeField(default=timezone.now)

    def blanks(self) -> dict[str, Any]:
        return {"text": ERASED}


class ToolUse(models.Model):
    """A tool call in a model's reply. It is started in the transaction that saves it, so never twice."""

    entry = models.ForeignKey(Entry, models.CASCADE, related_name="tool_uses")
    provider_id = Text()
    name = Text()
    arguments = JSONText(null=True)
    # The call that it started or follows, or the question that it asked.
    child_id = models.UUIDField(null=True)
    question_id = models.UUIDField(null=True)
    # The requests for quotes that it started. Each is a `delegation.engine.quote_lists.Started`.
    quotes = JSONText(null=True)
    # What the model is told beside the call that it follows.
    notice = Text(blank=True)
    result = JSONText(null=True)
    failed = models.BooleanField(default=False)


class Memory(models.Model):
    agent = models.ForeignKey(Agent, models.CASCADE, related_name="+")
    key = Text()
    text = Text()
    # The other organization whose words the model had read when it saved this. See `delegation.outside_words`.
    outside_source = Text(blank=True)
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
