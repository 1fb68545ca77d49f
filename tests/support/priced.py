"""A supplier with prices, written on the Python client, and a buyer with a budget."""

import asyncio
from datetime import UTC, datetime

from drivethru.sdk import Agent, CallContext, CallFailed, Declined, Price
from tests.support.services import until


class Priced:
    """`quotes` has what each next quote says, and its last one stands from then on."""

    held_quote = None
    """A quote for the total "hold" waits until this is set, and then gives it."""

    def __init__(self, world, upstreams, *, connected=False, **budget):
        self.world, self.address, self.quotes, self.quoted, self.orders = world, f"{world.seller}/priced", [], [], []
        self.agent = agent = Agent("priced")

        @agent.capability(effect="read")
        async def quote(call: CallContext, total: object = None, account: str = ""):
            self.quoted.append((total, account, call))
            total = (self.quotes.pop(0) if self.quotes[1:] else self.quotes[0]) if self.quotes else total
            if total == "fail":
                raise CallFailed("We cannot price that.")
            if total == "ask":
                await call.ask("Which?")
            while total == "hold" and self.held_quote is None:
                await asyncio.sleep(0.02)
            return {"order": {"total": self.held_quote if total == "hold" else total}}

        @agent.capability(effect="irreversible")
        async def order(
            call: CallContext, total: object = None, account: str = "", then: str = "", final: object = None
        ):
            choice = ""
            if then.startswith("offer"):
                prices = {"dearer": Price.of(*then.split()[1:])}
                try:
                    choice = await call.ask("Which?", options={"same": "Same", "dearer": "Dearer"}, prices=prices)
                except Declined:
                    raise CallFailed("Declined.") from None
            if then in ("fail", "lose"):
                raise CallFailed("No.", code="outcome_unknown" if then == "lose" else None)
            self.orders.append((call, choice))
            return {"order": {"total": final}}

        agent.capability(name="free", effect="irreversible")(lambda: "Done.")
        agent.capability(name="look", effect="read")(lambda: "Here.")
        if connected:
            world.change(self.address, connected=True)
            upstreams.run(agent.connect(world.site.url, world.as_(self.address).key))
        else:
            world.change(
                self.address, a2a={"url": upstreams.mount(agent.asgi(token="hush-hush")) + "/", "token": "hush-hush"}
            )
        names = ["order", "free", "look"]
        world.change(
            self.address,
            capabilities={"order": {"price": {"quote": "quote", "amount": "order.total", "currency": "EUR"}}},
            drive_thru={"capabilities": names},
            standing_approvals=[{"capability": each, "caller": world.buyer} for each in names[:2]],
        )
        world.change(world.purchasing, bindings=[{"drive_thru": self.address, "capabilities": names}])
        self.budget(**{"amount": "1000", "currency": "EUR", "per": "month", "per_call": "500"} | budget)

    def budget(self, name="work", **keys):
        self.world.site.apply({"slug": self.world.buyer, "budgets": [{"name": name, **keys}]})

    def offer_quote(self):
        """The buyer may then call the quoting capability itself."""
        names = ["order", "free", "look", "quote"]
        self.world.change(self.address, drive_thru={"capabilities": names})
        self.world.change(self.world.purchasing, bindings=[{"drive_thru": self.address, "capabilities": names}])

    def order(self, total, *, wait=30, reference=None, max_price=None, **arguments):
        options = {"wait": wait, "reference": reference, "max_price": max_price}
        return self.world.bot.call(self.address, "order", {"total": total, **arguments}, **options)

    def approval(self):
        """The first approval in the buyer's inbox, once there is one."""
        inbox = self.world.buying
        return until(lambda: next((each for each in inbox.all("/questions") if each["kind"] == "approval"), None))

    def update(self, client, call, **keys):
        return client.ok("POST", f"/calls/{call['id']}/updates", {"text": "About this order.", **keys})

    def amount_after(self, call, charged):
        """The seller posts that amount. Returns what the order is charged then, and what any claim asks for."""
        self.update(self.world.selling, call, charged=charged)
        now = self.world.bot.read(call)
        return now["price"]["charged"], now["claim"] and now["claim"]["charged"]

    def spent(self):
        return self.world.buying.all(f"/organizations/{self.world.buyer}/budgets")[0]["spent"]

    def statement(self, organization, suffix=""):
        route = f"/organizations/{organization}/statements/{datetime.now(UTC):%Y-%m}{suffix}"
        return self.world.person(organization).get(route)

    def notices(self):
        return {
            each["kind"]: each["text"] for each in self.world.buying.all(f"/organizations/{self.world.buyer}/notices")
        }
