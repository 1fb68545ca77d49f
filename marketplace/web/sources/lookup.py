"""From a filled-in source form to what is there, or to an account of why nothing was."""

from dataclasses import dataclass, replace

from accounts.models import Agent
from accounts.principals import Principal
from delegation.runner import syncs
from drivethru.actions import upstream_drafts, upstreams
from drivethru.kinds.base import UpstreamSettings
from drivethru.kinds.offers import Found
from marketplace.lib.errors import Refusal
from marketplace.web.sources.forms import SourceForm

_FIXES = {
    "token": "Give a token that it accepts, or use one of the other ways to sign in.",
    "server": "If you trust the server that its document names, paste it here. Calls and credentials will go there.",
    "operations": "Choose operations that the document has.",
    "account": "Give the authorization URL and the token URL.",
    "endpoint": "If you trust the endpoint that its card names, paste it here. Calls and credentials will go there.",
}


@dataclass
class Lookup:
    source: UpstreamSettings | None = None
    found: Found | None = None
    tried: str = ""
    came_back: str = ""
    is_down: str = ""
    """Why a saved source does not answer at present. Its other settings can be saved all the same."""
    cleared: str = ""
    """Says which saved secrets stay behind because the origin changed."""


def look_up(
    actor: Principal, agent: Agent | None, form: SourceForm, name: str = "", *, as_supplier: bool = False
) -> Lookup:
    """Waits on the network, and stores nothing. What went wrong becomes an error of the form."""
    result, kind = Lookup(), form.kind
    with form.refusals(**form.renamed):
        result.source = upstream_drafts.draft(actor, agent, kind, name, **form.values())
    if (source := result.source) is None:
        return result
    result.source = source = replace(source, is_of_outside_supplier=as_supplier or source.is_of_outside_supplier)
    is_moved = form.stored and source.origins != form.stored.origins
    lost = (form.stored.secrets.keys() if form.stored else set()) - source.secrets.keys()
    if words := [word for key, word in kind.secrets.items() if key in lost and form.secret(key) is None and is_moved]:
        result.cleared = f"The origin changed, which clears the saved {' and '.join(words)}."
    try:
        with syncs.importing(actor):
            result.found = syncs.inspect(replace(source, tries_credential=not source.is_unchanged))
        if not source.is_of_outside_supplier and (form.stored is None or form.stored.address != source.address):
            with form.refusals():
                upstreams.check_is_no_other_site(source, result.found)
            result.found = None if form.errors else result.found
        if result.found:
            form.review(result.found)
    except Refusal as refusal:
        if refusal.code == "rate_limited":
            form.add_error(None, refusal.detail)
            return result
        if form.stored and form.stored.address == source.address and refusal.field == "url":
            result.is_down = refusal.detail
            return result
        result.tried = kind.attempt.format(source.shown_config.get("url") or source.name)
        result.came_back = refusal.detail
        fix = _FIXES.get(refusal.field) or kind.advice or refusal.detail
        field = form.renamed.get(refusal.field, refusal.field)
        form.add_error(field if field in form.fields else None, fix)
    return result
