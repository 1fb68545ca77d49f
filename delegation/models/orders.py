"""What an order costs, how that came about, and what each side has said about it since."""

from decimal import Decimal
from typing import Any

from django.db import models
from django.db.models import Q
from django.utils import timezone

from delegation.models.erasable import ERASED, Erasable
from drivethru.protocol.money import Price
from marketplace.lib.fields import JSONText, Text
from marketplace.lib.ids import new_id


class Side(models.TextChoices):
    CALLING = "calling"
    SERVING = "serving"


class ClaimStatus(models.TextChoices):
    OPEN = "open"
    REJECTED = "rejected"


class Order(Erasable):
    """The commercial side of a call. Only `delegation.engine.amounts.change_amount` changes its amounts.

    A call has one if it has a price, a reference or an update, or if it cannot be undone and crosses organizations.
    """

    call = models.OneToOneField(
        "Call", models.CASCADE, primary_key=True, related_name="stored_order", related_query_name="order"
    )
    # A digest of who ordered what, without the order number. It finds what the same order cost before.
    digest = models.CharField(max_length=64, blank=True)
    # The `amount` and `currency` above which the call fails unsent. The serving side never sees it.
    max_price = JSONText(null=True)
    # The `amount` and `currency` of the quote that the caller had been shown when it placed the order.
    shown_quote = JSONText(null=True)

    # `quoted` is the amount that the calling side last agreed to. All three are empty if there is no price.
    currency = models.CharField(max_length=3, blank=True)
    quoted = Text(null=True)
    charged = Text(null=True)
    # The quoted amount counts against the buyer's budgets. That begins once the calling side's gate has passed.
    is_reserved = models.BooleanField(default=False)
    # The first quote, on which a binding's tolerance is worked out. It is null once the amount has been lowered.
    tolerance_base = Text(null=True)
    # A question was answered with no price, so the quote may no longer describe what was ordered.
    is_quote_in_doubt = models.BooleanField(default=False)
    # While the seller has yet to state the amount: when the quote is charged anyway.
    charge_quote_at = models.DateTimeField(null=True)
    is_canceled = models.BooleanField(default=False)

    # One side asks for another amount, or for the order to be canceled. The other side has the question.
    claim_side = models.CharField(max_length=8, choices=Side, blank=True)
    claim_status = models.CharField(max_length=8, choices=ClaimStatus, blank=True)
    claim_amount = Text(null=True)
    claim_cancels = models.BooleanField(default=False)
    claim_question_id = models.UUIDField(null=True)

    # For an unknown outcome: whether it was `placed`, a `note`, and `at` what time the serving side said so.
    settlement = JSONText(null=True)
    # The newest `status` among its updates, or else the newest update's text.
    latest_status = Text(blank=True)
    # The seller's own number for its invoice.
    invoice = Text(blank=True)

    class Meta:
        constraints = [
            models.CheckConstraint(
                condition=Q(currency="", quoted=None, charged=None) | (~Q(currency="") & Q(quoted__isnull=False)),
                name="order_amounts_have_a_currency",
            ),
            models.CheckConstraint(
                condition=Q(claim_side="", claim_status="") | (~Q(claim_side="") & ~Q(claim_status="")),
                name="claim_has_a_side_and_a_status",
            ),
        ]
        indexes = [
            models.Index(fields=["digest", "call"], condition=Q(charged__isnull=False), name="order_charged_by_digest"),
            models.Index(
                fields=["charge_quote_at"], condition=Q(charge_quote_at__isnull=False), name="order_amount_due"
            ),
        ]

    @property
    def price(self) -> Price | None:
        """What the order stands at: its charge once it has one, and until then its quote. Anything above is a rise."""
        return Price.of(self.charged or self.quoted, self.currency) if self.quoted else None

    @property
    def awaits_amount(self) -> bool:
        return self.charge_quote_at is not None

    @property
    def is_above_quote(self) -> bool:
        """Whether it was charged more than was quoted, which only an order from before claims existed can be."""
        return bool(self.charged and self.quoted and Decimal(self.charged) > Decimal(self.quoted))

    def blanks(self) -> dict[str, Any]:
        return {
            "latest_status": self.latest_status and ERASED,
            "settlement": self.settlement and self.settlement | {"note": None},
        }


class Basis(models.TextChoices):
    """Why an order's amount could be set."""

    FIRST_QUOTE = "first_quote"
    EARLIER_QUOTE = "earlier_quote"
    LAST_PAID = "last_paid"
    PERSON = "person"
    RULE = "rule"
    TOLERANCE = "tolerance"
    SELLER = "seller"
    OPTION = "option"
    AS_AGREED = "as_agreed"
    OVERDUE = "overdue"
    BUYERS_SITE = "buyers_site"


class AmountChange(models.Model):
    """A line in an order's history."""

    class Stage(models.TextChoices):
        OFFERED = "offered", "Quoted, and not agreed"
        AGREED = "agreed"
        CHARGED = "charged"

    id = models.UUIDField(primary_key=True, default=new_id)
    call = models.ForeignKey("Call", models.CASCADE, related_name="amount_changes")
    stage = models.CharField(max_length=8, choices=Stage)
    # Both are empty if the price was taken away.
    amount = Text(blank=True)
    currency = models.CharField(max_length=3, blank=True)
    basis = models.CharField(max_length=16, choices=Basis)
    # The address of the person or agent who agreed to it, or who set it.
    by = Text(blank=True)
    at = models.DateTimeField(default=timezone.now)


class OrderUpdate(Erasable):
    """What one side says about a call, often long after it has ended."""

    id = models.UUIDField(primary_key=True, default=new_id)
    call = models.ForeignKey("Call", models.CASCADE, related_name="updates")
    side = models.CharField(max_length=8, choices=Side, default=Side.SERVING)
    # The address of the person or agent who posted it. It is empty if the site wrote it on that side's behalf.
    by = Text(blank=True)
    text = Text()
    status = Text(null=True)
    data = JSONText(null=True)
    files = JSONText(default=list)
    charged = Text(null=True)
    cancel = models.BooleanField(default=False)
    # Its `charged` or `cancel` was only asked for, and waited for the other side.
    is_claim = models.BooleanField(default=False)
    invoice = Text(null=True)
    idempotency_key = models.CharField(max_length=64, null=True)
    # It is empty if the site wrote the update, as it does when a claim is decided.
    request_digest = models.CharField(max_length=64)
    # For a buyer's update to a `SharedOrder`: the supplier's own site has had it.
    was_shared = models.BooleanField(default=False)
    at = models.DateTimeField(default=timezone.now, db_index=True)

    def blanks(self) -> dict[str, Any]:
        return {"text": ERASED, "status": None, "data": None, "files": []}


class ShownQuote(models.Model):
    """The last quote that a caller was shown for one order. For an hour, a higher one is a rise."""

    # A digest of the caller, the target, the order's capability, and whether it is a test.
    subject = models.CharField(max_length=64)
    # The names of the arguments that the quote took then, as JSON, and a digest of the values that it was given.
    argument_names = Text()
    arguments_digest = models.CharField(max_length=64)
    amount = Text()
    currency = models.CharField(max_length=3)
    at = models.DateTimeField(default=timezone.now, db_index=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["subject", "arguments_digest"], name="one_shown_quote")]
