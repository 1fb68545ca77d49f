"""What an agent's pages share: finding the agent, and the frames for a tab, a form and a confirmation."""

from functools import wraps
from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import render
from django.utils.html import format_html

from accounts import access, names
from accounts.models import Agent
from accounts.principals import Principal
from marketplace.web import confirmation, session
from marketplace.web.forms import Form


def agent_view(view: session.View) -> session.View:
    """Decorates `view(request, actor, agent, ...)`, where the agent must be of the reader's own organization.

    It can be one of that organization's outside suppliers only on the routes in `marketplace.web.suppliers.urls`.
    """

    @session.member
    @wraps(view)
    def found(request: HttpRequest, actor: Principal, org: str, slug: str, **kwargs: Any) -> HttpResponseBase:
        find = access.supplier if names.is_outside_supplier(org) else access.agent
        return view(request, actor, find(actor, f"{org}/{slug}"), **kwargs)

    return found


def agent_manager_view(view: session.View) -> session.View:
    """Like `seen`, for owners and admins."""

    @agent_view
    @wraps(view)
    def guarded(request: HttpRequest, actor: Principal, agent: Agent, **kwargs: Any) -> HttpResponseBase:
        actor.must_manage()
        return view(request, actor, agent, **kwargs)

    return guarded


def described(options: dict[str, tuple[str, str]]) -> list[tuple[str, str]]:
    """Choices whose label has a second, smaller line."""
    return [(value, format_html("{}<small>{}</small>", *words)) for value, words in options.items()]


def back(request: HttpRequest, agent: Agent, path: str = "") -> str:
    """That page of the agent's, unless a Change link asked to return to where it was."""
    return session.next_path(request, agent.get_absolute_url() + path)


def done(request: HttpRequest, agent: Agent, path: str, message: str) -> HttpResponse:
    messages.success(request, message)
    return session.go(request, back(request, agent, path))


def tab(request: HttpRequest, agent: Agent, name: str, status: int = 200, **context: Any) -> HttpResponse:
    return render(request, f"agent/{name}.html", {"agent": agent, "tab": name, **context}, status=status)


def form_page(
    request: HttpRequest, agent: Agent, path: str, form: Form, template: str = "form", **context: Any
) -> HttpResponse:
    context |= {"agent": agent, "form": form, "cancel": back(request, agent, path)}
    return render(request, f"agent/{template}.html", context, status=form.status)


def confirm(request: HttpRequest, agent: Agent, path: str, form: Form | None = None, **words: Any) -> HttpResponse:
    return confirmation.confirm(request, back(request, agent, path), form, **words)
