"""Fetches and caches agent cards."""

import asyncio
import logging
import time
from collections.abc import Iterable

import httpx

from drivethru.protocol.cards import Card, fetch_card
from drivethru.protocol.errors import DriveThruError

log = logging.getLogger("drivethru.sdk")


class Discovery:
    """Agent cards, cached for `ttl` seconds. With 0 nothing is cached."""

    def __init__(self, ttl: float = 60, *, token: str | None = None) -> None:
        self._ttl = ttl
        self._headers = {"Authorization": f"Bearer {token}"} if token else {}
        self._cards: dict[str, tuple[float, Card]] = {}
        self._fetching: dict[str, asyncio.Task[Card]] = {}

    async def discover(self, url: str, *, force: bool = False) -> Card:
        key = _key(url)
        if force:
            self.invalidate(url)
        if key in self._cards and self._cards[key][0] > time.monotonic():
            return self._cards[key][1]
        if key not in self._fetching:
            self._fetching[key] = asyncio.create_task(self._fetch(key, url))
        return await asyncio.shield(self._fetching[key])

    async def _fetch(self, key: str, url: str) -> Card:
        try:
            async with httpx.AsyncClient(follow_redirects=True) as http:
                card = await fetch_card(http, url, self._headers)
        finally:
            if wanted := self._fetching.get(key) is asyncio.current_task():
                del self._fetching[key]
        if wanted and self._ttl > 0:  # Not if it was invalidated on the way.
            self._cards[key] = time.monotonic() + self._ttl, card
        return card

    async def discover_all(self, urls: Iterable[str]) -> list[Card]:
        """The cards that could be had, in the order given. Each failure is logged."""

        async def one(url: str) -> Card | None:
            try:
                return await self.discover(url)
            except DriveThruError as error:
                log.warning("Skipped %s: %s", url, error)
                return None

        return [card for card in await asyncio.gather(*map(one, urls)) if card]

    def invalidate(self, url: str) -> None:
        self._cards.pop(_key(url), None)
        self._fetching.pop(_key(url), None)

    def invalidate_all(self) -> None:
        self._cards.clear()
        self._fetching.clear()


def _key(url: str) -> str:
    return url.strip().rstrip("/")
