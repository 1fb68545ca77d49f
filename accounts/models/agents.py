"""An organization's agents."""

from django.db import models
from django.utils import timezone

from accounts import names
from accounts.models.people import Membership, Organization
from marketplace.lib.fields import Text


class Discovery(models.TextChoices):
    OFF = "", "Off"
    READ_ONLY = "read_only", "Capabilities that only read"
    ALL = "all", "Every published capability"


class Agent(models.Model):
    """A deleted agent keeps its row, so that its address is never reused and its calls keep their target."""

    organization = models.ForeignKey(Organization, models.CASCADE, related_name="agents")
    slug = Text()
    address = Text(unique=True)
    name = Text()
    description = Text(blank=True)
    instructions = Text(blank=True)
    # The name of its runtime's kind, if it has one.
    runtime = models.CharField(max_length=16, blank=True)
    # It has a runtime or a server, so it can serve calls. `safeguards.recompute` keeps this up to date.
    has_upstreams = models.BooleanField(default=False)
    # The colleague that serves its test calls, or the agent itself if it tells them from live ones.
    sandbox = models.ForeignKey("self", models.SET_NULL, null=True, related_name="+")
    # Its publisher has said that it reads `test` in a call's context, and then changes nothing live.
    honours_tests = models.BooleanField(default=False)
    # It has hooks, which spares the calls of other agents the look-up.
    has_hooks = models.BooleanField(default=False)
    hold_seconds = models.FloatField(default=60)
    open_discovery = models.CharField(max_length=16, choices=Discovery, blank=True)
    # Both stand for the organization's owners and admins while they are empty.
    contacts = models.ManyToManyField(Membership, related_name="answers_for", blank=True)
    operators = models.ManyToManyField(Membership, related_name="operates", blank=True)
    # Its last operator left, and nobody has said that the owners and admins should take over.
    operators_have_left = models.BooleanField(default=False)
    deleted = models.BooleanField(default=False)
    created_at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return self.address

    @property
    def is_outside_supplier(self) -> bool:
        return names.is_outside_supplier(self.address)

    @property
    def managing_organization_id(self) -> int:
        """The organization whose people set it up and are told about it. For an outside supplier, that is its buyer."""
        return (self.is_outside_supplier and self.organization.supplies_id) or self.organization_id

    @property
    def is_own_sandbox(self) -> bool:
        return self.sandbox_id == self.pk

    def get_absolute_url(self) -> str:
        return f"/agents/{self.address}/"
