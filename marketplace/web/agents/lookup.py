"""From a filled-in source form to what is there, or to an account of why nothing was."""

from dataclasses import dataclass

from accounts.models import Agent
from accounts.principals import Principal
from delegation import imports
from drivethru.actions import upstreams
from drivethru.sources import Found, Source
from marketplace.lib.errors import Refusal
from marketplace.web.agents.source_forms import SECRETS, SourceForm

_TRIED = {"a2a": "Reading the agent card at {}", "mcp": "Listing the tools of the MCP server at {}"}
_FIXES = {
    "a2a": "Check the URL, and that the agent is running where this site can reach it. You can paste its card's URL.",
    "mcp": "Check the URL and any credentials, and that the server is running where this site can reach it.",
    "token": "Give a token that it accepts, or use one of the other ways to sign in.",
    "endpoint": "If you trust the endpoint that its card names, paste it here. Calls and credentials will go there.",
}


@dataclass
class Lookup:
    source: Source | None = None
    found: Found | None = None
    tried: str = ""
    came_back: str = ""
    cleared: str = ""
    """Says which saved secrets stay behind because the origin changed."""


def look_up(actor: Principal, agent: Agent | None, form: SourceForm, kind: str, name: str = "") -> Lookup:
    """Waits on the network, and stores nothing. What went wrong becomes an error of the form."""
    result = Lookup()
    with form.refusals(**({"name": "model"} if kind == "model" else {})):
        result.source = upstreams.draft(actor, agent, kind, name, **form.values())
    if (source := result.source) is None:
        return result
    lost = (form.stored.secrets.keys() if form.stored else set()) - source.secrets.keys()
    if words := [word for key, word in SECRETS.items() if key in lost and form.secret(key) is None]:
        result.cleared = f"The origin changed, which clears the saved {' and '.join(words)}."
    try:
        result.found = imports.inspect(source)
    except Refusal as refusal:
        result.tried = _TRIED.get(kind, "Setting it up").format(source.config.get("url", source.name))
        result.came_back = refusal.detail
        fix = _FIXES.get(refusal.field) or _FIXES.get(kind, refusal.detail)
        form.add_error(refusal.field if refusal.field in form.fields else None, fix)
    return result
