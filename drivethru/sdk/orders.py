"""Quotes before an order, and what a supplier or a buyer says about it afterwards."""

from collections.abc import Iterable
from decimal import Decimal
from typing import Any
from urllib.parse import quote, urlencode
from uuid import uuid4

import httpx

from drivethru.sdk._site import request
from drivethru.sdk.replies import File


class Orders:
    """Takes the key of the serving or the calling agent, or that of an owner or admin on either side."""

    def __init__(self, site_url: str, key: str) -> None:
        self._api_url, self._key = f"{site_url.strip().rstrip('/')}/api/v1", key.strip()

    async def quotes(self, orders: Iterable[dict[str, Any]]) -> list[dict[str, Any]]:
        """Asks what up to ten orders would cost. Each is a dict of `target`, `capability` and `arguments`.

        Each reply has `price`, `data` and `needs_approval`, or else `error`. Nothing is ordered or reserved.
        """
        async with httpx.AsyncClient() as http:
            page = await request(http, self._api_url, self._key, "POST", "/quotes", {"orders": list(orders)})
        return list(page["results"])

    async def find(
        self, query: str = "", *, target: str = "", reference: str = "", open: bool | None = None, limit: int = 100
    ) -> list[dict[str, Any]]:
        """This key's own orders and open calls, newest first, each with its latest update."""
        given = {"query": query, "target": target, "reference": reference, "open": "" if open is None else open}
        return await self._pages("/orders", {name: value for name, value in given.items() if value != ""}, limit)

    async def _pages(self, path: str, filters: dict[str, Any], most: int | None = None) -> list[dict[str, Any]]:
        found: list[dict[str, Any]] = []
        query = urlencode(filters | {"limit": min(most or 100, 100)})
        async with httpx.AsyncClient() as http:
            while query and (most is None or len(found) < most):
                page = await request(http, self._api_url, self._key, "GET", f"{path}?{query}", None, None)
                found += page["results"]
                query = (page["next"] or "").partition("?")[2]
        return found[:most]

    async def post_update(
        self,
        call_id: str,
        text: str,
        *,
        status: str | None = None,
        data: Any = None,
        files: Iterable[File] = (),
        charged: Decimal | str | None = None,
        cancel: bool = False,
        invoice: str | None = None,
    ) -> dict[str, Any]:
        """Returns the update. `status` is your own word, such as shipped, and `charged` is the order's new total.

        A seller's higher total, and a buyer's lower total or `cancel`, wait for the other side. The update then has
        `claimed: true`.
        """
        body = {"text": text, "status": status, "data": data, "files": [each._part()["file"] for each in files]}
        body |= {"charged": None if charged is None else str(charged), "cancel": cancel, "invoice": invoice}
        return await self._post(call_id, "updates", body)

    async def updates(self, call_id: str) -> list[dict[str, Any]]:
        """Both sides' updates, oldest first."""
        return await self._pages(f"/calls/{quote(call_id, safe='')}/updates", {})

    async def settle(self, call_id: str, *, placed: bool, note: str | None = None) -> dict[str, Any]:
        """The seller says, once, whether an order whose outcome is unknown was placed. Returns the settlement."""
        return dict((await self._post(call_id, "settle", {"placed": placed, "note": note}))["settlement"])

    async def _post(self, call_id: str, action: str, body: dict[str, Any]) -> dict[str, Any]:
        path, once = f"/calls/{quote(call_id, safe='')}/{action}", {"Idempotency-Key": str(uuid4())}
        async with httpx.AsyncClient() as http:
            return dict(await request(http, self._api_url, self._key, "POST", path, body, once))
