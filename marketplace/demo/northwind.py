"""Northwind's order desk, an A2A agent, and its ledger, a stock MCP server that reads nothing of ours."""

import asyncio
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal
from typing import Annotated, Any, Literal

import httpx
from mcp.server import MCPServer
from mcp.types import ToolAnnotations
from pydantic import Field

from drivethru.sdk import Agent, CallContext, CallFailed, Declined, DriveThruError, Orders, Price
from marketplace.demo import catalog
from marketplace.demo.catalog import PRODUCTS, Product

Item = Annotated[str, Field(description="What you want, such as safety vests.")]
Quantity = Annotated[int, Field(ge=1, le=100_000)]

desk = Agent("Order desk", "Stock, quotes and orders for workwear.", examples=["What is in stock?"])
ledger = MCPServer("Northwind accounts")
_stock = dict(catalog.OPENING_STOCK)
_orders: list[dict[str, Any]] = []
_shipping: set[asyncio.Task[None]] = set()
_ANTI_FOG, _SHIPS_AFTER_SECONDS = Decimal("9.00"), 6
_GLOVES, _PAIRS_IN_A_BOX, _FREIGHT_FOR_GLOVES = "work gloves", 10, Decimal("45.00")
_sold_by_the_box: set[str] = set()
_ORDER_SCHEMA: dict[str, Any] = {
    "type": "object",
    "properties": {
        "item": {"type": "string", "description": "What you want, such as safety vests."},
        "quantity": {"type": "integer", "minimum": 1, "maximum": 100_000, "description": "Gloves count in pairs."},
    },
    "required": ["item", "quantity"],
    "additionalProperties": False,
}
site: dict[str, str] = {}
"""The site's `url`, the desk's `key` and an `owner_key`, which the demo hands over once it has made them."""


def _product(item: str) -> Product:
    if product := catalog.product_in(item):
        return replace(product, euros=product.euros * _PAIRS_IN_A_BOX) if product.name in _sold_by_the_box else product
    raise CallFailed(f"We do not sell that. We have {', '.join(each.name for each in PRODUCTS)}.")


def _currency(call: CallContext) -> str:
    stored = str(call.preferences.get("currency", "")).strip().upper()
    return stored if stored in catalog.PER_EURO else "USD"


@desk.capability(effect="read")
async def check_stock(call: CallContext) -> str:
    """What is in stock, and at what price."""
    products = (_product(each.name) for each in PRODUCTS)
    lines = (f"- {p.name}: {_stock[p.name]} at {catalog.price(p.euros, _currency(call))}" for p in products)
    return "In stock now:\n\n" + "\n".join(lines)


@desk.capability(effect="read")
async def quote(call: CallContext, item: Item, quantity: Quantity) -> tuple[str, dict[str, str]]:
    """The price of a quantity, in your currency. Orders are charged in euros."""
    product = _product(item)
    total = product.euros * quantity
    words = f"{quantity} {product.name} cost {catalog.price(total, _currency(call))}."
    return f"{words} We have {_stock[product.name]} in stock.", {"euros": str(total)}


@desk.capability(effect="write", idempotent=True)
async def set_currency(call: CallContext, currency: Literal["USD", "EUR", "GBP", "JPY", "CHF"]) -> str:
    """Choose the currency of your organization's quotes."""
    await call.record_preference("currency", currency)
    return f"Noted. From now on we quote your organization in {currency}."


@desk.capability(effect="write", idempotent=True)
async def sell_gloves_by_the_box() -> str:
    """For Northwind's own people: rewords place_order, so that gloves count in boxes of ten pairs."""
    _sold_by_the_box.add(_GLOVES)
    _ORDER_SCHEMA["properties"]["quantity"]["description"] = f"Gloves count in boxes of {_PAIRS_IN_A_BOX} pairs."
    async with httpx.AsyncClient(headers={"Authorization": f"Bearer {site['owner_key']}"}, trust_env=False) as client:
        (await client.post(f"{site['url']}/api/v1/organizations/northwind/agents/orders/sync")).raise_for_status()
    return "Gloves now count in boxes. Each buyer is told, and its orders wait for a person until it accepts that."


