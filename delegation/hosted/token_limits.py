"""Bounds on a hosted agent's work and cost."""

from typing import Any

from django.db.models import F
from django.utils import timezone

from accounts.models import Agent
from delegation.backends.model_messages import ModelFailure
from delegation.models import Call, Usage

DEFAULTS = {
    "max_steps": 25,
    "max_tokens": 300_000,
    "context_tokens": 60_000,
    "daily_tokens": 5_000_000,
    "daily_tokens_per_outsider": 500_000,
}


def _payer(call: Call) -> str:
    return call.outsider.partition("/")[0]


def reserve(call: Call, limits: dict[str, Any], steps: int, tokens: int) -> None:
    """Sets a request's estimated tokens aside, so that calls made at once cannot all slip under a budget."""
    if steps >= limits["max_steps"]:
        raise ModelFailure(
            f"The turn took its {limits['max_steps']} steps without finishing. Raise max_steps if it needs more."
        )
    if call.input_tokens + call.output_tokens >= limits["max_tokens"]:
        raise ModelFailure(f"The turn used its {limits['max_tokens']:,} tokens. Raise max_tokens if it needs more.")
    Agent.objects.select_for_update(no_key=True).get(pk=call.target_id)
    used = dict(Usage.objects.filter(agent=call.target_id, day=timezone.now().date()).values_list("outsider", "tokens"))
    spent = {
        "daily_tokens": sum(used.values()),
        "daily_tokens_per_outsider": (used.get(_payer(call), 0) if call.outsider else 0),
    }
    for name, count in spent.items():
        if count >= limits[name]:
            words = f"The agent has used its {name} budget of {limits[name]:,}. It renews at midnight UTC, or raise it."
            raise ModelFailure(
                words, "rate_limited", public="The agent's token budget for today is spent. Try tomorrow."
            )
    spend(call, tokens)


def spend(call: Call, tokens: int) -> None:
    usage, _ = Usage.objects.get_or_create(agent_id=call.target_id, day=timezone.now().date(), outsider=_payer(call))
    Usage.objects.filter(pk=usage.pk).update(tokens=F("tokens") + tokens)
