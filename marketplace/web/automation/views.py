"""An agent's schedules, triggers and hooks, each with its history."""

import json
import shlex
from contextlib import suppress
from itertools import islice
from typing import Any

from django.contrib import messages
from django.db import transaction
from django.db.models import OuterRef, Subquery
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils import timezone
from django.views.decorators.http import require_POST

from accounts.models import Agent
from accounts.principals import Principal
from delegation.automation import automations, cron, firing, hook_calls, triggers
from delegation.engine import hooks
from delegation.models import HOOK, OPEN, SCHEDULE, TRIGGER, Automation, Call, Firing
from marketplace.lib.errors import Refusal, invalid
from marketplace.lib.text import jsonio
from marketplace.lib.validation import parsing
from marketplace.web.agents import pages
from marketplace.web.arguments import schema_description
from marketplace.web.automation.forms import ScheduleForm, TriggerForm
from marketplace.web.automation.hook_form import HookForm
from marketplace.web.calls import status_text, tree
from marketplace.web.forms import posted
from marketplace.web.pagination import page_of_history

_TAB = "automation/"
_SHOWN = 30
_FORMS = {SCHEDULE: ScheduleForm, TRIGGER: TriggerForm, HOOK: HookForm}
_WHAT_IT_CALLS = ("kind", "target", "capability", "arguments", "before")
_SIGNING = {
    "standard": """ID=$(openssl rand -hex 16) TIME=$(date +%s)
KEY=$(echo "${SECRET#whsec_}" | awk '{while (length($0) % 4) $0 = $0 "="; printf "%s", $0}' |
  openssl base64 -d -A | od -An -v -tx1 | tr -d ' \\n')
SIGNATURE=$(printf %s "$ID.$TIME.$BODY" | openssl dgst -sha256 -mac HMAC -macopt "hexkey:$KEY" -binary | base64)
curl -H "webhook-id: $ID" -H "webhook-timestamp: $TIME" -H "webhook-signature: v1,$SIGNATURE" """,
    "github": """SIGNATURE=$(printf %s "$BODY" | openssl dgst -sha256 -hmac "$SECRET" -r | cut -c1-64)
curl -H "X-Hub-Signature-256: sha256=$SIGNATURE" """,
}


def _sample(trigger: Automation, schema: dict[str, Any] | None) -> str:
    body = {name: value for name, value in schema_description.example(schema).items() if name not in trigger.arguments}
    sending = (
        f"""\\\n  -H 'Content-Type: application/json' --data-binary "$BODY" {shlex.quote(triggers.url_of(trigger))}"""
    )
    return f"BODY={shlex.quote(json.dumps(body))}\n{_SIGNING[trigger.scheme]}{sending}"


def _runs(actor: Principal, firings: list[Firing]) -> list[dict[str, Any]]:
    nodes = {each.row.pk: each for each in tree.listed(actor, [each.call_id for each in firings if each.call_id])}
    checks = Call.objects.filter(
        ~OPEN, pk__in=[each.call_id for each in firings if each.label == hooks.BEFORE and each.subject_id]
    )
    verdicts = {each.pk: status_text.verdict_of_hook(each) for each in checks.only("status", "result")}
    running = [pk for pk, each in nodes.items() if each.status == "running"]
    below = tree.visible(actor).filter(OPEN, tree.WAITING, root_id__in=running).values_list("pk", flat=True)
    waits = {each.row.root_id: each.status for each in tree.listed(actor, list(below))} if running else {}
    return [
        {
            "firing": each,
            "node": each.call_id and nodes.get(each.call_id),
            "waits": each.call_id and waits.get(each.call_id),
            "verdict": verdicts.get(each.call_id) if each.call_id else None,
        }
        for each in firings
    ]


def _add_subjects(actor: Principal, hook: Automation, runs: list[dict[str, Any]]) -> None:
    """Gives each of a hook's runs the call that it was about, and says whether it can be run again."""
    subjects = {each.row.pk: each for each in tree.listed(actor, [run["firing"].subject_id for run in runs])}
    keys = [hook_calls.key_of_next_try(run["firing"]) for run in runs]
    repeated = set(Firing.objects.filter(key__in=keys).values_list("key", flat=True))
    for run, key in zip(runs, keys, strict=True):
        run["subject"] = subjects.get(run["firing"].subject_id)
        is_possible = actor.manages and run["subject"] and key not in repeated
        run["may_run_again"] = is_possible and hook_calls.may_run_again(
            hook, run["firing"], run["node"] and run["node"].row, run["subject"].row
        )


def _described(automation: Automation) -> dict[str, Any]:
    return {"automation": automation, "words": automation.cron and cron.in_words(automation.cron, automation.timezone)}


