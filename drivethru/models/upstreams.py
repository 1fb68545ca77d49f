"""What stands behind an agent, and the capabilities that were imported from it."""

import json
import zlib
from datetime import timedelta
from functools import cached_property
from typing import Any

from django.db import models
from django.utils import timezone
from encrypted_fields.fields import EncryptedTextField

from accounts.models import Agent
from drivethru import effects, kinds
from drivethru.kinds.base import Kind, UpstreamSettings
from drivethru.kinds.offers import CHAT
from drivethru.protocol import money, pinning, schemas, templates
from marketplace.lib.fields import JSONText, SealedJSON, Text


class Upstream(models.Model):
    """An agent's runtime (with no name), or one of the servers that give it tools."""

    agent = models.ForeignKey(Agent, models.CASCADE, related_name="+")
    kind = models.CharField(max_length=16)
    name = Text(blank=True)
    config = SealedJSON(default=dict)
    secrets = EncryptedTextField(null=True)
    facts = SealedJSON(default=dict)
    synced_at = models.DateTimeField(default=timezone.now, db_index=True)
    down_since = models.DateTimeField(null=True)
    last_error = Text(blank=True)
    # It went down in a call, and not in an import. Only what failed can show that it works again.
    failed_in_call = models.BooleanField(default=False)
    # A connected process keeps pushing this forward while it has a socket.
    online_until = models.DateTimeField(null=True)
    # It goes up whenever calls begin to reach another server. `FormerUpstream` keeps the versions before.
    version = models.IntegerField(default=1)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["agent", "name"], name="one_upstream_per_name")]

    @property
    def traits(self) -> Kind:
        return kinds.of(self.kind)

    @property
    def source(self) -> UpstreamSettings:
        secrets = json.loads(self.secrets or "{}")
        return UpstreamSettings(self.traits, self.name, self.config, secrets, self.facts, self.pk, self.version)

    @property
    def is_up(self) -> bool:
        if self.traits.dials_in:
            return self.online_until is not None and self.online_until > timezone.now()
        return self.down_since is None


class FormerUpstream(models.Model):
    """An upstream as it was before its address changed. It is kept for as long as a call may be open there."""

    upstream = models.ForeignKey(Upstream, models.CASCADE, related_name="former")
    version = models.IntegerField()
    kind = models.CharField(max_length=16)
    config = SealedJSON()
    secrets = EncryptedTextField(null=True)
    facts = SealedJSON()
    replaced_at = models.DateTimeField(default=timezone.now)

    @property
    def source(self) -> UpstreamSettings:
        secrets = json.loads(self.secrets or "{}")
        return UpstreamSettings(
            kinds.of(self.kind), self.upstream.name, self.config, secrets, self.facts, self.upstream_id, self.version
        )


class SourceFile(models.Model):
    """The document that an upstream was imported from, if it has no URL to fetch that from again."""

    upstream = models.OneToOneField(Upstream, models.CASCADE, primary_key=True, related_name="+")
    compressed = models.BinaryField()

    @property
    def content(self) -> bytes:
        return zlib.decompress(self.compressed)


