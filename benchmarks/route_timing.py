"""Finds every route, tool and command, and times each in this process. Whatever one changes is rolled back."""

import asyncio
import json
import re
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any
from urllib.parse import urljoin

import httpx
import lxml.html
from click.testing import CliRunner
from django.conf import settings
from django.db import transaction
from django.test import Client
from django.urls import get_resolver
from django.utils.regex_helper import normalize

from accounts.actions import keys
from accounts.models import Agent, Membership
from accounts.principals import Principal
from benchmarks import growing_site, route_table
from benchmarks.processes import ROOT
from delegation import access
from delegation.models import Call
from delegation.tools import lists
from delegation.tools.base import Use
from marketplace import asgi, cli
from marketplace.manifest import export

Timing = tuple[float, int, str]
_Work = Callable[[], tuple[int, str]]
"""It returns the bytes of its reply, and how it ended."""
_SKIPPED = {name for names in route_table.NOT_TIMED.values() for name in names.split()}
_RUNS = 3
warnings.filterwarnings("ignore", "StreamingHttpResponse must consume")


def _timed(work: _Work) -> Timing:
    """The least CPU of a few runs, or of one run if that takes long."""
    taken: list[Timing] = []
    while len(taken) < _RUNS and sum(each[0] for each in taken) < 1000:
        with transaction.atomic():
            began = time.process_time()
            size, ending = work()
            taken.append(((time.process_time() - began) * 1000, size, ending))
            transaction.set_rollback(True)
    return min(taken)


def _sent(send: Callable[[], Any]) -> tuple[int, str]:
    reply = send()
    return len(b"".join(reply) if reply.streaming else reply.content), str(reply.status_code)


def _filled(template: str, values: dict[str, Any]) -> str:
    def value(found: re.Match[str]) -> str:
        *_, earlier, before = ["", *template[: found.start()].split("/")[:-1]]
        choices = (f"{before}/{found[1]}", f"{earlier}/{before}/", f"{before}/", found[1])
        if (key := next((each for each in choices if each in values), None)) is None:
            raise LookupError(f"Give {found[0]} of {template} a value in benchmarks/route_table.py.")
        return str(values[key])

    return re.sub(r"\{(\w+)\}", value, template)


def _site_routes(patterns: Any, prefix: str = "") -> Iterator[tuple[str, str]]:
    for each in patterns:
        regex = prefix + each.pattern.regex.pattern.removeprefix("^")
        if hasattr(each, "url_patterns"):
            yield from _site_routes(each.url_patterns, regex)
        elif each.callback.__module__.startswith("marketplace.web") and each.name not in _SKIPPED:
            template, names = normalize(regex)[0]
            yield each.name, "/" + template % {name: f"{{{name}}}" for name in names}


def _pages(browser: Client, values: dict[str, Any]) -> Iterator[tuple[str, _Work]]:
    """Each page, for the main agent and both kinds of supplier, and its first form with the blanks filled in."""
    for path in route_table.REGISTRY_PATHS:
        yield f"GET {path}", partial(_sent, partial(browser.get, path))
    for name, template in dict.fromkeys(_site_routes(get_resolver().url_patterns)):
        for org in ("acme", "other0", "acme.suppliers") if "{org}" in template else ("acme",):
            path = f"{_filled(template, values | {'org': org})}?{route_table.QUERIES.get(name, '')}"
            label = template.replace("{org}/{slug}", f"{org}/desk")
            with transaction.atomic():
                page = browser.get(path)
                transaction.set_rollback(True)
            if page.status_code == 405:
                yield f"POST {label}", partial(_sent, partial(browser.post, path))
            elif page.status_code != 404 or org == "acme":
                yield f"GET {label}", partial(_sent, partial(browser.get, path))
            is_page = page.status_code == 200 and not page.streaming and b"<main" in page.content
            for form in lxml.html.fromstring(page.content).xpath("//main//form[@method='post']")[:1] if is_page else ():
                if urljoin(path, form.get("action", "")).partition("?")[0] == path.partition("?")[0]:
                    yield f"POST {label}", partial(_sent, partial(browser.post, path, _form_data(form)))


def _form_data(form: Any) -> dict[str, list[str]]:
    data: dict[str, list[str]] = {}
    for name, value in form.form_values():
        data.setdefault(name, []).append(value)
    for field in form.xpath(".//*[@required][@name]"):
        if not any(data.get(field.name, [])):
            usual = {"email": "new@acme.example", "number": "1", "radio": field.get("value")}
            data[field.name] = [usual.get(field.get("type"), "acme")]
    return data


