"""People, organizations and who belongs to which."""

import hashlib
from collections.abc import Iterator
from typing import Any, ClassVar

from django.contrib.auth.base_user import AbstractBaseUser, BaseUserManager
from django.contrib.auth.models import PermissionsMixin
from django.db import models
from django.utils import timezone

from marketplace.lib.fields import Text
from marketplace.lib.text import time_zones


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

    # They signed up on a site with no public URL, which takes an address on trust.
    address_is_unproven = models.BooleanField(default=False)
    # The page that they were on when they signed up, for a confirmation that is opened in another browser.
    return_to = Text(blank=True)
    # As their browser last said.
    time_zone = Text(blank=True)
    # Changing it ends every session that they have.
    session_salt = models.CharField(max_length=32, blank=True)

    objects: ClassVar[UserManager] = UserManager()
    USERNAME_FIELD = "email"
    EMAIL_FIELD = "email"

    def get_session_auth_hash(self) -> str:
        """Sessions are kept on the server, so this needs no key. With one, processes that differ in a rotation
        would each renew the session under the other's feet.
        """
        return hashlib.sha256(f"{self.password} {self.session_salt}".encode()).hexdigest()

    def get_session_auth_fallback_hash(self) -> Iterator[str]:
        return iter(())


class Organization(models.Model):
    """A deleted organization keeps its row, so that its slug is never reused."""

    slug = Text(unique=True)
    name = Text()
    suspended = models.BooleanField(default=False)
    deleted = models.BooleanField(default=False)
    # The name of its `Domain`, while that is proved.
    domain = Text(blank=True)
    require_two_factor = models.BooleanField(default=False)
    made_by = models.ForeignKey(User, models.SET_NULL, null=True, blank=True, related_name="+")
    # If it stands for a supplier that is not on this site: its only customer, whose owners and admins set it up.
    # It then has no members and one agent, whose address is also its slug.
    supplies = models.ForeignKey("self", models.CASCADE, null=True, blank=True, related_name="outside_suppliers")
    # It is deleted, and what only it could read has been erased.
    is_emptied = models.BooleanField(default=False)
    created_at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return self.slug

    @property
    def is_active(self) -> bool:
        return not (self.suspended or self.deleted)


class Domain(models.Model):
    """A domain that an organization says is its own, and how the proof stands."""

    organization = models.OneToOneField(Organization, models.CASCADE, primary_key=True, related_name="+")
    name = Text()
    token = models.CharField(max_length=32)
    proved_at = models.DateTimeField(null=True)
    checked_at = models.DateTimeField(null=True)
    # What the last check found, if that was not the proof.
    problem = Text(blank=True)
    # On how many days in a row the record was missing, and when the last of them was counted.
    misses = models.IntegerField(default=0)
    missed_at = models.DateTimeField(null=True)
    due_at = models.DateTimeField(db_index=True)

    @property
    def record_name(self) -> str:
        return f"_drivethru.{self.name}"

    @property
    def record_value(self) -> str:
        return f"drivethru-verification={self.token}"


class Role(models.TextChoices):
    OWNER = "owner"
    ADMIN = "admin"
    MEMBER = "member"
    AUDITOR = "auditor"


MANAGERS = (Role.OWNER, Role.ADMIN)


class Membership(models.Model):
    organization = models.ForeignKey(Organization, models.CASCADE, related_name="memberships")
    user = models.ForeignKey(User, models.CASCADE, related_name="memberships")
    role = models.CharField(max_length=16, choices=Role)
    away_until = models.DateField(null=True, blank=True)
    deputy = models.ForeignKey("self", models.SET_NULL, null=True, blank=True, related_name="+")
    # The member or an owner named the deputy, who may therefore sign for orders in the member's place.
    deputy_may_sign = models.BooleanField(default=False)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["organization", "user"], name="one_membership")]

    @property
    def is_away(self) -> bool:
        return self.away_until is not None and self.away_until >= time_zones.today(self.user.time_zone)


class Invitation(models.Model):
    organization = models.ForeignKey(Organization, models.CASCADE, related_name="invitations")
    email = models.EmailField()
    role = models.CharField(max_length=16, choices=Role)
    # It ends with its sender's right to send it.
    sent_by = models.ForeignKey(Membership, models.CASCADE, null=True, related_name="+")
    digest = models.CharField(max_length=64, unique=True)
    expires_at = models.DateTimeField()
    used_at = models.DateTimeField(null=True)
