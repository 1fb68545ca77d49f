"""What a supplier says about an order after its call."""

from decimal import Decimal
from typing import Any
from urllib.parse import quote
from uuid import uuid4

import httpx

from drivethru.sdk._site import request


class Orders:
    """Takes the serving agent's key, or that of one of its organization's owners and admins."""

    def __init__(self, site_url: str, key: str) -> None:
        self._api_url, self._key = f"{site_url.strip().rstrip('/')}/api/v1", key.strip()

    async def post_update(
        self,
        call_id: str,
        text: str,
        *,
        status: str | None = None,
        data: Any = None,
        charged: Decimal | str | None = None,
    ) -> dict[str, Any]:
        """Returns the update. `status` is your own word, such as shipped, and `charged` corrects the amount."""
        body = {"text": text, "status": status, "data": data, "charged": None if charged is None else str(charged)}
        return await self._post(call_id, "updates", body)

    async def settle(self, call_id: str, *, placed: bool, note: str | None = None) -> dict[str, Any]:
        """Says, once, whether an order whose outcome is unknown was placed. Returns the settlement."""
        return dict((await self._post(call_id, "settle", {"placed": placed, "note": note}))["settlement"])

    async def _post(self, call_id: str, action: str, body: dict[str, Any]) -> dict[str, Any]:
        path, once = f"/calls/{quote(call_id, safe='')}/{action}", {"Idempotency-Key": str(uuid4())}
        async with httpx.AsyncClient() as http:
            return dict(await request(http, self._api_url, self._key, "POST", path, body, once))
