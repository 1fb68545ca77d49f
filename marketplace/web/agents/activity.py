"""The tab that shows how an agent's calls went, by day, customer and capability."""

from datetime import date, timedelta
from operator import attrgetter
from typing import Any

from django.db.models import Sum
from django.http import HttpRequest, HttpResponse
from django.utils import timezone

from accounts.models import Agent
from accounts.principals import Principal
from delegation.engine import refusal_log
from delegation.models import Tally, Usage
from delegation.reports import activity
from drivethru import kinds
from drivethru.actions import upstreams
from marketplace.web.agents import charts, pages
from marketplace.web.templatetags import ui

_PERIODS = ("7", "30", "90")
_BUSIEST = 25


def _worded(row: dict[str, Any]) -> dict[str, Any]:
    return row | {"time": "" if row["latency"] is None else ui.duration(row["latency"])}


def _by(tallies: list[Tally], column: str) -> list[dict[str, Any]]:
    rows = [_worded(row | {"name": name}) for name, row in activity.totals(tallies, attrgetter(column)).items()]
    return sorted(rows, key=lambda row: (-row["calls"], row["name"]))[:_BUSIEST]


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


@pages.agent_view
def index(request: HttpRequest, actor: Principal, agent: Agent) -> HttpResponse:
    period = request.GET["days"] if request.GET.get("days") in _PERIODS else "30"
    days = [timezone.now().date() - timedelta(days=ago) for ago in reversed(range(int(period)))]
    chosen = {key: value for key in ("customer", "capability") if (value := request.GET.get(key, "").replace("\0", ""))}
    calls = activity.served(agent, days[0], **chosen)
    daily = activity.totals(calls, attrgetter("day"))
    counts, failed = ({day: row[key] for day, row in daily.items()} for key in ("calls", "failed"))
    seconds = {day: row["latency"] for day, row in daily.items() if row["latency"] is not None}
    return pages.tab(
        request,
        agent,
        "activity",
        period=period,
        periods=_PERIODS,
        chosen=chosen,
        total=_worded(activity.total(calls)),
        calls_chart=charts.chart("Calls per day", days, counts, failed=failed),
        time_chart=charts.chart("Average time per day", days, seconds, ui.duration),
        customers=_by(calls, "customer"),
        capabilities=_by(calls, "capability"),
        refusals=refusal_log.latest(agent)[: refusal_log.KEPT],
        busiest=_BUSIEST,
        sources=upstreams.upstreams(agent),
        tokens=_tokens(agent, days, chosen.get("customer", "")) if kinds.of(agent.runtime).is_hosted else None,
    )
