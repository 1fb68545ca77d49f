"""Notes whether an order's outcome really reached the MCP client, so that a retry can be told from a new order."""

import asyncio
from collections.abc import MutableMapping
from datetime import datetime
from typing import Any
from uuid import UUID

from django.utils import timezone

from delegation.engine import duplicate_orders
from marketplace.lib.database import async_db
from marketplace.lib.http.asgi_routes import Exchange


class ReplyTracker:
    """The connection to the client, which notes when an order's outcome has really been sent down it."""

    def __init__(self, exchange: Exchange, body: bytes) -> None:
        self.exchange, self._unread, self._is_open = exchange, [body], True
        self.outcome_of: tuple[UUID, str, datetime] | None = None
        """The order whose outcome is in the next reply, the request that asked for it, and when that came."""

    async def receive(self) -> MutableMapping[str, Any]:
        if self._unread:
            return {"type": "http.request", "body": self._unread.pop()}
        message = await self.exchange.receive()
        self._is_open = False
        return message

    async def is_closed(self) -> bool:
        self._is_open = self._is_open and not await self.exchange.is_disconnected()
        return not self._is_open

    async def send(self, message: MutableMapping[str, Any]) -> None:
        # For a plain JSON reply in the older era, the SDK never listens for a hang-up, so this looks for one.
        is_heard = self.outcome_of and b'"result"' in message.get("body", b"") and not await self.is_closed()
        now = timezone.now()  # A quick client's next order can arrive before the database has noted this.
        await self.exchange.send(message)
        if self.outcome_of and is_heard:
            told, self.outcome_of = self.outcome_of, None
            await asyncio.shield(async_db.run(duplicate_orders.note_reply, *told, now))
