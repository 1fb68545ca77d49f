"""What proves who is calling."""

from urllib.parse import urlsplit
from uuid import uuid4

from django.conf import settings
from django.db import models
from django.db.models import Q
from django.utils import timezone
from encrypted_fields.fields import EncryptedTextField
from rest_framework_api_key.models import AbstractAPIKey

from accounts.models.agents import Agent
from accounts.models.people import Membership, Organization, User
from marketplace.lib.fields import Text


class ApiKey(AbstractAPIKey):
    organization = models.ForeignKey(Organization, models.CASCADE, related_name="keys")
    agent = models.ForeignKey(Agent, models.CASCADE, null=True, related_name="keys")
    membership = models.ForeignKey(Membership, models.CASCADE, null=True, related_name="keys")
    used_at = models.DateTimeField(null=True)
    # Every call that it makes is a test, and it sees and changes nothing that is live.
    test = models.BooleanField(default=False)
    read_only = models.BooleanField(default=False)
    # The organization's own Drive-Thru site holds it. See `Binding.is_for_another_site`.
    for_another_site = models.BooleanField(default=False)
    made_by = models.ForeignKey(User, models.SET_NULL, null=True, related_name="+")

    class Meta(AbstractAPIKey.Meta):
        constraints = [models.CheckConstraint(condition=Q(agent=None) ^ Q(membership=None), name="key_has_one_holder")]


class LoginLink(models.Model):
    digest = models.CharField(max_length=64, primary_key=True)
    user = models.ForeignKey(User, models.CASCADE, related_name="+")
    expires_at = models.DateTimeField()


class ClientGrant(models.Model):
    """The agent as which a person lets one OAuth client act."""

    membership = models.ForeignKey(Membership, models.CASCADE, related_name="client_grants")
    agent = models.ForeignKey(Agent, models.CASCADE, related_name="+")
    client_id = Text()
    # The provider's own id for one consent. Every token that descends from it carries this.
    grant_id = models.CharField(max_length=64, unique=True)
    created_at = models.DateTimeField(default=timezone.now)
    used_at = models.DateTimeField(null=True)


class AccessChange(models.Model):
    """Somebody's access to an organization has just changed. Every process reads these, and checks what it has open."""

    organization_id = models.BigIntegerField()
    at = models.DateTimeField(default=timezone.now, db_index=True)


class Canary(models.Model):
    """A known value. If it does not decrypt, the secret key is not the one that this database was written with."""

    value = EncryptedTextField()
    # It tells this site from others that use the same Redis.
    site = models.UUIDField(default=uuid4)

    @classmethod
    def site_name(cls) -> str:
        """The name that sets this site's Redis channels apart. It includes Redis's database number, because a copy of
        the SQL database has the same id.
        """
        return f"drivethru-{cls.objects.get().site.hex}-{urlsplit(settings.REDIS_URL).path.strip('/') or 0}"


class FormReply(models.Model):
    """What the site answered to a form, for when the same form comes again. It is empty until that has finished."""

    digest = models.CharField(max_length=64, primary_key=True)
    sealed = Text(blank=True)
    at = models.DateTimeField(default=timezone.now, db_index=True)
