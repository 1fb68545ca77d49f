"""Connections between colleagues, and standing answers and approvals."""

from functools import cached_property

from django.db import models
from django.db.models import F, Q
from django.utils import timezone

from accounts.models import Agent, Organization
from drivethru.models import Binding, Capability
from marketplace.lib.fields import JSONText, Text
from marketplace.lib.text import time_zones
from marketplace.lib.validation import bounds


class Connection(models.Model):
    agent = models.ForeignKey(Agent, models.CASCADE, related_name="+")
    target = models.ForeignKey(Agent, models.CASCADE, related_name="+")
    guidance = Text(blank=True)
    # What a hosted model may use of the colleague for an outsider, beyond what the colleague grants that outsider.
    chat_tools = JSONText(default=list)
    # The agent's own capabilities whose approval also stands for the calls that they make over this connection.
    covered_by = JSONText(default=list)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["agent", "target"], name="one_connection"),
            models.CheckConstraint(condition=~Q(agent=F("target")), name="no_connection_to_itself"),
        ]


def names(pattern: str, address: str) -> bool:
    """Whether a rule's party names this address. A party is an agent's or a person's address, or an organization's
    slug.
    """
    return pattern in (address, address.partition("/")[0])


class _Rule(models.Model):
    agent = models.ForeignKey(Agent, models.CASCADE, related_name="+")
    when = JSONText(default=dict)
    # The last day on which it fires, in the zone of the person who set that, or else in UTC.
    until = models.DateField(null=True)
    time_zone = Text(blank=True)
    # It names an organization that did not exist when it was saved. It fires only once an owner has confirmed it.
    asleep = models.BooleanField(default=False)
    created_by = Text()
    created_at = models.DateTimeField(default=timezone.now)
    times_fired = models.IntegerField(default=0)
    fired_at = models.DateTimeField(null=True)

    class Meta:
        abstract = True

    @property
    def has_expired(self) -> bool:
        return self.until is not None and self.until < time_zones.today(self.time_zone or "UTC")

    @property
    def is_in_force(self) -> bool:
        return not (self.asleep or self.has_expired)

    def as_answerer(self, hop: int) -> dict[str, object]:
        """What a question's `answered_by` holds when this rule settled it at that hop."""
        return {"kind": "standing_answer", "name": self.agent.address, "hop": hop, "rule": self.pk, "words": str(self)}

    @property
    def currency(self) -> str:
        return ""

    def _conditions(self) -> str:
        price = f"the price in {self.currency}" if "$price" in self.when and self.currency else "the price"
        named = {{"$price": price, "$currency": "the currency"}.get(path, path): to for path, to in self.when.items()}
        return f" and {bounds.in_words(named)}" if self.when else ""

    def _ending(self) -> str:
        return f", until {self.until.isoformat()}" if self.until else ""


class StandingAnswer(_Rule):
    asked_by = Text()
    topic = Text(blank=True)
    wording = Text(blank=True)
    answers = JSONText()
    # For each item, the label that each chosen option had when a person chose it.
    labels = JSONText(default=dict)
    # The customers from whose calls it was saved. It may quote their words, so it is erased with them.
    customers = models.ManyToManyField(Organization, related_name="+")

    def __str__(self) -> str:
        about = " ".join(filter(None, [self.topic and f"about {self.topic}", self.wording and f"“{self.wording}”"]))
        chosen = [
            self.labels.get(item, {}).get(choice, choice)
            for item, answer in self.answers.items()
            for choice in [*answer.get("selected", []), *filter(None, [answer.get("other")])]
        ]
        return f"When {self.asked_by} asks {about}{self._conditions()}, answer {', '.join(chosen)}{self._ending()}"


class StandingApproval(_Rule):
    """A rule that approves calls. With a `target` it is for the calling side's gate, and otherwise for the serving
    side's.
    """

    capability = Text()
    caller = Text(blank=True)
    target = Text(blank=True)
    # `per`, `calls` and `sum`.
    limit = JSONText(null=True)
    # An owner has saved it as it stands. Only such a rule spares an order with no price the highest approval tier.
    is_by_owner = models.BooleanField(default=False)

    class Meta:
        indexes = [models.Index(fields=["agent"], condition=Q(limit__isnull=False), name="approval_with_limit")]

    def __str__(self) -> str:
        if self.target:
            whose = f" for {self.caller}" if self.caller not in ("", self.agent.address) else ""
            when = f"When {self.agent.address} calls {self.capability} at {self.target}{whose}"
        else:
            when = f"When {self.caller} calls {self.capability}"
        given = self.limit or {}
        limits = [f"{given['calls']} calls"] if "calls" in given else []
        limits += [
            f"{most} {self.currency or 'in price'}" if path == "$price" else f"{most} of {path}"
            for path, most in given.get("sum", {}).items()
        ]
        limit = f", up to {' and '.join(limits)} a {self.limit['per']}" if limits else ""
        return f"{when}{self._conditions()}, approve{limit}{self._ending()}"

    @cached_property
    def currency(self) -> str:
        """The currency of its capability's price. It is empty unless the agent has that capability, or a binding."""
        bound = Binding.objects.filter(agent=self.agent_id).select_related("target") if self.target else []
        agents = [each.target_id for each in bound if names(self.target, each.target.address)]
        found = Capability.objects.filter(agent__in=agents if self.target else [self.agent_id], name=self.capability)
        return " or ".join(sorted({each.price["currency"] for each in found if each.price}))

    def is_about(self, asked_by: str, target: str) -> bool:
        """Whether the rule is about such a call.

        `target` is the address that is called for the calling side's gate, and empty for the serving side's.
        """
        is_for_target = names(self.target, target) if self.target else not target
        return is_for_target and (not self.caller or names(self.caller, asked_by))


class DismissedSuggestion(models.Model):
    """A standing answer that the inbox suggested, and that somebody did not want."""

    agent = models.ForeignKey(Agent, models.CASCADE, related_name="+")
    digest = models.CharField(max_length=64, unique=True)
