"""An agent's standing answers and standing approvals."""

from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_GET, require_POST

from accounts import access
from accounts.models import Agent
from accounts.parts import change_impact
from accounts.principals import Principal
from delegation.models import StandingAnswer, StandingApproval
from delegation.money import approval_ledger
from delegation.reports import rule_suggestions
from delegation.rules import rule_actions, rule_checks, seen_amounts
from marketplace.lib.errors import Refusal, invalid, not_found
from marketplace.web import session
from marketplace.web.confirmation import confirm
from marketplace.web.forms import posted
from marketplace.web.rules.forms import AnswerRuleForm, ApprovalRuleForm

Rule = StandingAnswer | StandingApproval

_KINDS: dict[str, type[Rule]] = {"answers": StandingAnswer, "approvals": StandingApproval}
_MAX_RECENT_QUESTIONS = 5


def _tab(agent: Agent) -> str:
    return f"{agent.get_absolute_url()}standing/"


def _writable(actor: Principal, org: str, slug: str, kind: str, rule_id: int | None = None) -> Rule:
    """The rule that the path names or, with no id, a blank one."""
    agent = access.agent(actor, f"{org}/{slug}")
    if kind not in _KINDS:
        raise not_found("page")
    model = _KINDS[kind]
    rule = model(agent=agent) if rule_id is None else model.objects.filter(agent=agent, pk=rule_id).first()
    if rule is None:
        raise not_found("rule")
    rule_actions.must_write(actor, rule)
    return rule


@require_GET
@session.member
def index(request: HttpRequest, actor: Principal, org: str, slug: str) -> HttpResponse:
    agent = access.agent(actor, f"{org}/{slug}")
    context: dict[str, Any] = {
        kind: model.objects.filter(agent=agent).select_related("agent").order_by("id") for kind, model in _KINDS.items()
    }
    context["allowances"] = approval_ledger.allowances_of(list(context["approvals"]))
    may = {"may_write_answers": rule_actions.may_write_answers(actor, agent), "may_write_approvals": actor.manages}
    return render(request, "standing/index.html", {"agent": agent, "tab": "standing", **context, **may})


def _answer_form(request: HttpRequest, rule: StandingAnswer) -> AnswerRuleForm:
    if rule.pk:
        return AnswerRuleForm(posted(request), rule, rule_suggestions.example(rule))
    if like := request.GET.get("like"):
        rule.asked_by, question = rule_suggestions.question_to(rule.agent, like)
        rule.topic, rule.wording = rule_suggestions.subject(question)
        rule.when = seen_amounts.bounds_for(question.spec, rule.wording, question.answers or {}, question.call.price)
        return AnswerRuleForm(posted(request), rule, question)
    return AnswerRuleForm(posted(request), rule, None)


@session.member
def edit(
    request: HttpRequest, actor: Principal, org: str, slug: str, kind: str, rule_id: int | None = None
) -> HttpResponse:
    rule = _writable(actor, org, slug, kind, rule_id)
    back = session.next_path(request, _tab(rule.agent))
    context = {"agent": rule.agent, "back": back, "now": rule.pk and str(rule), "rule": rule}
    form: AnswerRuleForm | ApprovalRuleForm
    if isinstance(rule, StandingApproval):
        outgoing = bool(rule.target) if rule.pk else request.GET.get("calls") == "outgoing"
        form = ApprovalRuleForm(posted(request), rule, outgoing=outgoing)
    else:
        form = _answer_form(request, rule)
        context["recent_questions"] = (
            [] if rule.pk or form.spec else rule_suggestions.recent_questions(rule.agent)[:_MAX_RECENT_QUESTIONS]
        )
    saved: list[Rule] = []

    # A rule that was saved from a card may bound an argument that calls carry, though the schema does not list it.
    known = set(rule_checks.flaws(rule)) if rule.pk else set()

    def save() -> None:
        saved.append(form.save(actor))
        for key, why in (each for each in rule_checks.flaws(saved[0]) if each not in known):
            raise invalid(f"{why} The rule would never be used.", key)

    if form.is_valid() and form.save_once_accepted(rule.agent, save, limit="sums"):
        sleeps = " It sleeps until that organization has joined, and you confirm it." * saved[0].asleep
        messages.success(request, f"Saved. {saved[0]}.{sleeps}")
        return redirect(back)
    return render(request, f"standing/{kind}.html", context | {"form": form}, status=form.status)


@require_POST
@session.member
def expire(request: HttpRequest, actor: Principal, org: str, slug: str, kind: str, rule_id: int) -> HttpResponse:
    rule = _writable(actor, org, slug, kind, rule_id)
    rule_actions.expire_rule(actor, rule)
    messages.success(request, "The rule has expired. To bring it back, edit its last day.")
    return redirect(_tab(rule.agent))


@require_POST
@session.member
def wake(request: HttpRequest, actor: Principal, org: str, slug: str, kind: str, rule_id: int) -> HttpResponse:
    rule = _writable(actor, org, slug, kind, rule_id)
    try:
        rule_actions.wake_rule(actor, rule)
        messages.success(request, "The rule is confirmed, and is used from now on.")
    except Refusal as refusal:
        messages.error(request, refusal.detail)
    return redirect(_tab(rule.agent))


@session.member
def delete(request: HttpRequest, actor: Principal, org: str, slug: str, kind: str, rule_id: int) -> HttpResponse:
    rule = _writable(actor, org, slug, kind, rule_id)
    back = session.next_path(request, _tab(rule.agent))
    if request.method == "POST":
        rule_actions.delete_rule(actor, rule)
        messages.success(request, "The rule is deleted.")
        return redirect(back)
    what = "Such calls will wait for approval again" if kind == "approvals" else "Such questions will be asked again"
    lost = change_impact.of(
        [rule.agent], lambda: rule_actions.delete_rule(actor, _writable(actor, org, slug, kind, rule_id))
    )
    stops = [*map(str, lost)] or [f"{what}, unless another rule covers them."]
    words = {"title": "Delete this rule?", "text": f"{rule}.", "stops": stops}
    return confirm(request, back, None, **words, submit="Delete rule")
