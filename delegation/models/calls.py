"""Conversations and calls, and the small tables that index and count them."""

import hashlib
from typing import Any
from uuid import UUID

from django.db import models
from django.db.models import F, Q
from django.utils import timezone

from accounts import names
from accounts.models import Agent, Organization, User
from delegation.models.erasable import ERASED, Erasable, without_rule_words
from delegation.models.orders import Order, Side
from delegation.models.routes import Route, RouteField
from drivethru.protocol.money import Price
from marketplace.lib.fields import JSONText, Text
from marketplace.lib.ids import new_id


class Conversation(models.Model):
    id = models.UUIDField(primary_key=True, default=new_id)
    caller_key = Text()
    caller_org_id = models.BigIntegerField(default=0)
    target = models.ForeignKey(Agent, models.CASCADE, related_name="+", db_index=False)
    # If it was opened with a call token: the conversation that the caller was serving.
    scope = models.UUIDField(null=True)
    channel = models.CharField(max_length=16)
    test = models.BooleanField(default=False)
    # The A2A context ids on either side: the upstream's, and one that the caller made up.
    remote_context = Text(blank=True)
    client_context = Text(null=True)
    # The other organization whose words its hosted model has been shown. See `delegation.outside_words`.
    outside_source = Text(blank=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["caller_key", "target", "client_context"],
                condition=Q(client_context__isnull=False),
                name="one_client_context",
            )
        ]
        indexes = [
            models.Index(fields=["target", "id"], name="conversation_by_target"),
            models.Index(fields=["target", "caller_org_id", "id"], name="conversation_by_customer"),
            models.Index(fields=["caller_key", "target", "id"], condition=Q(channel="web"), name="conversation_on_web"),
        ]


class Status(models.TextChoices):
    RUNNING = "running"
    INPUT_REQUIRED = "input_required"
    COMPLETED = "completed"
    FAILED = "failed"
    CANCELED = "canceled"


class Phase(models.TextChoices):
    """The row as a job. An ended call can still have one last step: telling its upstream to stop."""

    IDLE = "idle"
    READY = "ready"
    LEASED = "leased"


class SendState(models.TextChoices):
    UNSENT = "unsent"
    QUOTING = "quoting"
    """It is still unsent, and its next step asks for its price."""
    IN_FLIGHT = "in_flight"
    """A request for it may have reached the upstream, and no reply has said what became of that request."""
    SENT = "sent"


class Variant(models.TextChoices):
    """Which settings a hosted agent serves a call with, during an experiment or in an eval."""

    CONTROL = "control"
    TRIAL = "trial"
    EARLIER = "earlier"
    """An eval has asked for the revision that the call names."""


class WaitingOn(models.TextChoices):
    QUESTION = "question"
    APPROVAL = "approval"


OPEN = Q(finished_at__isnull=True)
SENT = Q(send_state__in=[SendState.IN_FLIGHT.value, SendState.SENT.value])
ENDED_BADLY = ~OPEN & ~Q(status="completed")
SUBAGENTS = Q(hosted=True, caller_agent=F("target"), parent_id__isnull=False)
UNKNOWN = "unknown"


def reference_key(reference: str | None) -> str | None:
    """A digest that is the same for an order number in any letter case."""
    return hashlib.sha256(reference.casefold().encode()).hexdigest() if reference else None


