from typing import Any, ClassVar

from django.contrib.auth.base_user import AbstractBaseUser, BaseUserManager
from django.contrib.auth.models import PermissionsMixin
from django.db import models
from django.db.models import Q
from django.utils import timezone
from encrypted_fields.fields import EncryptedTextField
from rest_framework_api_key.models import AbstractAPIKey

from marketplace.lib.fields import JSONText, Text


class UserManager(BaseUserManager["User"]):
    def get_by_natural_key(self, username: str | None) -> "User":
        return self.get(email=(username or "").strip().lower())

    def create_user(self, email: str, password: str | None = None, **fields: Any) -> "User":
        user = self.model(email=email.strip().lower(), **fields)
        user.set_password(password)
        user.save()
        return user

    def create_superuser(self, email: str, password: str | None = None, **fields: Any) -> "User":
        return self.create_user(email, password, is_staff=True, is_superuser=True, **fields)


class User(AbstractBaseUser, PermissionsMixin):
    email = models.EmailField(unique=True)
    is_active = models.BooleanField(default=True)
    is_staff = models.BooleanField(default=False)
    # When a page of theirs was last open. Email is for those who are not looking.
    seen_at = models.DateTimeField(null=True, blank=True)

    objects: ClassVar[UserManager] = UserManager()
    USERNAME_FIELD = "email"
    EMAIL_FIELD = "email"


class Organization(models.Model):
    """A deleted organization keeps its row, so that its slug is never reused."""

    slug = Text(unique=True)
    name = Text()
    suspended = models.BooleanField(default=False)
    deleted = models.BooleanField(default=False)
    created_at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return self.slug

    @property
    def is_active(self) -> bool:
        return not (self.suspended or self.deleted)


class Role(models.TextChoices):
    OWNER = "owner"
    ADMIN = "admin"
    MEMBER = "member"


MANAGERS = (Role.OWNER, Role.ADMIN)


class Membership(models.Model):
    organization = models.ForeignKey(Organization, models.CASCADE, related_name="memberships")
    user = models.ForeignKey(User, models.CASCADE, related_name="memberships")
    role = models.CharField(max_length=16, choices=Role)
    away_until = models.DateField(null=True, blank=True)
    deputy = models.ForeignKey("self", models.SET_NULL, null=True, blank=True, related_name="+")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["organization", "user"], name="one_membership")]

    @property
    def is_away(self) -> bool:
        return self.away_until is not None and self.away_until >= timezone.now().date()


class Runtime(models.TextChoices):
    NONE = "", "No runtime"
    A2A = "a2a", "Remote agent"
    MODEL = "model", "Hosted model"
    CONNECTED = "connected", "Connected process"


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
    runtime = models.CharField(max_length=16, choices=Runtime, blank=True)
    hold_seconds = models.FloatField(default=60)
    open_discovery = models.CharField(max_length=16, choices=Discovery, blank=True)
    # Both stand for the organization's owners and admins while they are empty.
    contacts = models.ManyToManyField(Membership, related_name="answers_for", blank=True)
    operators = models.ManyToManyField(Membership, related_name="operates", blank=True)
    deleted = models.BooleanField(default=False)
    created_at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return self.address

    def get_absolute_url(self) -> str:
        return f"/agents/{self.address}/"


class ApiKey(AbstractAPIKey):
    organization = models.ForeignKey(Organization, models.CASCADE, related_name="keys")
    agent = models.ForeignKey(Agent, models.CASCADE, null=True, related_name="keys")
    membership = models.ForeignKey(Membership, models.CASCADE, null=True, related_name="keys")
    used_at = models.DateTimeField(null=True)

    class Meta(AbstractAPIKey.Meta):
        constraints = [models.CheckConstraint(condition=Q(agent=None) ^ Q(membership=None), name="key_has_one_holder")]


class LoginLink(models.Model):
    digest = models.CharField(max_length=64, primary_key=True)
    user = models.ForeignKey(User, models.CASCADE, related_name="+")
    expires_at = models.DateTimeField()


class Invitation(models.Model):
    organization = models.ForeignKey(Organization, models.CASCADE, related_name="invitations")
    email = models.EmailField()
    role = models.CharField(max_length=16, choices=Role)
    digest = models.CharField(max_length=64, unique=True)
    expires_at = models.DateTimeField()
    used_at = models.DateTimeField(null=True)


class Webhook(models.Model):
    """An agent's webhook or, with no agent, the organization's."""

    organization = models.ForeignKey(Organization, models.CASCADE, related_name="webhooks")
    agent = models.OneToOneField(Agent, models.CASCADE, null=True, related_name="webhook")
    # Encrypted too, because a Slack webhook's URL is its credential.
    url = EncryptedTextField()
    secret = EncryptedTextField(null=True)
    format = models.CharField(max_length=16, default="standard")
    last_error = Text(blank=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["organization"], condition=Q(agent=None), name="one_webhook_per_org")
        ]


class AuditEntry(models.Model):
    organization = models.ForeignKey(Organization, models.CASCADE, related_name="audit")
    actor = Text()
    action = models.CharField(max_length=64)
    subject = Text()
    detail = JSONText(default=dict)
    at = models.DateTimeField(default=timezone.now)

    class Meta:
        indexes = [models.Index(fields=["organization", "-id"], name="audit_newest")]


class Notice(models.Model):
    """Something that an organization must look at. It is shown until dismissed, and emailed once."""

    organization = models.ForeignKey(Organization, models.CASCADE, related_name="notices")
    agent = models.ForeignKey(Agent, models.CASCADE, related_name="notices")
    kind = models.CharField(max_length=32)
    subject = Text()
    text = Text()
    path = Text()
    emailed = models.BooleanField(default=False)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["agent", "kind", "subject"], name="one_notice")]
        indexes = [models.Index(fields=["id"], condition=Q(emailed=False), name="notice_unsent")]


class Canary(models.Model):
    """A known value. If it does not decrypt, the secret key is not the one that this database was written with."""

    value = EncryptedTextField()


class ClientGrant(models.Model):
    """The agent as which a person lets one OAuth client act."""

    membership = models.ForeignKey(Membership, models.CASCADE, related_name="client_grants")
    agent = models.ForeignKey(Agent, models.CASCADE, related_name="+")
    client_id = Text()
    # The provider's own id for one consent. Every token that descends from it carries this.
    grant_id = models.CharField(max_length=64, unique=True)
    created_at = models.DateTimeField(default=timezone.now)
    used_at = models.DateTimeField(null=True)
