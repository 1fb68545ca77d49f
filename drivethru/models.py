import json
from typing import Any

from django.db import models
from django.db.models import F, Q
from django.utils import timezone
from encrypted_fields.fields import EncryptedTextField

from accounts.models import Agent, Organization
from drivethru.sources import CHAT, Source
from marketplace.lib.fields import JSONText, Text


class Upstream(models.Model):
    """An agent's runtime (with no name), or one of its MCP servers."""

    agent = models.ForeignKey(Agent, models.CASCADE, related_name="+")
    kind = models.CharField(max_length=16)
    name = Text(blank=True)
    config = JSONText(default=dict)
    secrets = EncryptedTextField(null=True)
    facts = JSONText(default=dict)
    synced_at = models.DateTimeField(default=timezone.now, db_index=True)
    down_since = models.DateTimeField(null=True)
    last_error = Text(blank=True)
    # A connected process keeps pushing this forward while it has a socket.
    online_until = models.DateTimeField(null=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["agent", "name"], name="one_upstream_per_name")]

    @property
    def source(self) -> Source:
        return Source(self.kind, self.name, self.config, json.loads(self.secrets or "{}"), self.facts, self.pk)

    @property
    def is_up(self) -> bool:
        if self.kind == "connected":
            return self.online_until is not None and self.online_until > timezone.now()
        return self.down_since is None


class Capability(models.Model):
    agent = models.ForeignKey(Agent, models.CASCADE, related_name="+")
    name = Text()
    # Calls are routed by these two, never by taking the name apart.
    upstream = models.ForeignKey(Upstream, models.CASCADE, related_name="capabilities")
    source_name = Text()
    title = Text(blank=True)
    description = Text(blank=True)
    examples = JSONText(default=list)
    input_schema = JSONText(null=True)
    source_effect = models.CharField(max_length=16)
    source_idempotent = models.BooleanField(default=False)
    # The publisher's own effect, approval and idempotent, which an import never touches.
    overrides = JSONText(default=dict)
    published = models.BooleanField(default=False)
    gone = models.BooleanField(default=False)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["agent", "name"], name="one_capability_per_name")]

    def __str__(self) -> str:
        return self.name

    @property
    def is_chat(self) -> bool:
        return self.name == CHAT

    @property
    def effect(self) -> str:
        return str(self.overrides.get("effect", self.source_effect))

    @property
    def approval(self) -> str:
        stated = str(self.overrides.get("approval", "never"))
        return "outsiders" if stated == "never" and self.effect == "irreversible" else stated

    @property
    def idempotent(self) -> bool:
        return bool(self.overrides.get("idempotent", self.source_idempotent))


class Visibility(models.TextChoices):
    PUBLIC = "public", "Public: in the directory"
    UNLISTED = "unlisted", "Unlisted: for those who have its address"
    PRIVATE = "private", "Private: only for its customers"


class Access(models.TextChoices):
    OPEN = "open", "Open to any organization"
    ON_REQUEST = "on_request", "On request"


class Listing(models.Model):
    """What makes an agent a drive-thru. It keeps its customers and settings while it is not `live`."""

    agent = models.OneToOneField(Agent, models.CASCADE, primary_key=True, related_name="+")
    live = models.BooleanField(default=False)
    taken_down = models.BooleanField(default=False)
    visibility = models.CharField(max_length=16, choices=Visibility, default=Visibility.PUBLIC)
    access = models.CharField(max_length=16, choices=Access, default=Access.OPEN)
    tags = JSONText(default=list)
    chat_tools = JSONText(default=list)
    # The argument names that are pinned for any customer, kept here so that a call reads just one customer.
    pinned = JSONText(default=list)

    def __str__(self) -> str:
        return self.agent.address


class SearchTerm(models.Model):
    listing = models.ForeignKey(Listing, models.CASCADE, related_name="terms")
    term = Text(db_index=True)
    weight = models.IntegerField()


class Standing(models.TextChoices):
    REQUESTED = "requested"
    ACCEPTED = "accepted"
    REFUSED = "refused"
    BLOCKED = "blocked"


class Customer(models.Model):
    listing = models.ForeignKey(Listing, models.CASCADE, related_name="customers")
    organization = models.ForeignKey(Organization, models.CASCADE, related_name="+")
    standing = models.CharField(max_length=16, choices=Standing)
    request_note = Text(blank=True)
    reference = Text(blank=True)
    # None stands for all that is published.
    capabilities = JSONText(null=True)
    arguments = JSONText(default=dict)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["listing", "organization"], name="one_customer_entry")]


class CustomerInvitation(models.Model):
    listing = models.ForeignKey(Listing, models.CASCADE, related_name="invitations")
    email = models.EmailField()
    # The reference, capabilities and arguments that the customer will have.
    terms = JSONText(default=dict)
    digest = models.CharField(max_length=64, unique=True)
    expires_at = models.DateTimeField()
    used_at = models.DateTimeField(null=True)


class Binding(models.Model):
    agent = models.ForeignKey(Agent, models.CASCADE, related_name="+")
    target = models.ForeignKey(Agent, models.CASCADE, related_name="+")
    guidance = Text(blank=True)
    # Each capability that is on, with the `effect` and `required` arguments that the buyer accepted.
    toggles = JSONText(default=dict)
    confirm = JSONText(default=list)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["agent", "target"], name="one_binding"),
            models.CheckConstraint(condition=~Q(agent=F("target")), name="no_binding_to_itself"),
        ]


class Preference(models.Model):
    agent = models.ForeignKey(Agent, models.CASCADE, related_name="+")
    customer = models.ForeignKey(Organization, models.CASCADE, related_name="+")
    key = Text()
    value: Any = JSONText()
    updated_at = models.DateTimeField(auto_now=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["agent", "customer", "key"], name="one_preference")]
