"""Three fictional suppliers of gloves, written on the Python client. Each has its own units and arguments."""

from datetime import UTC, date, datetime, timedelta

from drivethru.sdk import Agent, CallContext

NAMES = ["quote", "order"]


def in_days(days):
    return (datetime.now(UTC) + timedelta(days=days)).date().isoformat()


def _by_the_pair(placed):
    agent = Agent("Pairs", description="Work gloves, sold by the pair.")

    @agent.capability(effect="read")
    def quote(item: str, pairs: int):
        """The price of that many pairs, and when they arrive."""
        return {"total": f"{pairs * 2.5:.2f}", "arrives": in_days(3)}

    @agent.capability(effect="irreversible")
    def order(item: str, pairs: int):
        """Orders that many pairs."""
        placed.append(("pairs", pairs))
        return {"total": f"{pairs * 2.5:.2f}", "number": "P-1"}

    return agent


def _by_the_box(placed):
    agent = Agent("Boxes", description="Work gloves in boxes of 12 pairs.")

    @agent.capability(effect="read")
    def quote(sku: str, boxes: int):
        """The price of that many boxes of 12 pairs. The SKU of work gloves is GLV-12."""
        return {"total": f"{boxes * 24:.2f}", "delivery_days": 5}

    @agent.capability(effect="irreversible")
    async def order(call: CallContext, sku: str, boxes: int, needed_by: date | None = None):
        """Orders boxes of 12 pairs. The SKU of work gloves is GLV-12."""
        if boxes > 10:
            options = {"backorder": "Backorder the rest", "partial": "Ship what is in stock"}
            await call.ask("Some boxes are out of stock. How should we go on?", options=options, topic="stock-shortage")
        placed.append(("boxes", boxes))
        return {"total": f"{boxes * 24:.2f}", "number": "B-1"}

    return agent


def _by_the_carton(placed):
    agent = Agent("Cartons", description="Work gloves from overseas, in cartons of 120 pairs.")

    @agent.capability(effect="read")
    def quote(product: str, cartons: int):
        """The price of that many cartons of 120 pairs, and when they arrive."""
        return {"total": f"{cartons * 150:.2f}", "arrives": in_days(40)}

    @agent.capability(effect="irreversible")
    def order(product: str, cartons: int):
        """Orders cartons of 120 pairs."""
        placed.append(("cartons", cartons))
        return {"total": f"{cartons * 150:.2f}", "number": "C-1"}

    return agent


class ThreeSuppliers:
    """The buyer's `assistant` only calls. It is bound to all three, under a budget of 1,000 EUR a month."""

    def __init__(self, world, upstreams):
        self.world, self.placed, self.assistant = world, [], f"{world.buyer}/assistant"
        made = {"pairs": _by_the_pair, "boxes": _by_the_box, "cartons": _by_the_carton}
        self.pairs, self.boxes, self.cartons = addresses = [f"{world.seller}/{slug}" for slug in made]
        selling = [
            {
                "slug": slug,
                "a2a": {"url": upstreams.mount(make(self.placed).asgi(token="hush-hush")) + "/", "token": "hush-hush"},
                "capabilities": {"order": {"price": {"quote": "quote", "amount": "total", "currency": "EUR"}}},
                "drive_thru": {"capabilities": NAMES},
                "standing_approvals": [{"capability": "order", "caller": world.buyer}],
            }
            for slug, make in made.items()
        ]
        assistant = {
            "slug": "assistant",
            "instructions": "You buy workwear.",
            "playbook": "When a supplier is short of stock, backorder.",
            "bindings": [{"drive_thru": each, "capabilities": NAMES, "guidance": "For gloves."} for each in addresses],
        }
        budget = {"name": "workwear", "amount": "1000", "currency": "EUR", "per": "month"}
        world.site.apply(
            {"slug": world.seller, "agents": selling}, {"slug": world.buyer, "agents": [assistant], "budgets": [budget]}
        )
        self.key = world.as_(self.assistant)

    def for_120_pairs(self):
        return [
            {"target": self.pairs, "name": "order", "arguments": {"item": "gloves", "pairs": 120}},
            {"target": self.boxes, "name": "order", "arguments": {"sku": "GLV-12", "boxes": 10}},
            {"target": self.cartons, "name": "order", "arguments": {"product": "gloves", "cartons": 1}},
        ]

    def boxes_order(self, count, **more):
        return {"target": self.boxes, "name": "order", "arguments": {"sku": "GLV-12", "boxes": count}, **more}