@pages.agent_view
def index(request: HttpRequest, actor: Principal, agent: Agent) -> HttpResponse:
    runs = Firing.objects.filter(agent=agent, kind=OuterRef("kind"), name=OuterRef("name")).order_by("-id")
    newest = Automation.objects.filter(agent=agent).values(last=Subquery(runs.values("pk")[:1]))
    last = {
        (each["firing"].kind, each["firing"].name): each
        for each in _runs(actor, list(Firing.objects.filter(pk__in=newest)))
    }
    refusals: dict[str, Refusal | None] = {}

    def row(automation: Automation) -> dict[str, Any]:
        request = jsonio.digest([getattr(automation, key) for key in _WHAT_IT_CALLS])
        if request not in refusals:
            refusals[request] = automations.refusal(automation)
        state = {"last": last.get((automation.kind, automation.name)), "refusal": refusals[request]}
        return _described(automation) | state

    lists = {kind: [row(each) for each in automations.of(agent, kind)] for kind in _FORMS}
    return pages.tab(request, agent, "automation", lists=lists)


@pages.agent_view
def show(request: HttpRequest, actor: Principal, agent: Agent, kind: str, name: str) -> HttpResponse:
    automation = automations.named(agent, kind, name)
    page = page_of_history(request, automations.history(automation), _SHOWN)
    context: dict[str, Any] = _described(automation) | {"runs": _runs(actor, list(page)), "page": page}
    if kind == HOOK:
        _add_subjects(actor, automation, context["runs"])
    schema = None
    with suppress(Refusal):
        context["capability"], schema = automations.capability_of(automation)
    if kind == TRIGGER:
        context |= {
            "url": triggers.url_of(automation),
            "sample": _sample(automation, schema if automation.capability else None),
        }
    elif kind == SCHEDULE and not automation.paused:
        context["coming"] = list(islice(cron.after(automation.cron, automation.timezone, timezone.now()), 5))
    return pages.tab(
        request, agent, "automation_detail", tab="automation", refusal=automations.refusal(automation), **context
    )


@pages.agent_manager_view
def edit(request: HttpRequest, actor: Principal, agent: Agent, kind: str, name: str | None = None) -> HttpResponse:
    stored = automations.named(agent, kind, name) if name else None
    form, back = _FORMS[kind](posted(request), agent, stored), _TAB
    if form.is_valid():
        with form.refusals(capability="call", target="call", before="calls", after="calls"), transaction.atomic():
            typed = {"name": form.cleaned_data.get("name", name)}
            name = parsing.parse(automations.SPECS[kind], typed, by_field=True).name
            if stored and name != stored.name:
                automations.rename(actor, automations.named(agent, kind, stored.name), name)
            if not stored and automations.of(agent, kind).filter(name=name).exists():
                raise invalid(f"There is a {kind} of that name. Choose another, or edit that one.", "name")
            made, back = automations.save(actor, agent, kind, name=name, **form.values()), f"{_TAB}{kind}s/{name}/"
            if (refusal := automations.refusal(automations.named(agent, kind, name))) and refusal.field:
                raise refusal
            if made:
                return pages.form_page(
                    request, agent, back, form, "webhook_secret", title="The trigger is saved", made=made
                )
            return pages.done(request, agent, back, f"The {kind} is saved.")
    title, submit = (f"{kind.title()}: {stored.name}", None) if stored else (f"New {kind}", f"Add {kind}")
    back = f"{_TAB}{kind}s/{stored.name}/" if stored else _TAB
    return pages.form_page(request, agent, back, form, title=title, submit=submit)


@require_POST
@pages.agent_manager_view
def pause(request: HttpRequest, actor: Principal, agent: Agent, kind: str, name: str) -> HttpResponse:
    automation, is_paused = automations.named(agent, kind, name), "resume" not in request.POST
    automations.save(actor, agent, kind, name=automation.name, paused=is_paused)
    words = f"The {kind} is {'paused' if is_paused else 'on again'}."
    if is_paused and kind == HOOK:
        words += " Calls now go on without its check." if automation.before else " It will not catch up on these calls."
    return pages.done(request, agent, f"{_TAB}{kind}s/{name}/", words)


@require_POST
@pages.agent_manager_view
def run(request: HttpRequest, actor: Principal, agent: Agent, name: str) -> HttpResponse:
    schedule = automations.named(agent, SCHEDULE, name)
    try:
        return redirect(firing.run_now(actor, schedule, request.POST.get("csrfmiddlewaretoken"))[0])
    except Refusal as refusal:
        messages.error(request, f"Its call was refused. {refusal.detail}")
        return redirect(schedule)


@require_POST
@pages.agent_manager_view
def run_again(request: HttpRequest, actor: Principal, agent: Agent, name: str, number: int) -> HttpResponse:
    hook_calls.run_again(actor, automations.named(agent, HOOK, name), number)
    return pages.done(request, agent, f"{_TAB}hooks/{name}/", "It runs again in a moment.")


@pages.agent_manager_view
def remove(request: HttpRequest, actor: Principal, agent: Agent, kind: str, name: str) -> HttpResponse:
    automation = automations.named(agent, kind, name)
    if request.method == "POST":
        automations.remove(actor, automation)
        return pages.done(request, agent, _TAB, f"The {kind} {name} is removed.")
    words = {"title": f"Remove the {kind} {name}?", "text": "It starts no more calls. Those that it has started go on."}
    if automation.before:
        words["text"] = "The calls that it checks then go on without that check."
    return pages.confirm(request, agent, f"{_TAB}{kind}s/{name}/", None, **words, submit=f"Remove {kind}")