def _rest(person: Client, values: dict[str, Any], exported: dict[str, Any]) -> Iterator[tuple[str, _Work]]:
    bodies = route_table.bodies(exported)
    for template, methods in json.loads((ROOT / "docs/openapi.json").read_text())["paths"].items():
        for method, operation in methods.items():
            if (name := operation["operationId"]) not in (*_SKIPPED, "start_call", "get_call", "get_quotes"):
                path = _filled(template, values | {"org": "other0" if "/targets/" in template else "acme"})
                body = json.dumps(bodies[name]) if "requestBody" in operation else ""
                send = partial(person.generic, method.upper(), path, body, "application/json")
                yield f"{method.upper()} {template}", partial(_sent, send)


def _tools(desk: Agent, root: Call, call: Call) -> Iterator[tuple[str, _Work]]:
    actor = Principal.of_agent(desk)
    serving = replace(actor, call_id=root.pk, scope=root.conversation_id)
    arguments = route_table.tool_arguments(call, access.inbox(actor)[0])
    for tool in lists.platform(serving):

        def use(tool: Any = tool) -> tuple[int, str]:
            user = serving if tool.name == "record_preference" else actor
            result = tool.run(Use(user, "mcp"), arguments[tool.name])
            return len(json.dumps(result)) if isinstance(result, dict) else 0, "ok"

        yield f"tool {tool.name}", use


def _commands(exported: dict[str, Any]) -> Iterator[tuple[str, _Work]]:
    """The manifest leaves out the suppliers and the main agent's servers, which an apply would dial."""
    agents = [
        {key: value for key, value in each.items() if key not in ("mcp_servers", "apis")} for each in exported["agents"]
    ]
    (manifest := settings.DATA_DIR / "acme.yaml").write_text(
        json.dumps({"organizations": [exported | {"agents": agents, "suppliers": []}]})
    )
    arguments = route_table.commands(str(manifest))
    for name in cli.main.commands.keys() - _SKIPPED:

        def run(name: str = name) -> tuple[int, str]:
            result = CliRunner().invoke(cli.main, [name, *arguments[name]], catch_exceptions=False)
            return len(result.output), f"exit {result.exit_code}"

        yield f"drivethru {name}", run


async def _waiting_routes(key: str, call: Call) -> dict[str, Timing]:
    """These commit what they do, so they come last."""
    requests, timings = route_table.waiting_requests(call), {}
    asgi.start_engine = lambda: None  # Its background work would be counted too.
    transport = httpx.ASGITransport(asgi.application)
    async with httpx.AsyncClient(transport=transport, base_url="http://127.0.0.1") as client:
        for route in asgi.ROUTES:
            method, path, body = requests[route.path.rpartition("{slug}")[2]]
            path = f"/agents/acme/agent0{path}" if route.path.endswith("{slug}/mcp") else path
            bearer = settings.METRICS_TOKEN if path == "/metrics" else key
            headers, taken = {"Authorization": f"Bearer {bearer}", "Accept": "application/json, text/event-stream"}, []
            for _ in range(_RUNS):
                began = time.process_time()
                reply = await client.request(method, path, json=body, headers=headers)
                taken.append(((time.process_time() - began) * 1000, len(reply.content), str(reply.status_code)))
            timings[f"{method} {route.path}"] = min(taken)
    return timings


def time_everything(size: int) -> dict[str, Timing]:
    acme, desk, root, first = growing_site.begin()
    for n in range(size):
        growing_site.grow(acme, desk, root, first.conversation_id, n)
    call = growing_site.add_the_rest(acme, desk)
    assert acme.user is not None
    browser, owner = Client(SERVER_NAME="127.0.0.1"), Membership.objects.get(user=acme.user)
    browser.force_login(acme.user)
    person_key, agent_key = (keys.create_key(acme, each, name="Benchmark")[1] for each in (owner, desk))
    person = Client(SERVER_NAME="127.0.0.1", headers={"Authorization": f"Bearer {person_key}"})
    values, exported = route_table.parameters(), export.organization(acme)
    timings: dict[str, Timing] = {}
    for works in (
        _pages(browser, values),
        _rest(person, values, exported),
        _tools(desk, root, call),
        _commands(exported),
    ):
        timings |= {name: _timed(work) for name, work in works}
    return timings | asyncio.run(_waiting_routes(agent_key, call))
