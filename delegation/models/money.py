"""Budgets, approval tiers, quotas, and the ledgers of approved calls and of charges."""

from decimal import Decimal
from typing import Any

from django.db import models
from django.utils import timezone
from django.utils.text import get_text_list

from accounts.models import Agent, Membership, Organization
from delegation.models.calls import Call
from delegation.models.erasable import Erasable
from delegation.models.wiring import StandingApproval, names
from drivethru.protocol import money
from marketplace.lib.fields import JSONText, Text


class Spend(models.Model):
    """A line of the ledger: a call that one of this agent's standing approvals let through.

    It belongs to no rule, so that editing, replacing or adding a limit changes nothing about what is spent.
    """

    agent = models.ForeignKey(Agent, models.CASCADE, related_name="+", db_index=False)
    capability = Text()
    asked_by = Text(blank=True)
    # The address that was called, at the calling side's gate. It is blank at the serving side's.
    target = Text(blank=True)
    call_id = models.UUIDField(null=True)
    facts = JSONText(default=dict)
    # For a line that stands for several, or whose facts were erased: the `calls`, the `sum` and the rule's `when`.
    totals = JSONText(null=True)
    at = models.DateTimeField(default=timezone.now, db_index=True)

    class Meta:
        indexes = [models.Index(fields=["agent", "capability", "at"], name="spend_by_capability")]


class LimitTotal(models.Model):
    """What the `Spend` lines add up to for one standing approval's limit, so that no order has to read them."""

    rule = models.OneToOneField(StandingApproval, models.CASCADE, primary_key=True, related_name="+")
    capability = Text()
    # A digest of the rule as it stood. After an edit, the total is worked out from the ledger again.
    rule_digest = models.CharField(max_length=64)
    since = models.DateTimeField()
    calls = models.BigIntegerField(default=0)
    # For each path in the limit, a decimal as text.
    sums = JSONText(default=dict)


class Budget(models.Model):
    """What some buyers may spend at other organizations. The ledger has what is spent, so no edit resets that."""

    organization = models.ForeignKey(Organization, models.CASCADE, related_name="+", db_index=False)
    name = Text()
    amount = Text()
    currency = models.CharField(max_length=3)
    per = models.CharField(max_length=8)
    per_call = Text(blank=True)
    # Their ids. None stands for every agent, also those that are added later, and for people's own orders.
    agents = JSONText(null=True)
    # Organizations' slugs, or whole addresses. None stands for every supplier.
    suppliers = JSONText(null=True)
    # When to see again whether it is nearly spent.
    look_at = models.DateTimeField(null=True, db_index=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["organization", "name"], name="one_budget_per_name")]

    def __str__(self) -> str:
        each = f", and {money.in_words(self.per_call, self.currency)} a call" if self.per_call else ""
        return f"{self.name} ({money.in_words(self.amount, self.currency)} a {self.per}{each})"

    @classmethod
    def counting(cls, call: Call, currency: str) -> list["Budget"]:
        """The budgets that count this order, if it is in that currency."""
        ours = cls.objects.filter(organization=call.caller_org_id, currency=currency)
        return [each for each in ours if each.covers(call.caller_agent_id, call.target_address)]

    def covers(self, agent_id: int | None, target: str = "") -> bool:
        """Whether it covers that agent or, with none, a person. With a `target`, their orders at that address."""
        is_for_supplier = not target or self.suppliers is None or any(names(each, target) for each in self.suppliers)
        return is_for_supplier and (self.agents is None or agent_id in self.agents)


class ApprovalTier(models.Model):
    """Who must sign for an order whose price is over an amount."""

    organization = models.ForeignKey(Organization, models.CASCADE, related_name="+", db_index=False)
    over = Text()
    currency = models.CharField(max_length=3)
    needs = models.PositiveSmallIntegerField(default=1)
    approvers = models.ManyToManyField(Membership, related_name="approval_tiers")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["organization", "currency", "over"], name="one_tier_per_amount")]

    def __str__(self) -> str:
        return f"over {money.in_words(self.over, self.currency)}"

    @property
    def threshold(self) -> Decimal:
        return Decimal(self.over)

    @property
    def emails(self) -> list[str]:
        return sorted(each.user.email for each in self.approvers.all())

    @property
    def signatures(self) -> str:
        return "one signature" if self.needs == 1 else f"{self.needs} signatures"

    @property
    def signed_by(self) -> str:
        emails: list[Any] = self.emails
        if len(emails) < self.needs:
            return f"{self.signatures}, from {get_text_list([*emails, 'the owners'], 'and')}"
        if len(emails) == self.needs:
            return f"the signature{'s' * (self.needs > 1)} of {get_text_list(emails, 'and')}"
        return f"{self.signatures}, from {get_text_list(emails, 'or')}"

    @property
    def in_words(self) -> str:
        return f"An order {self} needs {self.signed_by}"


class _Between(models.Model):
    """Money that one organization owes another for its calls. Days are in UTC."""

    buyer = models.ForeignKey(Organization, models.CASCADE, related_name="+", db_index=False)
    seller = models.ForeignKey(Organization, models.CASCADE, related_name="+", db_index=False)
    # The buyer's agent, or 0 for a person.
    agent_id = models.BigIntegerField()
    currency = models.CharField(max_length=3)
    day = models.DateField()

    class Meta:
        abstract = True


class Charge(_Between, Erasable):
    """A line of the ledger: one call's reservation or charge. It outlives its call."""

    call_id = models.UUIDField(primary_key=True)
    amount = Text()
    is_charged = models.BooleanField(default=False)
    caller = Text()
    target = Text()
    capability = Text()
    reference = Text(blank=True)
    invoice = Text(blank=True)
    # Its order has a claim that is open or was rejected.
    has_claim = models.BooleanField(default=False)
    at = models.DateTimeField()

    class Meta:
        indexes = [
            models.Index(fields=["buyer", "day", "call_id"], name="charge_by_buyer"),
            models.Index(fields=["seller", "day", "call_id"], name="charge_by_seller"),
        ]

    def blanks(self) -> dict[str, Any]:
        return {}  # Its only words are its reference.


class PeriodTotal(_Between):
    """What the `Charge` lines add up to, so that no budget or statement has to read them."""

    PERS = ("day", "month", "year")

    # It is for the day, the month or the year that begins on `day`.
    per = models.CharField(max_length=8, default="day")
    target = Text(default="")
    reserved = Text(default="0")
    charged = Text(default="0")
    # How many were charged, and how many have a claim.
    calls = models.BigIntegerField(default=0)
    claims = models.BigIntegerField(default=0)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["buyer", "per", "day", "currency", "agent_id", "seller", "target"], name="one_period_total"
            )
        ]
        indexes = [models.Index(fields=["seller", "per", "day"], name="period_total_by_seller")]


class QuotaUse(models.Model):
    """How many calls an organization made to an agent on one day, while it had a quota there."""

    agent = models.ForeignKey(Agent, models.CASCADE, related_name="+", db_index=False)
    organization = models.ForeignKey(Organization, models.CASCADE, related_name="+", db_index=False)
    day = models.DateField(db_index=True)
    calls = models.BigIntegerField(default=0)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["agent", "organization", "day"], name="one_quota_use")]
