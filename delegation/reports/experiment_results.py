"""How the two sides of an experiment compare. Chance assigns conversations, so those are what is counted."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from statistics import fmean
from typing import Literal
from uuid import UUID

from django.utils.text import get_text_list
from typing_extensions import TypedDict

from delegation.models import OPEN, SUBAGENTS, Call, Experiment, Revision, Status
from delegation.reports import revision_stats, significance
from marketplace.lib.ids import first_id_at

Side = Literal["control", "trial"]
SIDES: tuple[Side, Side] = ("control", "trial")
RATES = ("failures", "questions", "bad_feedback")
MEASURES = {
    "failures": "fewer failures",
    "questions": "fewer questions",
    "bad_feedback": "better feedback",
    "tokens": "fewer tokens",
    "seconds": "quicker replies",
}
"""Each measure, with what the better side has. Less is better in all of them."""
Samples = Mapping[str, Sequence[float]]
"""For each measure, one value from each conversation that has one."""


class Figure(TypedDict):
    conversations: int
    value: float | None
    """A share from 0 to 1 or, for tokens and seconds, the geometric mean."""
    low: float | None
    high: float | None


class Measure(TypedDict):
    name: str
    control: Figure
    trial: Figure
    better: Side | None
    """Null if chance could explain the difference."""


class Comparison(TypedDict):
    measures: list[Measure]
    winner: Side | None
    summary: str
    level: float
    """The most that the chance can be of naming a better side, in any measure, if the two sides are alike."""


@dataclass
class _Conversation:
    has_failed: bool = False
    has_asked: bool = False
    tokens: int = 0
    feedback: list[bool] = field(default_factory=list)
    seconds: list[float] = field(default_factory=list)


def counted_from(experiment: Experiment) -> datetime:
    """When either side last changed. What came before says nothing about the two as they are now."""
    revised = Revision.objects.filter(agent=experiment.agent_id).order_by("-number").values_list("at", flat=True)
    return max([experiment.counted_from, *revised[:1]])


def of(experiment: Experiment) -> Comparison:
    since = first_id_at(counted_from(experiment))
    calls = Call.objects.filter(~OPEN, experiment_id=experiment.pk, test=False, conversation__gte=since)
    asked, waited = revision_stats.questions_in(calls.values("root_id"))
    sides: dict[str | None, dict[UUID, _Conversation]] = {side: defaultdict(_Conversation) for side in SIDES}
    columns = ("conversation", "variant", "status", "feedback", "input_tokens", "output_tokens")
    for call in calls.exclude(SUBAGENTS).values("pk", *columns, "created_at", "finished_at").iterator():
        found = sides[call["variant"]][call["conversation"]]
        found.has_failed |= call["status"] == Status.FAILED
        found.has_asked |= call["pk"] in asked
        found.tokens += call["input_tokens"] + call["output_tokens"]
        found.feedback += [call["feedback"]["good"]] if call["feedback"] else []
        if call["status"] == Status.COMPLETED and call["pk"] not in waited:
            found.seconds.append((call["finished_at"] - call["created_at"]).total_seconds())
    return compare(*(_samples(list(sides[side].values())) for side in SIDES))


def _samples(conversations: list[_Conversation]) -> Samples:
    """A conversation that failed was cut short, so it must not make its side look cheap."""
    return {
        "failures": [each.has_failed for each in conversations],
        "questions": [each.has_asked for each in conversations if not each.has_failed],
        "bad_feedback": [not all(each.feedback) for each in conversations if each.feedback],
        "tokens": [each.tokens for each in conversations if each.tokens and not each.has_failed],
        "seconds": [max(fmean(each.seconds), 0.001) for each in conversations if each.seconds],
    }


def compare(control: Samples, trial: Samples) -> Comparison:
    measures = [_measure(name, control[name], trial[name]) for name in MEASURES]
    gains = {side: [MEASURES[each["name"]] for each in measures if each["better"] == side] for side in SIDES}
    ahead = [side for side in SIDES if gains[side]]
    counts = len(control["failures"]), len(trial["failures"])
    said = [f"The {side} has {get_text_list(list(gains[side]), 'and')}." for side in ahead]
    if min(counts) < significance.FEWEST:
        summary = (
            f"There are too few calls to tell. Each side needs at least {significance.FEWEST} conversations. "
            f"The control has {counts[0]:,}, and the trial has {counts[1]:,}."
        )
    elif not ahead:
        summary = "Neither side is ahead so far. Chance could explain every difference here."
    else:
        summary = " ".join(
            [*said, "So neither is better in every way." if ahead[1:] else "Chance is unlikely to explain that."]
        )
    winner = ahead[0] if len(ahead) == 1 else None
    if winner and (doubts := [MEASURES[each["name"]] for each in measures if _looks_worse(each, winner)]):
        other = "control" if winner == "trial" else "trial"
        summary = f"{said[0]} But the {other} may have {get_text_list(list(doubts), 'and')}, so wait for more calls."
        winner = None
    return {"measures": measures, "winner": winner, "summary": summary, "level": significance.LEVEL}


def _looks_worse(measure: Measure, side: Side) -> bool:
    """Whether that side's interval lies wholly above the other's, although the strict test has yet to confirm it."""
    own_low, others_high = measure[side]["low"], measure["control" if side == "trial" else "trial"]["high"]
    return own_low is not None and others_high is not None and own_low > others_high


def _measure(name: str, control: Sequence[float], trial: Sequence[float]) -> Measure:
    """Tokens and times are compared as logarithms, so that a few huge ones cannot decide."""
    if name not in RATES:
        control, trial = [*map(math.log, control)], [*map(math.log, trial)]
    better: Side | None = None
    if significance.differ(control, trial, len(MEASURES)):
        better = "control" if fmean(control) < fmean(trial) else "trial"
    return {"name": name, "control": _figure(name, control), "trial": _figure(name, trial), "better": better}


def _figure(name: str, values: Sequence[float]) -> Figure:
    low = high = value = None
    if values and name in RATES:
        value, (low, high) = fmean(values), significance.rate_interval(values)
    elif values:
        value = math.exp(fmean(values))
        if len(values) >= significance.FEWEST:
            low, high = map(math.exp, significance.mean_interval(values))
    return {"conversations": len(values), "value": value, "low": low, "high": high}
