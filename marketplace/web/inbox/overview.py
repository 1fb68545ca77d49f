"""Who settles the organization's questions, and the rules that the inbox suggests."""

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_GET, require_POST

from accounts.principals import Principal
from delegation.reports import inbox_stats
from delegation.rules import rule_actions
from marketplace.web import session
from marketplace.web.agents import charts


def _offered(actor: Principal) -> list[inbox_stats.Suggestion]:
    return [
        each
        for each in inbox_stats.suggestions(actor.organization)
        if rule_actions.may_write_answers(actor, each.rule.agent)
    ]


@require_GET
@session.member
def index(request: HttpRequest, actor: Principal) -> HttpResponse:
    daily = inbox_stats.by_day(actor.organization)
    asked, by_person = ({day: each[key] for day, each in daily.items()} for key in ("asked", "by_person"))
    chart = charts.chart("Questions per day", inbox_stats.days(), asked, failed=by_person, flag="answered by a person")
    context = {"tab": "overview", "totals": inbox_stats.totals(daily), "chart": chart, "suggestions": _offered(actor)}
    return render(request, "inbox/overview.html", context)


@require_GET
@session.member
def suggestions(request: HttpRequest, actor: Principal) -> HttpResponse:
    return render(request, "inbox/suggestions.html", {"suggestions": _offered(actor)})


@require_POST
@session.member
def save(request: HttpRequest, actor: Principal, name: str) -> HttpResponse:
    found = next((each for each in _offered(actor) if each.name == name), None)
    if found and "dismiss" in request.POST:
        inbox_stats.dismiss(actor, found)
        messages.success(request, "That rule will not be suggested again.")
    elif found:
        rule = rule_actions.save_answer(actor, found.rule.agent, saved_from=found.questions, **found.values)
        messages.success(request, f"Saved. {rule}.")
    else:
        messages.warning(request, "That suggestion has changed, or is a rule already, so nothing was saved.")
    return redirect("inbox")