class Call(Erasable):
    """A request, and the job of carrying it out. Only `delegation.engine` writes these rows."""

    id = models.UUIDField(primary_key=True, default=new_id)
    conversation = models.ForeignKey(Conversation, models.CASCADE, related_name="calls", db_index=False)
    scope = models.UUIDField(null=True)

    # Its place in the chain.
    root_id = models.UUIDField(db_index=True)
    root_conversation_id = models.UUIDField()
    parent_id = models.UUIDField(null=True)
    parent_org_id = models.BigIntegerField(null=True)
    lineage = JSONText(default=list)
    depth = models.IntegerField(default=1)

    # Who calls whom. `target_org` stays empty until the calling side's gate has passed.
    caller = Text()
    caller_key = Text()
    caller_org = models.ForeignKey(Organization, models.CASCADE, related_name="+", db_index=False)
    caller_agent = models.ForeignKey(Agent, models.DO_NOTHING, null=True, related_name="+", db_index=False)
    caller_user = models.ForeignKey(User, models.SET_NULL, null=True, related_name="+", db_index=False)
    target = models.ForeignKey(Agent, models.CASCADE, related_name="+", db_index=False)
    target_address = Text()
    target_org = models.ForeignKey(Organization, models.CASCADE, null=True, related_name="+", db_index=False)
    verified = models.BooleanField()
    # The outsider as the callee knows it, and as the caller does.
    outsider = Text(blank=True)
    outsider_org_id = models.BigIntegerField(null=True)
    acting_for = Text(blank=True)

    # The request.
    capability = Text()
    message = Text(null=True)
    arguments = JSONText(null=True)
    files = JSONText(default=list)
    # The buyer's own number for the order.
    reference = Text(null=True)
    # What `reference_key` makes of it, so that a number is found in any letter case on either database.
    reference_key = models.CharField(max_length=64, null=True)
    is_task = models.BooleanField(default=False)
    idempotency_key = models.CharField(max_length=64, null=True)
    request_digest = models.CharField(max_length=64)
    # It goes to a sandbox, and counts for nothing.
    test = models.BooleanField(default=False)
    trace = JSONText(default=dict)
    # It has A2A push configs, which spares other calls the look-up.
    pushes = models.BooleanField(default=False)
    # It fails if it is still unsent at `send_by`. So do the orders under it at `expires_at`, even once it is sent.
    send_by = models.DateTimeField(null=True)
    expires_at = models.DateTimeField(null=True)
    # If a hosted model made it: the other organization whose words that model may have read by then.
    outside_source = Text(blank=True)
    # If a person ran its schedule by hand: that user's id.
    run_by_id = models.BigIntegerField(null=True)
    # If a model made it: an identical order of which nobody knew then whether it had gone through.
    unsettled_order_id = models.UUIDField(null=True)
    # If a hook made it: what `delegation.engine.hooks.HookCall` says.
    hook = JSONText(null=True)
    # If the buyer's own Drive-Thru site keeps a copy of it: when it last changed.
    order_changed_at = models.DateTimeField(null=True)
    # It came with a key that was made for that site, so the buyer's rules and decisions are there and not here.
    from_another_site = models.BooleanField(default=False)

    # What the grant said when it was last checked.
    effect = models.CharField(max_length=16)
    repeatable = models.BooleanField(default=False)
    hosted = models.BooleanField(default=False)
    route: models.Field[Route, Route] = RouteField(default=Route)
    # `caller` and `callee`.
    gates_passed = JSONText(default=list)
    # What was decided at each gate, as a reader on that side is shown it.
    approvals = JSONText(default=list)
    # The approval of a call above it, which stands for its own.
    covered_by = models.UUIDField(null=True)

    # How it stands.
    status = models.CharField(max_length=16, choices=Status, default=Status.RUNNING)
    waiting_on = models.CharField(max_length=16, choices=WaitingOn, blank=True)
    busy = models.BooleanField(default=True)
    result = JSONText(null=True)
    error_code = models.CharField(max_length=32, blank=True)
    error_message = Text(blank=True)
    # What only the callee's organization may read about a failure.
    error_private = Text(blank=True)
    # Who or what canceled it, in words that both sides may read.
    stopped_because = Text(blank=True)
    # If it was cut short: what had already gone through, in words that both sides may read.
    gone_through = Text(blank=True)
    input_tokens = models.BigIntegerField(default=0)
    output_tokens = models.BigIntegerField(default=0)
    # The number of the hosted agent's revision when it began.
    revision = models.IntegerField(null=True)
    # The experiment that its conversation takes part in, and on which side.
    experiment_id = models.UUIDField(null=True)
    variant = models.CharField(max_length=8, choices=Variant, null=True)
    # What its caller thought of it: `good`, and a `note`.
    feedback = JSONText(null=True)
    created_at = models.DateTimeField(default=timezone.now)
    finished_at = models.DateTimeField(null=True)

    # It has an `Order`. Other calls are spared the look-up.
    is_order = models.BooleanField(default=False)

    # Its clock, which stops while any question at or below it is open.
    open_questions = models.IntegerField(default=0)
    deadline = models.DateTimeField(null=True)
    seconds_left = models.FloatField(null=True)

    # `CallWord` has its words as they are now.
    indexed = models.BooleanField(default=False)
    # It has ended, and is counted in a `Tally`.
    tallied = models.BooleanField(default=False)

    # The job. `due_at` is when a ready one may start, or when a lease lapses.
    phase = models.CharField(max_length=8, choices=Phase, default=Phase.IDLE)
    due_at = models.DateTimeField(null=True)
    lease = models.UUIDField(null=True)
    attempts = models.IntegerField(default=0)
    send_state = models.CharField(max_length=16, choices=SendState, default=SendState.UNSENT)
    stop = models.CharField(max_length=32, blank=True)
    # The backend's own notes, such as the remote `task_id`, and an answer that it has yet to deliver.
    remote = JSONText(default=dict)
    answer = JSONText(null=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["conversation"], condition=Q(busy=True), name="one_call_at_a_time"),
            models.UniqueConstraint(
                fields=["idempotency_key"], condition=Q(idempotency_key__isnull=False), name="one_call_per_key"
            ),
            models.CheckConstraint(
                condition=Q(finished_at__isnull=True, status__in=["running", "input_required"])
                | Q(finished_at__isnull=False, status__in=["completed", "failed", "canceled"]),
                name="call_finishes_when_it_ends",
            ),
            # A leased call has no lease between one process handing it over and the next one taking it.
            models.CheckConstraint(
                condition=Q(phase="idle", lease__isnull=True, due_at__isnull=True)
                | Q(phase="ready", lease__isnull=True, due_at__isnull=False)
                | Q(phase="leased", due_at__isnull=False),
                name="call_lease_fits_phase",
            ),
        ]
        indexes = [
            models.Index(fields=["conversation", "id"], name="call_by_conversation"),
            models.Index(fields=["caller_key", "id"], name="call_by_caller"),
            models.Index(fields=["caller_org", "id"], name="call_by_caller_org"),
            models.Index(fields=["target_org", "id"], name="call_by_target_org"),
            models.Index(fields=["target", "id"], name="call_by_target"),
            models.Index(fields=["caller_org", "status", "id"], condition=ENDED_BADLY, name="ended_badly_by_caller"),
            models.Index(fields=["target_org", "status", "id"], condition=ENDED_BADLY, name="ended_badly_by_target"),
            models.Index(fields=["caller_org", "id"], condition=Q(is_order=True), name="order_by_buyer"),
            models.Index(fields=["target_org", "id"], condition=Q(is_order=True), name="order_by_seller"),
            models.Index(fields=["reference_key"], condition=Q(reference_key__isnull=False), name="call_by_reference"),
            models.Index(fields=["request_digest"], condition=Q(error_code="outcome_unknown"), name="call_unknown"),
            models.Index(fields=["scope"], condition=Q(scope__isnull=False), name="call_by_scope"),
            models.Index(fields=["caller_key", "open_questions"], condition=OPEN, name="open_by_caller"),
            models.Index(fields=["target", "outsider"], condition=OPEN, name="open_by_target"),
            models.Index(fields=["id"], condition=Q(indexed=False), name="call_unindexed"),
            models.Index(
                fields=["caller_key", "order_changed_at"],
                condition=Q(order_changed_at__isnull=False),
                name="call_shared",
            ),
            models.Index(fields=["experiment_id"], condition=Q(experiment_id__isnull=False), name="call_by_experiment"),
            models.Index(fields=["due_at"], condition=Q(due_at__isnull=False), name="call_due"),
            models.Index(fields=["deadline"], condition=Q(deadline__isnull=False), name="call_deadline"),
            models.Index(fields=["send_by"], condition=Q(send_by__isnull=False), name="call_send_by"),
        ]

    def __str__(self) -> str:
        how = " as a test" if self.test else ""
        return f"{self.capability} at {self.target_address}, called by {self.public_caller}{how}"

    def get_absolute_url(self) -> str:
        return f"/calls/{self.pk}/"

    @property
    def is_open(self) -> bool:
        return self.finished_at is None

    @property
    def sent(self) -> bool:
        return self.send_state in (SendState.IN_FLIGHT, SendState.SENT)

    @property
    def in_flight(self) -> bool:
        return self.send_state == SendState.IN_FLIGHT

    @property
    def is_queued(self) -> bool:
        """Whether it is ready to be sent, and no process has taken it yet."""
        return self.phase == Phase.READY and not self.sent

    @property
    def order(self) -> Order | None:
        return self.stored_order if self.is_order else None

    @property
    def has_order_at_hand(self) -> bool:
        """Whether reading `order` takes no query."""
        return not self.is_order or Call.stored_order.is_cached(self)

    @property
    def price(self) -> Price | None:
        """What its order stands at. See `Order.price`."""
        return self.stored_order.price if self.is_order else None

    @property
    def granted_capability(self) -> str:
        """The capability that its caller must have. For a quote by itself, that is the order's."""
        return self.route.quoted_capability or self.capability

    @property
    def awaits_settling(self) -> bool:
        return self.error_code == "outcome_unknown" and not (self.order and self.order.settlement)

    @property
    def ancestor_ids(self) -> list[UUID]:
        """The ids of the calls above it, from the root down."""
        return [UUID(each) for each in self.lineage]

    @property
    def uses_own_tool(self) -> bool:
        """Whether a hosted model made it to its own agent. That is a call too, so that it passes the same gates."""
        return self.caller_agent_id == self.target_id and self.parent_id is not None

    @property
    def is_subagent(self) -> bool:
        """Whether it is a run of one of its parent's subagents."""
        return self.hosted and self.uses_own_tool

    @property
    def may_change_something(self) -> bool:
        """Whether it is more than a read. A subagent's run is marked as a read, but its own calls may not be."""
        return self.effect != "read" or self.is_subagent

    @property
    def leaves_organization(self) -> bool:
        """Whether it goes to another organization, on this site or on another one."""
        return not self.verified or self.route.is_at_another_site

    @property
    def is_to_outside_supplier(self) -> bool:
        return names.is_outside_supplier(self.target_address)

    def is_on_another_site(self, side: str) -> bool:
        """Whether that side has its own copy of the order, where its people are told and decide."""
        return self.from_another_site if side == Side.CALLING else self.route.shares_order and not self.target.deleted

    @property
    def is_recorded_by_buyer(self) -> bool:
        """Whether its seller can write nothing here, so that the buyer's owners and admins record what it says."""
        return self.is_to_outside_supplier and not self.is_on_another_site(Side.SERVING)

    @property
    def customer_id(self) -> int | None:
        """The organization whose preferences apply."""
        return self.outsider_org_id if self.outsider else self.caller_org_id

    @property
    def public_caller(self) -> str:
        """The caller as the target sees it. Another organization's person is shown as just that organization."""
        return self.caller if self.verified or self.caller_agent_id else self.caller.partition("/")[0]

    def is_seen_by(self, organization_id: int) -> bool:
        return organization_id in (self.caller_org_id, self.target_org_id)

    def to_kept(self, value: Any) -> Any:
        return value.as_stored() if isinstance(value, Route) else value

    def from_kept(self, column: str, value: Any) -> Any:
        return Route.from_stored(value) if column == "route" else value

    def blanks(self) -> dict[str, Any]:
        return {
            "message": self.message and ERASED,
            "arguments": None,
            "files": [],
            "result": None if self.result is None else [{"text": ERASED}],
            "error_message": self.error_message and ERASED,
            "error_private": "",
            "approvals": [each | {"note": None, "by": without_rule_words(each["by"])} for each in self.approvals],
            "feedback": self.feedback and self.feedback | {"note": None},
            "route": self.route.without_words(),
            "remote": {},
            "trace": {},
        }