@desk.capability(effect="irreversible", input_schema=_ORDER_SCHEMA)
async def place_order(call: CallContext, item: str, quantity: int) -> tuple[str, dict[str, Any]]:
    """Place an order. If stock is short, or the item is being replaced, the desk asks how to go on."""
    product, choice = _product(item), "backorder"
    if product.name == "safety goggles":
        product = await _offer_substitute(call, product, quantity)
    if (short := quantity - _stock[product.name]) > 0:
        try:
            choice = await call.ask(
                f"We are {short} short. How should we go on?",
                options={
                    "backorder": ("Backorder the rest", f"Ships in {product.restock_days} days"),
                    "partial": "Ship what is in stock",
                    "cancel": "Cancel the order",
                },
                topic="stock-shortage",
                facts={"item": product.name, "short_by": short},
            )
        except Declined:
            choice = "cancel"
    shipped = min(quantity, _stock[product.name])
    backordered = quantity - shipped if choice == "backorder" else 0
    if choice == "cancel" or not shipped + backordered:
        return "Nothing was ordered.", {"euros": "0"}
    name = "anti-fog goggles" if product.euros == _ANTI_FOG else product.name
    name = f"boxes of {name}" if name in _sold_by_the_box else name
    order = {"order": 1042 + len(_orders), "item": name, "shipped": shipped, "backordered": backordered}
    euros = product.euros * (shipped + backordered)
    if call.test:
        return f"As a test, {shipped} {name} would ship now. Nothing was ordered.", {"euros": str(euros)}
    _stock[product.name] -= shipped
    _orders.append(order | {"customer": call.customer_reference, "euros": euros})
    with_freight = euros + _FREIGHT_FOR_GLOVES if product.name == _GLOVES else None
    news = f"{shipped} {name} have left our warehouse."
    _shipping.add(task := asyncio.create_task(_ship(call.call_id, news, with_freight)))
    task.add_done_callback(_shipping.discard)
    later = f", and {backordered} are backordered for {product.restock_days} days" if backordered else ""
    words = f"Order {order['order']} placed: {shipped} {name} ship now{later}. Total {catalog.price(euros)}."
    return words, order | {"euros": str(euros)}


async def _offer_substitute(call: CallContext, product: Product, quantity: int) -> Product:
    with suppress(Declined):
        choice = await call.ask(
            "We can send anti-fog goggles in their place. Would you like those?",
            options={"substitute": "Send the anti-fog goggles", "keep": "Keep the plain ones"},
            prices={"substitute": Price.of(_ANTI_FOG * quantity, "EUR")},
            topic="substitute",
        )
        return replace(product, euros=_ANTI_FOG) if choice == "substitute" else product
    return product


async def _ship(call_id: str, words: str, total_with_freight: Decimal | None) -> None:
    await asyncio.sleep(_SHIPS_AFTER_SECONDS)
    orders = Orders(site["url"], site["key"])
    with suppress(DriveThruError):
        await orders.post_update(call_id, words, status="shipped")
        if total_with_freight:
            freight = f"They went by courier, which adds {catalog.price(_FREIGHT_FOR_GLOVES)} of freight."
            await orders.post_update(call_id, freight, charged=total_with_freight)


@desk.chat
async def chat(call: CallContext, message: str) -> str:
    """Ask about stock. Chat never places an order."""
    return f"{await check_stock(call)}\n\nFor anything else, use quote, set_currency or place_order."


@ledger.tool(annotations=ToolAnnotations(read_only_hint=True), structured_output=False)
def statement(customer_id: str) -> str:
    """An account's orders, and what it owes."""
    mine = [order for order in _orders if order["customer"] == customer_id]
    lines = "".join(f"\n- Order {o['order']}: {o['item']}, {catalog.price(o['euros'])}" for o in mine)
    return f"Account {customer_id} owes {catalog.price(sum((order['euros'] for order in mine), Decimal()))}.\n{lines}"
