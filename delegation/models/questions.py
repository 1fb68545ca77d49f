"""Questions, the stops on their way, and the record of approvals."""

from typing import Any

from django.db import models
from django.db.models import Q
from django.utils import timezone

from accounts.models import Agent, Organization, User
from delegation.models.calls import Call
from delegation.models.erasable import ERASED, Erasable, without_rule_words
from delegation.models.wiring import StandingApproval
from drivethru.protocol.questions import Answers, Item, QuestionSpec
from marketplace.lib.fields import JSONText, Text
from marketplace.lib.ids import new_id


class QuestionStatus(models.TextChoices):
    OPEN = "open"
    ANSWERED = "answered"
    DECLINED = "declined"
    EXPIRED = "expired"
    CANCELED = "canceled"


class Question(Erasable):
    """A question, an approval or a claim. The one row moves up the chain, and its hops say where it has been."""

    WORDING = "wording:"
    """An objection to a rewording is this, followed by the digest of the new terms."""
    UNSETTLED = "unsettled"
    """The objection that an identical order may have gone through."""
    HOOK = "hook:"
    """The objection that a hook gave no verdict is this, followed by the key of that run."""
    TIER = "tier:"
    """The objections of an approval tier start with this."""

    id = models.UUIDField(primary_key=True, default=new_id)
    call = models.ForeignKey(Call, models.CASCADE, related_name="questions")
    root_id = models.UUIDField(db_index=True)
    # Where it was raised.
    organization = models.ForeignKey(Organization, models.CASCADE, related_name="+", db_index=False)
    asked_by = Text()
    # For an approval or a claim: the side that decides it, `caller` or `callee`.
    gate = models.CharField(max_length=8, blank=True)
    is_claim = models.BooleanField(default=False)
    asked = JSONText()
    # Each item's JSON Schema, where free text must meet one.
    schemas = JSONText(default=dict)
    # Why a standing approval did not settle it.
    reason = Text(blank=True)
    # The standing approval whose limit stood in the way.
    over_limit = models.ForeignKey(StandingApproval, models.SET_NULL, null=True, related_name="+")
    # For an approval: the `amount` and `currency` that it is about.
    price = JSONText(null=True)
    # Each thing that only a person can approve here: a limit of a budget that it is past, or a rewording.
    objections = JSONText(default=list)
    # Under an approval tier: what it `needs`, who has `signed` and who `can_sign`. See `engine.signatures`.
    signing = JSONText(null=True)
    # For a rewording: each `term`, as it was `before` and as it is `after`.
    wording_changes = JSONText(default=list)
    # Its default would raise the order's price, so it has none.
    has_dearer_default = models.BooleanField(default=False)
    # For an approval: the question whose dearer answer waits for it.
    withholds = models.UUIDField(null=True)
    # For that question: `waiting` until the approval is decided, and `rejected` if it was not given.
    withheld = models.CharField(max_length=8, blank=True)
    # For each organization's id, how its standing answers disagreed. Only that organization reads it.
    disagreements = JSONText(default=dict)

    status = models.CharField(max_length=16, choices=QuestionStatus, default=QuestionStatus.OPEN)
    answers = JSONText(null=True)
    note = Text(blank=True)
    # The further data and files that came with the answer.
    answer_parts = JSONText(default=list)
    # `kind`, `name`, the number of the `hop` that it came from and, for a rule, its `rule` id and `words`.
    answered_by = JSONText(null=True)

    # The call that is `input_required` because of it.
    presented_on = models.UUIDField(null=True)
    # The agent that holds it, and that agent's clock: running until a time, or stopped with seconds left.
    held_by = models.ForeignKey(Agent, models.DO_NOTHING, null=True, related_name="+", db_index=False)
    hold_until = models.DateTimeField(null=True)
    hold_left = models.FloatField(null=True)
    remind_at = models.DateTimeField(null=True)
    email_at = models.DateTimeField(null=True)
    expires_at = models.DateTimeField()
    # The earliest of those times, for the sweep.
    due_at = models.DateTimeField(null=True)
    created_at = models.DateTimeField(default=timezone.now)
    closed_at = models.DateTimeField(null=True)

    class Meta:
        indexes = [
            models.Index(fields=["due_at"], condition=Q(due_at__isnull=False), name="question_due"),
            models.Index(fields=["held_by"], condition=Q(held_by__isnull=False), name="question_held"),
        ]

    def get_absolute_url(self) -> str:
        return f"/inbox/{self.pk}/"

    @property
    def kind(self) -> str:
        return "claim" if self.is_claim else "approval" if self.gate else "question"

    @property
    def is_over_budget(self) -> bool:
        others = (self.WORDING, self.UNSETTLED, self.HOOK, self.TIER)
        return any(not each.startswith(others) for each in self.objections)

    @property
    def lacks_verdict_of_hook(self) -> bool:
        return any(each.startswith(self.HOOK) for each in self.objections)

    @property
    def reworded_digest(self) -> str:
        """The digest of the reworded terms that this approval shows, if it shows any."""
        return next((each.removeprefix(self.WORDING) for each in self.objections if each.startswith(self.WORDING)), "")

    @property
    def default(self) -> Answers | None:
        """The answers that apply if it expires."""
        return None if self.has_dearer_default else self.asked["default"]

    @property
    def is_open(self) -> bool:
        return self.status == QuestionStatus.OPEN

    @property
    def is_decided(self) -> bool:
        """Whether its asker can be told how it ended."""
        return not self.is_open and self.withheld != "waiting"

    @property
    def spec(self) -> QuestionSpec:
        return QuestionSpec.model_validate(self.asked)

    def blanks(self) -> dict[str, Any]:
        """An approval keeps its decision, which is none of the customer's words."""
        item = Item(id="erased", text=ERASED).model_dump()
        asked = self.asked | {"topic": None, "facts": {}, "items": [item], "default": None, "link": None, "parts": []}
        answers = self.answers and {"erased": {"other": ERASED}}
        if self.gate:
            asked |= {"topic": self.asked["topic"], "items": [self.asked["items"][0] | {"text": ERASED}]}
            answers = self.answers
        empty = {"schemas": {}, "reason": "", "disagreements": {}, "note": "", "answer_parts": []}
        return {"asked": asked, "answers": answers, "answered_by": without_rule_words(self.answered_by), **empty}


