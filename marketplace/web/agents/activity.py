"""How an agent's calls went, by day, customer and capability. The database does the counting."""

from datetime import UTC, date, datetime, time, timedelta
from typing import Any

from django.db.models import Avg, Case, Count, Exists, F, OuterRef, Q, QuerySet, Subquery, Sum, TextField, Value, When
from django.db.models.functions import Coalesce, TruncDate
from django.http import HttpRequest, HttpResponse
from django.utils import timezone

from accounts.models import Agent, Organization
from accounts.principals import Principal
from delegation import access
from delegation.models import Call, Question, Status, Usage
from delegation.models.calls import UNKNOWN
from drivethru.actions import upstreams
from marketplace.lib.ids import first_id_at
from marketplace.web.agents import charts, pages

_PERIODS = ("7", "30", "90")
_BUSIEST = 25
_UPSTREAM_CODES = ("upstream_error", "upstream_unreachable", "outcome_unknown")


def _measures() -> dict[str, Any]:
    # A call that waited for a person would drown every other in the average.
    unhindered = Q(status=Status.COMPLETED) & ~Q(Exists(Question.objects.filter(call=OuterRef("pk"))))
    return {
        "calls": Count("id"),
        "failed": Count("id", filter=Q(status=Status.FAILED)),
        "faults": Count("id", filter=Q(error_code__in=_UPSTREAM_CODES) | Q(error_code="timeout", sent=True)),
        "latency": Avg(F("finished_at") - F("created_at"), filter=unhindered),
    }


def _served(actor: Principal, agent: Agent, since: date) -> QuerySet[Call]:
    outsider = Subquery(Organization.objects.filter(pk=OuterRef("outsider_org_id")).values("slug"))
    customer = Case(
        When(outsider="", then=Value(agent.organization.slug)),
        default=Coalesce(outsider, Value(UNKNOWN), output_field=TextField()),
        output_field=TextField(),
    )
    calls = access.calls(actor).filter(target=agent, pk__gte=first_id_at(datetime.combine(since, time(), UTC)))
    return calls.annotate(customer=customer)


def _worded(row: dict[str, Any]) -> dict[str, Any]:
    return row | {"time": "" if row["latency"] is None else charts.duration(row["latency"].total_seconds())}


def _grouped(calls: QuerySet[Call], **by: Any) -> Any:
    return calls.values(**by).annotate(**_measures())


def _by(calls: QuerySet[Call], column: str) -> list[dict[str, Any]]:
    return [_worded(row) for row in _grouped(calls, name=F(column)).order_by("-calls", "name")[:_BUSIEST]]


def _tokens(agent: Agent, days: list[date], customer: str) -> dict[str, Any]:
    used = Usage.objects.filter(agent=agent, day__gte=days[0])
    if customer:
        used = used.filter(outsider="" if customer == agent.organization.slug else customer)
    daily = dict(used.values_list("day").annotate(Sum("tokens")))
    return {
        "chart": charts.chart("Tokens per day", days, daily),
        "total": sum(daily.values()),
        "customers": used.values_list("outsider").annotate(total=Sum("tokens")).order_by("-total")[:_BUSIEST],
    }


@pages.seen
def index(request: HttpRequest, actor: Principal, agent: Agent) -> HttpResponse:
    period = request.GET["days"] if request.GET.get("days") in _PERIODS else "30"
    days = [timezone.now().date() - timedelta(days=ago) for ago in reversed(range(int(period)))]
    chosen = {key: value for key in ("customer", "capability") if (value := request.GET.get(key, "").replace("\0", ""))}
    calls = _served(actor, agent, days[0]).filter(**chosen)
    daily = list(_grouped(calls, day=TruncDate("created_at", tzinfo=UTC)))
    counts, failed = ({row["day"]: row[key] for row in daily} for key in ("calls", "failed"))
    seconds = {row["day"]: row["latency"].total_seconds() for row in daily if row["latency"] is not None}
    return pages.tab(
        request,
        agent,
        "activity",
        period=period,
        periods=_PERIODS,
        chosen=chosen,
        total=_worded(calls.aggregate(**_measures())),
        calls_chart=charts.chart("Calls per day", days, counts, failed=failed),
        time_chart=charts.chart("Average time per day", days, seconds, charts.duration),
        customers=_by(calls, "customer"),
        capabilities=_by(calls, "capability"),
        busiest=_BUSIEST,
        sources=upstreams.upstreams(agent),
        tokens=_tokens(agent, days, chosen.get("customer", "")) if agent.runtime == "model" else None,
    )
