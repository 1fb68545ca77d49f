"""Getting a connected process online."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from accounts.actions import keys
from accounts.models import Agent
from accounts.principals import Principal
from drivethru import kinds
from drivethru.actions import upstreams
from marketplace.lib.errors import one
from marketplace.lib.text import links
from marketplace.web import session
from marketplace.web.agents import pages

_SNIPPET = '''import asyncio
import os

from drivethru.sdk import Agent, CallContext

agent = Agent(name="{slug}")


@agent.capability(effect="read")
async def greet(call: CallContext, name: str) -> str:
    """Says hello."""
    return f"Hello, {{name}}."


async def main() -> None:
    key = os.environ["DRIVETHRU_KEY"]
    await agent.connect("{site}", key)
    await agent.serve_forever()


asyncio.run(main())'''


def _page(request: HttpRequest, agent: Agent, key: str = "") -> HttpResponse:
    site, with_key = links.absolute(""), f"DRIVETHRU_KEY={key or 'YOUR_KEY'}"
    context = {
        "agent": agent,
        "upstream": one(upstreams.upstreams(agent).filter(kind__in=kinds.names("dials_in")), "connected process"),
        "snippet": _SNIPPET.format(slug=agent.slug, site=site),
        "key": key,
        "command": f"{with_key} python agent.py",
        "bridge": f"{with_key} drivethru connect --site {site} --openapi DOCUMENT_URL",
    }
    return render(request, "agent/process.html", context)


def with_new_key(request: HttpRequest, actor: Principal, agent: Agent) -> HttpResponse:
    """Makes a key and shows it at once. A redirect would need the key to be stored."""
    return _page(request, agent, keys.create_key(actor, agent, name="Connected process")[1])


@pages.agent_view
def connect(request: HttpRequest, actor: Principal, agent: Agent) -> HttpResponse:
    upstream = one(upstreams.upstreams(agent).filter(kind__in=kinds.names("dials_in")), "connected process")
    if request.method == "POST":
        return with_new_key(request, actor, agent)
    if session.is_htmx(request) and not upstream.is_up:
        return HttpResponse(status=204)  # The page is polling, and already says that it is offline.
    return _page(request, agent)
