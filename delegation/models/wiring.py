from django.db import models
from django.db.models import F, Q
from django.utils import timezone

from accounts.models import Agent
from marketplace.lib import bounds
from marketplace.lib.fields import JSONText, Text


class Connection(models.Model):
    agent = models.ForeignKey(Agent, models.CASCADE, related_name="+")
    target = models.ForeignKey(Agent, models.CASCADE, related_name="+")
    guidance = Text(blank=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["agent", "target"], name="one_connection"),
            models.CheckConstraint(condition=~Q(agent=F("target")), name="no_connection_to_itself"),
        ]


class _Rule(models.Model):
    agent = models.ForeignKey(Agent, models.CASCADE, related_name="+")
    when = JSONText(default=dict)
    # The last day on which it fires, in UTC.
    until = models.DateField(null=True)
    created_by = Text()
    created_at = models.DateTimeField(default=timezone.now)
    times_fired = models.IntegerField(default=0)
    fired_at = models.DateTimeField(null=True)

    class Meta:
        abstract = True

    @property
    def has_expired(self) -> bool:
        return self.until is not None and self.until < timezone.now().date()

    def _conditions(self) -> str:
        return f" and {bounds.in_words(self.when)}" if self.when else ""

    def _ending(self) -> str:
        return f", until {self.until.isoformat()}" if self.until else ""


class StandingAnswer(_Rule):
    asked_by = Text()
    topic = Text(blank=True)
    wording = Text(blank=True)
    answers = JSONText()
    # For each item, the label that each chosen option had when a person chose it.
    labels = JSONText(default=dict)

    def __str__(self) -> str:
        about = f"about {self.topic}" if self.topic else f"“{self.wording}”"
        chosen = [
            self.labels.get(item, {}).get(choice, choice)
            for item, answer in self.answers.items()
            for choice in [*answer.get("selected", []), *filter(None, [answer.get("other")])]
        ]
        return f"When {self.asked_by} asks {about}{self._conditions()}, answer {', '.join(chosen)}{self._ending()}"


class StandingApproval(_Rule):
    """With a `target` it is for the calling side's gate, and otherwise for the serving side's."""

    capability = Text()
    caller = Text(blank=True)
    target = Text(blank=True)
    # `per`, `calls` and `sum`; and what is used of those in one `period`.
    limit = JSONText(null=True)
    spent = JSONText(default=dict)

    def __str__(self) -> str:
        if self.target:
            whose = f" for {self.caller}" if self.caller not in ("", self.agent.address) else ""
            when = f"When {self.agent.address} calls {self.capability} at {self.target}{whose}"
        else:
            when = f"When {self.caller} calls {self.capability}"
        limits = [f"{most} of {name}" if name != "calls" else f"{most} calls" for name, _, most in self.allowances()]
        limit = f", up to {' and '.join(limits)} a {self.limit['per']}" if limits else ""
        return f"{when}{self._conditions()}, approve{limit}{self._ending()}"

    def period(self) -> str:
        return timezone.now().strftime("%Y-%m" if self.limit["per"] == "month" else "%Y-%m-%d")

    def allowances(self) -> list[tuple[str, str, float]]:
        """Each limit's name, how much of it is spent in this period, and its size."""
        if not self.limit:
            return []
        spent = self.spent if self.spent.get("period") == self.period() else {}
        calls = [("calls", str(spent.get("calls", 0)), self.limit["calls"])] if "calls" in self.limit else []
        return calls + [(path, spent.get("sum", {}).get(path, "0"), n) for path, n in self.limit.get("sum", {}).items()]
