"""How each revision of a hosted agent has done. Ended calls are added to its row, and the few others counted afresh."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any
from uuid import UUID

from django.db.models import F, QuerySet

from accounts.models import Agent
from delegation.models import OPEN, SUBAGENTS, Call, Hop, Revision, Status, Variant

_MEASURES = ("calls", "failed", "questions", "tokens", "timed", "seconds")


def _counted(calls: QuerySet[Call]) -> dict[tuple[int, int], Counter[str]]:
    """Counts the calls by agent id and revision number."""
    live = calls.filter(~OPEN, revision__isnull=False, test=False, tallied=False).exclude(SUBAGENTS)
    live = live.exclude(variant=Variant.TRIAL)
    rows = list(
        live.values(
            "pk",
            "root_id",
            "target",
            "revision",
            "status",
            "input_tokens",
            "output_tokens",
            "created_at",
            "finished_at",
        )
    )
    asked, waited = questions_in([each["root_id"] for each in rows]) if rows else ({}, set())
    sums: dict[tuple[int, int], Counter[str]] = defaultdict(Counter)
    for row in rows:
        is_timed = row["status"] == Status.COMPLETED and row["pk"] not in waited
        assert row["finished_at"] and row["revision"] is not None
        measures: dict[str, Any] = {
            "calls": 1,
            "failed": int(row["status"] == Status.FAILED),
            "questions": len(asked.get(row["pk"], ())),
            "tokens": row["input_tokens"] + row["output_tokens"],
            "timed": int(is_timed),
            "seconds": ((row["finished_at"] - row["created_at"]).total_seconds() if is_timed else 0),
        }
        sums[row["target"], row["revision"]].update(measures)
    return sums


def questions_in(root_ids: Iterable[Any]) -> tuple[dict[UUID, set[UUID]], set[UUID]]:
    """For each call, the questions that it asked or passed on. Also the calls that waited for a person."""
    hops = Hop.objects.filter(question__root_id__in=root_ids)
    asked, waited = defaultdict(set), set()
    for question, gate, kind, via, lineage in hops.values_list(
        "question", "question__gate", "kind", "via", "via__lineage"
    ):
        above = [UUID(each) for each in lineage]
        for call_id in () if gate else [via, *(above if kind == Hop.CONTACTS else ())]:
            asked[call_id].add(question)
        waited |= set() if kind == Hop.AGENT else {via, *above}
    return asked, waited | set(asked)


def add_to_revisions(calls: QuerySet[Call]) -> None:
    for (agent_id, number), sums in sorted(_counted(calls).items()):
        Revision.objects.filter(agent=agent_id, number=number).update(**{key: F(key) + sums[key] for key in _MEASURES})


def of(agent: Agent, revisions: list[Revision], recent: QuerySet[Call]) -> dict[int, dict[str, Any]]:
    """For each number: its calls, the percentage that failed, and the questions, tokens and seconds of a mean call."""
    fresh, figures = _counted(recent), {}
    for revision in revisions:
        total = {key: getattr(revision, key) + fresh[agent.pk, revision.number][key] for key in _MEASURES}
        figures[revision.number] = {
            "calls": total["calls"],
            "failed": 100 * total["failed"] / (total["calls"] or 1),
            "questions": total["questions"] / (total["calls"] or 1),
            "tokens": total["tokens"] / (total["calls"] or 1),
            "seconds": total["seconds"] / total["timed"] if total["timed"] else None,
        }
    return figures
