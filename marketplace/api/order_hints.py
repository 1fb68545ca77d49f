"""Where a supplier's own Drive-Thru site says that an order has changed."""

from delegation.runner import order_sharing
from marketplace.lib.database import async_db
from marketplace.lib.http.asgi_routes import Exchange


async def receive(exchange: Exchange, token: str) -> None:
    exchange.check_host()
    await async_db.run(order_sharing.take_hint, token)
    await exchange.reply({})
