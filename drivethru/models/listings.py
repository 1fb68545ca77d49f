"""A published agent and its customers."""

from django.db import models
from django.utils import timezone

from accounts.models import Agent, Membership, Organization, User
from marketplace.lib.fields import JSONText, Text


class Visibility(models.TextChoices):
    PUBLIC = "public", "Public: in the directory"
    UNLISTED = "unlisted", "Unlisted: for those who have its address"
    PRIVATE = "private", "Private: only for its customers"


class Access(models.TextChoices):
    OPEN = "open", "Open to any organization"
    ON_REQUEST = "on_request", "On request"


class ListingState(models.TextChoices):
    DRAFT = "draft"
    LIVE = "live"
    WITHDRAWN = "withdrawn"
    """Its publisher took it back, so it is published again only if that is asked for explicitly."""


class Listing(models.Model):
    """What makes an agent a drive-thru. It keeps its customers and settings while it is not `live`."""

    agent = models.OneToOneField(Agent, models.CASCADE, primary_key=True, related_name="+")
    state = models.CharField(max_length=16, choices=ListingState, default=ListingState.DRAFT)
    taken_down = models.BooleanField(default=False)
    visibility = models.CharField(max_length=16, choices=Visibility, default=Visibility.PUBLIC)
    access = models.CharField(max_length=16, choices=Access, default=Access.OPEN)
    tags = JSONText(default=list)
    chat_tools = JSONText(default=list)
    # The argument names that were ever pinned for a customer. Each stays reserved until the publisher releases it.
    pinned = JSONText(default=list)
    # The `calls` that each outside organization may make `per` day or month. Empty is no quota.
    quota = JSONText(default=dict)

    def __str__(self) -> str:
        return self.agent.address

    @property
    def live(self) -> bool:
        return self.state == ListingState.LIVE

    @property
    def withdrawn(self) -> bool:
        return self.state == ListingState.WITHDRAWN


class Tag(models.Model):
    """One of a listing's tags, where a query can find it."""

    listing = models.ForeignKey(Listing, models.CASCADE, related_name="+")
    name = Text(db_index=True)


class Report(models.Model):
    """A person's complaint about a listing. Only the site's staff read it."""

    class Reason(models.TextChoices):
        IMPERSONATION = "impersonation", "It pretends to be someone else"
        HARMFUL = "harmful", "It is a fraud, or does harm"
        MISLEADING = "misleading", "It does not do what it says"
        OTHER = "other", "Something else"

    class Status(models.TextChoices):
        OPEN = "open"
        DISMISSED = "dismissed"
        TAKEN_DOWN = "taken_down"

    agent = models.ForeignKey(Agent, models.CASCADE, related_name="+", verbose_name="listing")
    reporter = models.ForeignKey(User, models.CASCADE, related_name="+")
    reason = models.CharField(max_length=16, choices=Reason)
    details = Text(blank=True)
    status = models.CharField(max_length=16, choices=Status, default=Status.OPEN)
    closed_by = Text(blank=True)
    at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["agent", "reporter"], condition=models.Q(status="open"), name="one_report")
        ]

    def __str__(self) -> str:
        return f"Report about {self.agent}"


class Standing(models.TextChoices):
    REQUESTED = "requested"
    ACCEPTED = "accepted"
    REFUSED = "refused"
    BLOCKED = "blocked"


class Mode(models.TextChoices):
    LIVE = "live"
    TEST = "test"


class Customer(models.Model):
    listing = models.ForeignKey(Listing, models.CASCADE, related_name="customers")
    organization = models.ForeignKey(Organization, models.CASCADE, related_name="+")
    standing = models.CharField(max_length=16, choices=Standing)
    # In test mode, every call that it makes here is a test.
    mode = models.CharField(max_length=8, choices=Mode, default=Mode.LIVE)
    # It was an accepted customer when it was blocked, and is one again if the block is lifted.
    was_accepted = models.BooleanField(default=False)
    request_note = Text(blank=True)
    reference = Text(blank=True)
    # None stands for all that is published.
    capabilities = JSONText(null=True)
    arguments = JSONText(default=dict)
    # It takes the place of the listing's.
    quota = JSONText(default=dict)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["listing", "organization"], name="one_customer_entry")]


class CustomerInvitation(models.Model):
    listing = models.ForeignKey(Listing, models.CASCADE, related_name="invitations")
    email = models.EmailField()
    # The reference, capabilities and arguments that the customer will have.
    terms = JSONText(default=dict)
    # It ends with its sender's right to send it.
    sent_by = models.ForeignKey(Membership, models.CASCADE, null=True, related_name="+")
    digest = models.CharField(max_length=64, unique=True)
    expires_at = models.DateTimeField()
    used_at = models.DateTimeField(null=True)
