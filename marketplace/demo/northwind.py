"""Northwind's order desk, an A2A agent, and its ledger, a stock MCP server that reads nothing of ours."""

from typing import Annotated, Any, Literal

from mcp.server import MCPServer
from mcp.types import ToolAnnotations
from pydantic import Field

from drivethru.sdk import Agent, CallContext, CallFailed, Declined
from marketplace.demo import catalog
from marketplace.demo.catalog import PRODUCTS, Product

Item = Annotated[str, Field(description="What you want, such as safety vests.")]
Quantity = Annotated[int, Field(ge=1, le=100_000)]

desk = Agent("Order desk", "Stock, quotes and orders for workwear.", examples=["What is in stock?"])
ledger = MCPServer("Northwind accounts")
_stock = dict(catalog.OPENING_STOCK)
_orders: list[dict[str, Any]] = []


def _product(item: str) -> Product:
    if product := catalog.product_in(item):
        return product
    raise CallFailed(f"We do not sell that. We have {', '.join(each.name for each in PRODUCTS)}.")


def _currency(call: CallContext) -> str:
    stored = str(call.preferences.get("currency", "")).strip().upper()
    return stored if stored in catalog.PER_DOLLAR else "USD"


@desk.capability(effect="read")
async def check_stock(call: CallContext) -> str:
    """What is in stock, and at what price."""
    lines = (f"- {p.name}: {_stock[p.name]} at {catalog.price(p.dollars, _currency(call))}" for p in PRODUCTS)
    return "In stock now:\n\n" + "\n".join(lines)


@desk.capability(effect="read")
async def quote(call: CallContext, item: Item, quantity: Quantity) -> str:
    """The price of a quantity, in your currency."""
    product = _product(item)
    total = catalog.price(product.dollars * quantity, _currency(call))
    return f"{quantity} {product.name} cost {total}. We have {_stock[product.name]} in stock."


@desk.capability(idempotent=True)
async def set_currency(call: CallContext, currency: Literal["USD", "EUR", "GBP", "JPY", "CHF"]) -> str:
    """Choose the currency of your organization's quotes."""
    await call.record_preference("currency", currency)
    return f"Noted. From now on we quote your organization in {currency}."


@desk.capability(effect="irreversible")
async def place_order(call: CallContext, item: Item, quantity: Quantity) -> tuple[str, dict[str, Any]] | str:
    """Place an order. If stock is short, the desk asks how to go on."""
    product, choice = _product(item), "backorder"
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
        return "Nothing was ordered."
    _stock[product.name] -= shipped
    order = {"order": 1042 + len(_orders), "item": product.name, "shipped": shipped, "backordered": backordered}
    dollars = product.dollars * (shipped + backordered)
    _orders.append(order | {"customer": call.customer_reference, "dollars": dollars})
    later = f", and {backordered} are backordered for {product.restock_days} days" if backordered else ""
    total = catalog.price(dollars, _currency(call))
    return f"Order {order['order']} placed: {shipped} {product.name} ship now{later}. Total {total}.", order


@desk.chat
async def chat(call: CallContext, message: str) -> str:
    """Ask about stock. Chat never places an order."""
    return f"{await check_stock(call)}\n\nFor anything else, use quote, set_currency or place_order."


@ledger.tool(annotations=ToolAnnotations(read_only_hint=True), structured_output=False)
def statement(customer_id: str) -> str:
    """An account's orders, and what it owes."""
    mine = [order for order in _orders if order["customer"] == customer_id]
    lines = "".join(f"\n- Order {o['order']}: {o['item']}, {catalog.price(o['dollars'], 'USD')}" for o in mine)
    return f"Account {customer_id} owes {catalog.price(sum(order['dollars'] for order in mine), 'USD')}.\n{lines}"
