"""What a buyer has set up with a drive-thru, and what that keeps about the buyer."""

from typing import Any

from django.db import models
from django.db.models import F, Q
from encrypted_fields.fields import EncryptedTextField

from accounts.models import Agent, Organization
from drivethru.models.upstreams import Upstream
from marketplace.lib.fields import JSONText, ReadOnlyJSONObject, Text


class Binding(models.Model):
    agent = models.ForeignKey(Agent, models.CASCADE, related_name="+")
    target = models.ForeignKey(Agent, models.CASCADE, related_name="+")
    guidance = Text(blank=True)
    # The name of each capability that is on, with the digest of the `AcceptedTerms` that the buyer accepted for it.
    toggles = ReadOnlyJSONObject(default=dict)
    # The listing's `name`, `publisher`, `description` and `tags`, and the customer's `mode`, as they were accepted.
    listing_terms = JSONText(default=dict)
    confirm = JSONText(default=list)
    # What the agent's hosted model may use of the target while it serves an outsider.
    chat_tools = JSONText(default=list)
    # The buyer agrees in advance to rises of up to this share of an order's first quote.
    tolerance_percent = models.FloatField(default=0)
    # The buyer orders from its own Drive-Thru site, where it keeps its rules and accepts terms. With a key that was
    # made for that site, the agent may use all that is offered here, and passes no gate on the buyer's side.
    is_for_another_site = models.BooleanField(default=False)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["agent", "target"], name="one_binding"),
            models.CheckConstraint(condition=~Q(agent=F("target")), name="no_binding_to_itself"),
        ]

    @property
    def changes_path(self) -> str:
        """The page that shows what the publisher has changed since this binding accepted its terms."""
        return f"{self.target.get_absolute_url()}changes/?agent={self.agent.slug}"


class AcceptedTerms(models.Model):
    """One version of a capability's terms. All the bindings that accepted this version share the row."""

    target = models.ForeignKey(Agent, models.CASCADE, related_name="+", db_index=False)
    digest = models.CharField(max_length=64)
    # The fields of a `drivethru.terms.Terms`.
    terms = JSONText()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["target", "digest"], name="one_version_of_terms")]


class UntoldBuyers(models.Model):
    """A drive-thru has changed, and the notices of its bindings after this id have yet to follow."""

    target = models.OneToOneField(Agent, models.CASCADE, primary_key=True, related_name="+")
    after_id = models.BigIntegerField()


class Preference(models.Model):
    agent = models.ForeignKey(Agent, models.CASCADE, related_name="+")
    customer = models.ForeignKey(Organization, models.CASCADE, related_name="+")
    key = Text()
    value: Any = JSONText()
    # The other organization whose words a hosted model had read when it recorded this about its own organization.
    outside_source = Text(blank=True)
    updated_at = models.DateTimeField(auto_now=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["agent", "customer", "key"], name="one_preference")]


class Account(models.Model):
    """An outside organization's own login at an upstream. Nobody can read its secret back."""

    upstream = models.ForeignKey(Upstream, models.CASCADE, related_name="accounts")
    organization = models.ForeignKey(Organization, models.CASCADE, related_name="+")
    # The upstream's `account_scope` when it was connected.
    scope = models.CharField(max_length=64)
    # A key or an access token.
    secret = EncryptedTextField()
    refresh_token = EncryptedTextField(null=True)
    expires_at = models.DateTimeField(null=True)
    # It goes up with each new secret, and one process at a time may renew it, until then.
    version = models.IntegerField(default=1)
    renewing_until = models.DateTimeField(null=True)
    # The upstream refused it in the last call.
    is_refused = models.BooleanField(default=False)
    # The OAuth scopes that tools have asked for beyond the usual ones, separated by spaces.
    further_scopes = Text(blank=True)
    connected_by = Text()
    connected_at = models.DateTimeField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["upstream", "organization"], name="one_account")]
