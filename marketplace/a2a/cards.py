"""Each agent's card: what is published, or what one caller was granted."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

from starlette.datastructures import Headers

from accounts.models import Agent
from delegation import credentials, policy
from drivethru import grants
from drivethru.models import Capability
from drivethru.protocol import card_writer
from drivethru.protocol.cards import Skill
from marketplace.a2a.session import Session
from marketplace.lib.database import async_db
from marketplace.lib.errors import Refusal
from marketplace.lib.http.asgi_routes import Exchange
from marketplace.lib.text import jsonio, links


def _card(
    agent: Agent,
    words: dict[str, Any],
    offered: Iterable[Capability],
    schema: Callable[[Capability], Any],
    headers: Headers,
    *,
    for_site_key: bool = False,
) -> dict[str, Any]:
    """`words` are the `name`, `publisher`, `description` and `tags` to show."""
    base = links.base(headers.get("host", ""))
    skills = [
        Skill(
            c.name,
            c.title or c.name,
            c.described if c.price else c.description,
            tuple(words["tags"]),
            tuple(c.examples),
            schema(c),
            c.effect,
            c.output_schema,
            c.public_price,
        )
        for c in offered
    ]
    return card_writer.card(
        words["name"],
        words["description"],
        f"{base}{agent.get_absolute_url()}a2a",
        skills,
        version="1.0" if headers.get("a2a-version", "").startswith("1") else "",
        bearer=True,
        platform={"organization": words["publisher"], "url": base + agent.get_absolute_url()},
        for_site_key=for_site_key,
    )


def _granted(grant: policy.Grant, headers: Headers) -> dict[str, Any]:
    offered, is_site = grant.capabilities.values(), grant.via == policy.ANOTHER_SITE
    return _card(grant.target, grant.listing_terms, offered, grant.schema, headers, for_site_key=is_site)


def extended(session: Session, given: dict[str, Any]) -> Any:
    if session.grant.via == policy.PAST:
        raise policy.Unreachable
    return _granted(session.grant, session.headers)


def _for(address: str, headers: Headers) -> dict[str, Any]:
    """A public listing's card is the same for all, except that a bound agent reads the words that it accepted."""
    try:
        offer = grants.visible_offer(address, None)
    except Refusal:
        if "authorization" not in headers:
            raise policy.Unreachable from None
        return _granted(policy.grant(credentials.authenticate(headers["authorization"]), address), headers)
    if "authorization" in headers:
        with suppress(Refusal):
            grant = policy.grant(credentials.authenticate(headers["authorization"]), address)
            if grant.binding or grant.via == policy.ANOTHER_SITE:
                return _granted(grant, headers)
    return _card(offer.listing.agent, offer.listing_terms, offer.shown.values(), offer.schema, headers)


async def serve_extended(exchange: Exchange, address: str) -> None:
    """Serves the caller's own card at the address where 0.3 clients look for it."""

    def read() -> dict[str, Any]:
        caller = credentials.authenticate(exchange.headers.get("authorization", ""))
        return _granted(policy.grant(caller, address), exchange.headers)

    exchange.check_host()
    await exchange.reply(await async_db.run(read))


async def serve(exchange: Exchange, address: str) -> None:
    exchange.check_host()
    if exchange.method != "GET":
        raise Refusal("method_not_allowed", "A card is read with GET.")
    card = await async_db.run(_for, address, exchange.headers)
    caching = {"Cache-Control": "private, max-age=60", "ETag": f'"{jsonio.digest(card)[:32]}"'}
    await exchange.reply(
        card, headers=caching | {"Vary": "A2A-Version, Authorization", "Access-Control-Allow-Origin": "*"}
    )