class RefusedCall(models.Model):
    """A request that made no call, kept so that the agent's publisher can help its caller."""

    agent = models.ForeignKey(Agent, models.CASCADE, related_name="+")
    caller = Text()
    capability = Text(blank=True)
    test = models.BooleanField(default=False)
    code = models.CharField(max_length=32)
    reason = Text()
    # How often this very refusal was given, and when last.
    times = models.BigIntegerField(default=1)
    at = models.DateTimeField(default=timezone.now, db_index=True)


class Receipt(models.Model):
    """Whether the outcome of an order has reached the model that placed it over MCP, with no idempotency key."""

    call = models.OneToOneField(Call, models.CASCADE, primary_key=True, related_name="+")
    # A digest of the caller and of what it asked for.
    digest = models.CharField(max_length=64, db_index=True)
    # A digest of the MCP request that last waited for the outcome. It is blank once that request is cancelled.
    request = models.CharField(max_length=64, blank=True, db_index=True)
    heard_at = models.DateTimeField(null=True)
    # The reply took so long that the client may have stopped listening.
    was_slow = models.BooleanField(default=False)
    # The request named its conversation.
    named_session = models.BooleanField(default=False)


class CallWord(models.Model):
    """The search index: a word that one organization can read in a call, or in one of its questions."""

    pk = models.CompositePrimaryKey("organization_id", "word", "call_id")
    organization_id = models.BigIntegerField()
    word = models.CharField(max_length=60)
    # An index on this column would double the table's size. `IndexedWords` says which rows a call has.
    call = models.ForeignKey(Call, models.DO_NOTHING, related_name="+", db_index=False, db_constraint=False)


class IndexedWords(models.Model):
    """The words under which one organization finds a call, so that their `CallWord` rows can be deleted."""

    pk = models.CompositePrimaryKey("call_id", "organization_id")
    call = models.ForeignKey(Call, models.CASCADE, related_name="+", db_index=False)
    organization_id = models.BigIntegerField()
    # They are separated by spaces.
    words = Text()


class Tally(models.Model):
    """The calls that have ended at one agent, by the day on which they were made, so that no page has to count them."""

    agent = models.ForeignKey(Agent, models.CASCADE, related_name="+", db_index=False)
    day = models.DateField()
    # An organization's slug, or `unknown`.
    customer = Text()
    capability = Text()
    calls = models.BigIntegerField(default=0)
    failed = models.BigIntegerField(default=0)
    faults = models.BigIntegerField(default=0)
    # Those that completed without waiting for anyone's answer, and the seconds that they took in all.
    timed = models.BigIntegerField(default=0)
    seconds = models.FloatField(default=0)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["agent", "day", "customer", "capability"], name="one_tally")]
