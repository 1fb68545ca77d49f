"""An agent's revisions: how each has done, how two differ, and restoring one."""

from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.views.decorators.http import require_POST

from accounts.models import Agent
from accounts.principals import Principal
from delegation.hosted import revisions
from delegation.models import Audience, Revision
from delegation.parts.upstreams import settings_of
from delegation.reports import activity, revision_stats
from delegation.runner import syncs
from marketplace.lib.errors import Refusal
from marketplace.web import session
from marketplace.web.agents import pages
from marketplace.web.editor import line_diff
from marketplace.web.editor.fields import TAB
from marketplace.web.pagination import page_of


def _with_figures(agent: Agent, rows: list[Revision]) -> list[dict[str, Any]]:
    figures = revision_stats.of(agent, rows, activity.untallied(agent))
    return [{"revision": each, **figures[each.number]} for each in rows]


@pages.agent_view
def index(request: HttpRequest, actor: Principal, agent: Agent) -> HttpResponse:
    page = page_of(request, revisions.of(agent).defer(*revisions.PARTS))
    return pages.tab(
        request,
        agent,
        "revisions",
        tab="editor",
        page=page,
        rows=_with_figures(agent, list(page)),
        newest=page.paginator.count,
    )


def _texts(actor: Principal, revision: Revision) -> dict[str, str]:
    """Each part as text, under its title."""
    model = settings_of(actor, revisions.model_of(revision))
    texts = {
        "Model": "\n".join(f"{key}: {value}" for key, value in sorted(model.items())),
        "Instructions": revision.instructions,
        "Playbook": revision.playbook,
    }
    for each in revision.skills:
        reach = Audience(each["audience"]).label
        texts[f"Skill: {each['name']}"] = f"Who can reach it: {reach}\n{each['description']}\n\n{each['instructions']}"
    for each in revision.subagents:
        tools = ", ".join(each.get("tools", ["All of its parent's"])) or "None"
        texts[f"Subagent: {each['name']}"] = f"Tools: {tools}\n{each['description']}\n\n{each['instructions']}"
    return texts


def _cautions(old: Revision, newest: Revision) -> list[str]:
    """What restoring it would do that is easy to overlook."""
    was, now = (
        {each["name"] for each in one.skills if each["audience"] == Audience.CUSTOMERS} for one in (old, newest)
    )
    changed = ", ".join(key for key in revisions.PARTS if getattr(old, key) != getattr(newest, key))
    found = [f"This changes what is in use: {changed}." if changed else "Nothing changes, since it is the same."]
    for key in ("skills", "subagents"):
        gone = {each["name"] for each in getattr(newest, key)} - {each["name"] for each in getattr(old, key)}
        found += [f"The {key.removesuffix('s')} {name} is removed." for name in sorted(gone)]
    found += [f"Customers can reach the skill {name} again." for name in sorted(was - now)]
    before, after = revisions.model_of(newest), revisions.model_of(old)
    if after.config and before.config and before.origins != after.origins:
        found.append("Its model is at another provider or server, so the present API key is forgotten.")
    return found


@pages.agent_view
def compare(request: HttpRequest, actor: Principal, agent: Agent, number: int) -> HttpResponse:
    shown, newest, given = revisions.numbered(agent, number), revisions.current(agent), request.GET.get("with", "")
    other_number = int(given) if given.isascii() and given.isdecimal() and len(given) < 9 else number - 1
    other = revisions.numbered(agent, other_number) if other_number else Revision(agent=agent, number=0)
    older, newer = sorted((other, shown), key=lambda each: each.number)
    left, right = _texts(actor, older), _texts(actor, newer)
    parts = {
        title: line_diff.side_by_side(left.get(title, ""), right.get(title, ""))
        for title in left | right
        if left.get(title, "") != right.get(title, "")
    }
    return pages.tab(
        request,
        agent,
        "revision",
        tab="editor",
        shown=shown,
        older=older,
        newer=newer,
        newest=newest.number,
        parts=parts,
        rows=_with_figures(agent, [older, newer] if 0 < older.number < newer.number else [newer]),
        cautions=_cautions(shown, newest) if shown.number != newest.number else [],
    )


@require_POST
@pages.agent_manager_view
def restore(request: HttpRequest, actor: Principal, agent: Agent, number: int) -> HttpResponse:
    old = revisions.numbered(agent, number)
    try:
        new = revisions.restore(actor, old, syncs.inspect_as)
    except Refusal as refusal:
        messages.error(request, refusal.detail)
        return session.go(request, f"{agent.get_absolute_url()}{TAB}revisions/{number}/")
    return pages.done(request, agent, f"{TAB}revisions/", f"Revision {number} is restored, as revision {new.number}.")