class Decision(models.Model):
    """A line in one organization's record of approvals. It outlives its call, its question and its rule."""

    id = models.UUIDField(primary_key=True, default=new_id)
    organization = models.ForeignKey(Organization, models.CASCADE, related_name="+", db_index=False)
    call_id = models.UUIDField()
    # It decided a claim after the call, and not whether the call could go.
    is_claim = models.BooleanField(default=False)
    side = models.CharField(max_length=8)
    caller = Text()
    # The slug of the outside organization that the call was made by, or for.
    customer = Text(blank=True)
    target = Text()
    capability = Text()
    message = Text(null=True)
    arguments = JSONText(null=True)
    price = JSONText(null=True)
    test = models.BooleanField(default=False)
    outcome = models.CharField(max_length=8)
    # `kind`, `name` and, for a rule, its words as `rule`. Nobody decided one that expired.
    by = JSONText(null=True)
    note = Text(null=True)
    at = models.DateTimeField()

    class Meta:
        indexes = [
            models.Index(fields=["organization", "id"], name="decision_by_org"),
            models.Index(fields=["organization", "customer", "id"], name="decision_by_customer"),
        ]


class Hop(models.Model):
    """A stop on a question's way."""

    AGENT, PERSON, CONTACTS, MANAGERS = "agent", "person", "contacts", "managers"
    APPROVERS = "approvers"
    """It holds an approval under a tier. Each person who can sign has a hop of their own beside it."""

    question = models.ForeignKey(Question, models.CASCADE, related_name="hops", db_index=False)
    number = models.IntegerField()
    organization = models.ForeignKey(Organization, models.CASCADE, related_name="+", db_index=False)
    kind = models.CharField(max_length=16)
    name = Text()
    agent = models.ForeignKey(Agent, models.DO_NOTHING, null=True, related_name="+", db_index=False)
    # The person or, beside the contacts, whoever was operating the agent.
    user = models.ForeignKey(User, models.SET_NULL, null=True, related_name="+", db_index=False)
    # The call that it arrived through, and the asker as this organization knows it.
    via = models.ForeignKey(Call, models.CASCADE, related_name="hops")
    asked_by = Text()
    # Why a further person was brought in beside the holder: `deputy`, `forwarded`, `unanswered`, `approver`,
    # `too_few` when not enough people can sign, or `left` when the person who held it has left the organization.
    cause = models.CharField(max_length=16, blank=True)
    outcome = models.CharField(max_length=16, blank=True)
    note = Text(blank=True)
    # The question still waits here. Kept here so that an inbox reads one small index.
    open = models.BooleanField(default=True)
    emailed = models.BooleanField(default=False)
    at = models.DateTimeField(default=timezone.now)

    class Meta:
        ordering = ["number"]
        constraints = [models.UniqueConstraint(fields=["question", "number"], name="one_hop_per_number")]
        indexes = [
            models.Index(fields=["organization", "agent"], condition=Q(open=True), name="hop_open"),
            models.Index(fields=["organization", "question"], name="hop_by_org"),
        ]

    @property
    def reached(self) -> bool:
        return self.outcome != "skipped"


def holding(hops: list[Hop]) -> Hop:
    """The hop that holds the question now. A deputy or a reminder only adds a person beside the holder."""
    return next(hop for hop in reversed(hops) if hop.cause in ("", "forwarded", "left"))
