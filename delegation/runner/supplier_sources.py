"""Finding out what kind of supplier stands at a URL, and what its buyer should know about it."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from accounts.models import Agent
from accounts.principals import Principal
from delegation.runner import syncs
from drivethru import grants, kinds
from drivethru.actions import upstream_drafts, upstreams
from drivethru.kinds.base import Kind
from drivethru.kinds.offers import Found
from drivethru.protocol import cards
from marketplace.lib.errors import Refusal, invalid


def _look(actor: Principal | None, kind: Kind, keys: dict[str, Any]) -> Found:
    """Call it inside `syncs.importing`."""
    source = upstream_drafts.draft(actor, None, kind, "" if kind.is_runtime else kind.usual_name, **keys)
    return syncs.inspect(replace(source, is_of_outside_supplier=True))


def is_listing_on_another_site(actor: Principal | None, keys: dict[str, Any]) -> bool:
    """`keys` are a `url`, with any `token` and `headers`. If the site cannot be asked, the URL's form decides."""
    if cards.listing_url(keys["url"]) is None:
        return False
    try:
        with syncs.importing(actor):
            return bool(_look(actor, kinds.of("a2a"), keys).facts["shares_orders"])
    except Refusal as refusal:
        return refusal.field == "token" or "could not be reached" in refusal.detail


def kind_at(actor: Principal, keys: dict[str, Any]) -> Kind:
    """Whether the URL is that of an OpenAPI document, an MCP server or an A2A agent. It stores nothing.

    An agent is looked for last, since a card at the same origin could be found for any URL.
    """
    order = ("a2a",) if cards.listing_url(keys["url"]) else ()
    refusals: dict[Kind, Refusal] = {}
    with syncs.importing(actor):
        for kind in map(kinds.of, dict.fromkeys([*order, "api", "mcp", "a2a"])):
            try:
                _look(actor, kind, keys)
            except Refusal as refusal:
                if refusal.field not in ("url", "token") or (order and refusal.field == "token"):
                    return kind  # It is of this kind, and its own form asks for what is missing.
                refusals[kind] = refusal
            else:
                return kind
    if any(each.field == "token" for each in refusals.values()):
        words = "It wants a credential, or refused this one. Give the key that the supplier gave you."
        raise invalid(f"{words} For another Drive-Thru site, the URL must be that of one listing.", "token")
    why = refusals[kinds.of("api")].detail  # A plain GET says best what is wrong with an address.
    raise invalid(f"No OpenAPI document, MCP server or A2A agent was found there. {why}", "url")


def warnings(supplier: Agent) -> Iterator[str]:
    facts = [each.facts for each in upstreams.upstreams(supplier)]
    if any(each.get("shares_orders") and not each.get("has_site_key") for each in facts):
        yield (
            f"The key for {supplier} is an ordinary one, so your approvals and claims are asked for on both sites. "
            "To decide here alone, make a key with “Use from another site” on its listing there."
        )
    if unpriced := ", ".join(unpriced_orders(supplier)[:20]):
        yield f"No budget can count {unpriced} at {supplier} until you give it a price."


def unpriced_orders(supplier: Agent) -> list[str]:
    """The capabilities that change something, and whose price the buyer could state but has not."""
    offered = grants.capabilities(supplier).values()
    return [each.name for each in offered if each.effect != "read" and not (each.price or each.is_at_another_site)]