class CapabilityVersion(models.Model):
    """A random number that changes with every write to one of an agent's capabilities.

    Triggers on the table of capabilities write it, so no code has to. SQLite drops them when a migration rebuilds that
    table, and such a migration must then create them again.
    """

    agent_id = models.BigIntegerField(primary_key=True)
    version = models.BigIntegerField()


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
    # The schema of its result's data. It is kept as text, since few of those who load this row read it.
    # It is empty if there is none, and null until an import has looked for one.
    output_text = Text(null=True)
    # How its request is made, if its upstream is a REST API.
    operation = JSONText(null=True)
    # A narrow capability is a slice of a `broad` one. Its `template` has the `arguments` that it sends there,
    # and a copy of the broad one's `schema`.
    broad = models.ForeignKey("self", models.CASCADE, null=True, related_name="narrow")
    template = JSONText(null=True)
    # The `approval` and `price` that hold until its publisher states others. A narrow one has those of its broad one,
    # and one that is imported from another Drive-Thru site has the price that it has there.
    inherited = JSONText(default=dict)
    # The dotted paths of the template's arguments that the broad one has stopped taking.
    lost_arguments = JSONText(default=list)
    # Its upstream is an agent on another Drive-Thru site, so a call to it leaves the organization.
    is_at_another_site = models.BooleanField(default=False)
    # Its agent is an outside supplier, which has nobody on this site to approve a call.
    is_of_outside_supplier = models.BooleanField(default=False)
    # An outsider's call is sent with that organization's own login.
    needs_account = models.BooleanField(default=False)
    # The effect that was imported, which is blank until then. A sync can only make it stronger:
    # a weaker one waits in `offered_effect`.
    source_effect = models.CharField(max_length=16)
    offered_effect = models.CharField(max_length=16, blank=True)
    source_states_effect = models.BooleanField(default=True)
    source_idempotent = models.BooleanField(default=False)
    # The publisher's own effect, approval, idempotent and price, which an import never touches.
    overrides = JSONText(default=dict)
    # A call to it could lead to anything that its upstream can do, so it has the strictest effect and approval
    # among that upstream's capabilities. Both are blank otherwise.
    least_effect = models.CharField(max_length=16, blank=True)
    least_approval = models.CharField(max_length=16, blank=True)
    # The pinned names that its arguments had when its publisher last looked.
    pinned = JSONText(default=list)
    # A digest of the terms that a buyer accepts by switching it on. See `drivethru.terms`.
    terms_digest = models.CharField(max_length=64, blank=True)
    # The names of the capabilities for which this one gives the quote.
    quotes_for = JSONText(default=list)
    published = models.BooleanField(default=False)
    gone = models.BooleanField(default=False)
    # `new` or `changed`, and when a sync found that.
    news = models.CharField(max_length=8, blank=True)
    news_at = models.DateTimeField(null=True)

    accepted_effect = ""
    """Not a column. On one buyer's copy of a changed capability, it is the effect that this buyer accepted."""

    class Meta:
        constraints = [models.UniqueConstraint(fields=["agent", "name"], name="one_capability_per_name")]

    def __str__(self) -> str:
        return self.name

    @property
    def recent_news(self) -> str:
        return self.news if self.news_at and timezone.now() - self.news_at < timedelta(days=2) else ""

    @property
    def is_chat(self) -> bool:
        return self.name == CHAT

    @cached_property
    def output_schema(self) -> dict[str, Any] | None:
        return dict(json.loads(self.output_text)) if self.output_text else None

    @property
    def own_effect(self) -> str:
        return str(self.overrides.get("effect") or self.source_effect or "irreversible")

    @property
    def own_approval(self) -> str:
        if self.is_of_outside_supplier:
            return "never"
        return effects.approval_for(self.own_effect, (self.inherited | self.overrides).get("approval", "never"))

    @property
    def effect(self) -> str:
        """The effect that really applies to a call."""
        return effects.strongest(self.own_effect, self.least_effect, self.accepted_effect)

    @property
    def approval(self) -> str:
        return effects.strictest(self.own_approval, self.least_approval)

    @property
    def effect_is_unstated(self) -> bool:
        return not (self.source_states_effect or "effect" in self.overrides)

    @cached_property
    def argument_names(self) -> set[str]:
        """The names of its arguments, at any depth. For a narrow capability, that includes those that only its
        publisher sees.
        """
        behind = {*self._open_slots, *pinning.names_in(self.template["schema"])} if self.template else set()
        return pinning.names_in(self.input_schema) | behind

    @cached_property
    def slots(self) -> set[str]:
        return templates.slots(self.template["arguments"]) if self.template else set()

    @property
    def _open_slots(self) -> set[str]:
        return self.slots - {*schemas.properties(self.input_schema), templates.REFERENCE}

    @property
    def pinned_slots(self) -> set[str]:
        """The slots that only a pin can fill."""
        return self._open_slots - {templates.ORDER_REFERENCE}

    @property
    def operation_label(self) -> str | None:
        return f"{self.operation['method']} {self.operation['path']}" if self.operation else None

    @property
    def price(self) -> dict[str, Any]:
        """Empty, or a `currency` with a `fixed` amount, or with what to `quote` and the path of the `amount`.

        A quoted price may list under `ignores` the order's arguments that its quote does not need.
        """
        return dict((self.inherited | self.overrides).get("price") or {})

    @property
    def inherits_price(self) -> bool:
        return "price" in self.inherited and "price" not in self.overrides

    @property
    def public_price(self) -> dict[str, Any]:
        """The price as a buyer sees it, which does not say where a quote comes from."""
        price = self.price
        if "fixed" in price:
            return {"currency": price["currency"], "fixed": price["fixed"]}
        return {"currency": price["currency"], "quote": True} if price else {}

    @property
    def price_in_words(self) -> str:
        return money.price_in_words(self.price)

    @property
    def described(self) -> str:
        """Its description and its price, for an agent that is choosing a tool."""
        return "\n\n".join(
            filter(None, [self.description or self.title, f"Price: {self.price_in_words}." if self.price else ""])
        )

    @property
    def idempotent(self) -> bool:
        return bool(self.overrides.get("idempotent", self.source_idempotent))
