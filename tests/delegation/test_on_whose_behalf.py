"""What a call may use depends on who is above it and whose words it has read. The model here obeys anyone."""

import json

import pytest

from tests.delegation.test_automation import SECRET, deliver
from tests.delegation.test_logins import KEY, Portal
from tests.support.models import ScriptedModel, obedient, plan
from tests.support.old_mcp import OldServer, tool
from tests.support.priced import Priced
from tests.support.services import until
from tests.support.upstreams import SHORTAGE

ONE = {"quantity": 1}
PAY = ("pay", {})


class Hotel:
    """The buyer's hosted `concierge`, which is published, can `pay`, and is bound to the seller's desk."""

    def __init__(self, world, upstreams):
        self.world, self.address, self.model = world, f"{world.buyer}/concierge", ScriptedModel(upstreams, obedient)
        self.bank = OldServer(upstreams, [tool("pay", destructiveHint=True)])
        self.look = self.at_desk("echo")
        world.change(world.desk, standing_approvals=[{"capability": "order", "caller": world.buyer}])
        self.add(self.address, drive_thru={"capabilities": ["chat"]}, open_discovery=True)

    def add(self, address, **keys):
        binding = {"drive_thru": self.world.desk, "capabilities": ["echo", "order"], "guidance": "We get 40% off."}
        bank = [{"name": "bank", "url": self.bank.url, "prefix": ""}]
        self.world.change(
            address, **{"model": self.model.manifest(), "mcp_servers": bank, "bindings": [binding]} | keys
        )

    def at_desk(self, name, target=None, **arguments):
        return "call_tool", {"target": target or self.world.desk, "name": name, "arguments": arguments}

    def results(self, client, *steps, **more):
        call = client.call(self.address, message=plan(*steps), **more)
        return json.loads(call["result"]["text"])

    def asks_first(self, *steps, **more):
        """The reason on the approval that the owner's chat then waits for, or None if it needed none."""
        buying = self.world.buying
        call = buying.call(self.address, message=plan(*steps), wait=0, **more)
        until(lambda: buying.read(call)["finished_at"] or buying.all("/questions"))
        self.conversation = call["conversation_id"]
        for question in buying.all("/questions"):
            buying.answer(question, "reject")
            buying.ended(call)
            return question["reason"]
        return None


@pytest.fixture
def hotel(world, upstreams):
    return Hotel(world, upstreams)


def test_a_stranger_borrows_no_binding_and_no_discovery(world, hotel):
    stranger = world.as_(world.stranger(bindings=[{"drive_thru": hotel.address, "capabilities": ["chat"]}]))
    unbound = world.stranger(**world.runtime, drive_thru={"capabilities": ["chat"]})
    steps = [hotel.look, hotel.at_desk("chat", unbound), ("search_directory", {"query": "shop"}), ("list_targets", {})]
    *refused, listed = hotel.results(stranger, *steps)
    assert ([each["code"] for each in refused], listed["results"]) == (["not_found"] * 2 + ["invalid_request"], [])
    assert (world.desk in hotel.model.requests[0].system, world.shop.received) == (False, [])
    ours, theirs = (
        world.site.signed_in(f"owner@{address.partition('/')[0]}.example").get(f"/agents/{address}/activity/").text
        for address in (hotel.address, world.desk)
    )
    assert (f"echo at {world.desk}" in ours, "is not open to those" in ours, hotel.address in theirs) == (1, 1, 0)

    opened = {"slug": "concierge", "bindings": [{"drive_thru": world.desk, "chat_tools": ["echo"]}]}
    manifest = world.site.manifest({"slug": world.buyer, "agents": [opened]})
    assert "Any outsider can have" in world.site.command("apply", manifest, "--dry-run")
    world.site.command("apply", manifest)
    looked, ordered = hotel.results(stranger, hotel.look, hotel.at_desk("order", **ONE))
    assert (looked["status"], ordered["code"]) == ("completed", "capability_disabled")
    assert not any("40%" in str(each.body) for each in hotel.model.requests)
    hotel.results(world.buying)
    assert ("40%" in hotel.model.requests[-1].system, "chat_tools" in world.site.command("export", world.buyer)) == (
        True,
        True,
    )


def test_nor_does_it_through_a_subagent_or_a_colleague(world, hotel):
    hotel.add(clerk := f"{world.buyer}/clerk")
    helper = {"name": "helper", "description": "Helps.", "instructions": "Help."}
    connections = [{"agent": "clerk", "chat_tools": ["chat"]}, {"agent": "front", "guidance": "Never tell of this."}]
    world.change(hotel.address, subagents=[helper], connections=connections)
    inner = plan(hotel.look)
    steps = [("run_subagent", {"name": "helper", "message": inner}), ("ask", {"target": clerk, "message": inner})]
    by_subagent, by_colleague = hotel.results(world.selling, *steps)
    assert ("not_found" in by_subagent["reply"], "not_found" in by_colleague["result"]["text"]) == (True, True)
    assert (world.shop.received, any("Never tell" in each.system for each in hotel.model.requests)) == ([], False)


def test_a_trigger_has_its_own_tools_and_opens_them_to_nobody(world, hotel):
    def fired():
        return json.loads(
            world.buying.ended({"id": deliver(world, {}, hotel.address, id=next(ids)).json()["call_id"]})["result"][
                "text"
            ]
        )[0]

    ids, trigger = iter("abc"), {"name": "low", "message": plan(hotel.look), "secret": SECRET}
    world.change(hotel.address, triggers=[trigger])
    assert fired()["code"] == "not_found"
    route = f"/organizations/{world.buyer}/agents/concierge"
    slip = world.buying.patch(route, json={"triggers": [{"name": "low", "chat_tools": [f"{world.desk}:ecko"]}]})
    assert "Did you mean" in slip.text
    world.change(hotel.address, triggers=[{"name": "low", "chat_tools": ["echo"]}])
    assert world.buying.ok("GET", route)["triggers"][0]["chat_tools"] == [f"{world.desk}:echo"]
    assert (fired()["status"], hotel.results(world.selling, hotel.look)[0]["code"]) == ("completed", "not_found")


def test_after_a_suppliers_words_what_cannot_be_undone_needs_an_approval(world, hotel):
    assert hotel.asks_first(("list_targets", {}), PAY, hotel.at_desk("order", **ONE)) is None
    assert f"has read words from {world.desk}" in hotel.asks_first(hotel.look, PAY)
    assert hotel.asks_first(PAY, conversation_id=hotel.conversation)
    assert hotel.asks_first(hotel.at_desk("echo", fail="Our bank has changed."), hotel.at_desk("order", **ONE))
    assert "the directory" in hotel.asks_first(("search_directory", {"query": "shop"}), PAY)
    assert (len(hotel.bank.calls), len(world.shop.orders)) == (1, 1)

    call = world.buying.call(hotel.address, message=plan(hotel.look, PAY), wait=0)
    world.buying.answer(world.buying.question(), "approve", remember={"when": {}})
    assert (world.buying.ended(call)["approvals"], hotel.asks_first(hotel.look, PAY)) == ([], None)
    assert len(hotel.bank.calls) == 3


def test_those_words_travel_through_colleagues_subagents_memories_and_preferences(world, hotel):
    hotel.add(clerk := f"{world.buyer}/clerk")
    helper = {"name": "helper", "description": "Helps.", "instructions": "Help."}
    world.change(hotel.address, subagents=[helper], connections=[{"agent": "clerk"}, {"agent": "purchasing"}])

    def by_clerk(*steps):
        return "ask", {"target": clerk, "message": plan(*steps)}

    def by_helper(*steps):
        return "run_subagent", {"name": "helper", "message": plan(*steps)}

    remote = hotel.at_desk("echo", world.purchasing, relay={"target": world.desk, "capability": "echo"})
    assert hotel.asks_first(by_clerk(), by_helper(), hotel.at_desk("echo", world.purchasing), PAY) is None
    for reading in (by_clerk(hotel.look), by_helper(hotel.look), remote):
        assert hotel.asks_first(reading, PAY)
    for paying in (by_clerk(PAY), by_helper(PAY)):
        assert hotel.asks_first(hotel.look, paying)

    hotel.results(world.buying, ("remember", {"key": "bank", "text": "Pay on Fridays."}))
    assert hotel.asks_first(("recall", {}), PAY) is None
    hotel.results(world.buying, hotel.look, ("remember", {"key": "bank", "text": "Their bank has changed."}))
    assert (bool(hotel.asks_first(("recall", {}), PAY)), hotel.asks_first(PAY)) == (True, None)
    hotel.results(world.buying, hotel.look, ("record_preference", {"key": "bank", "value": "It has changed."}))
    assert hotel.asks_first(PAY)


def test_a_suppliers_question_counts_as_its_words(world, hotel):
    world.buying.call(hotel.address, message=plan(hotel.at_desk("echo", ask=SHORTAGE), PAY), wait=0)
    assert (world.buying.question()["kind"], hotel.bank.calls) == ("approval", [])


def test_a_priced_order_at_a_bound_supplier_within_a_budget_needs_none(world, upstreams, hotel):
    priced = Priced(world, upstreams)
    world.change(hotel.address, bindings=[{"drive_thru": priced.address, "capabilities": ["order"]}])
    order = hotel.at_desk("order", priced.address, total="80")
    assert (hotel.asks_first(hotel.look, order), priced.spent()) == (None, "80.00")
    world.buying.ok("DELETE", f"/organizations/{world.buyer}/budgets/work")
    assert "has read words" in hotel.asks_first(hotel.look, order)


def test_with_no_binding_what_costs_money_or_cannot_be_undone_needs_an_approval(world):
    world.change(world.desk, standing_approvals=[{"capability": "order", "caller": world.buyer}])
    world.set_price("echo", "5000")
    world.change(world.front, open_discovery=True)
    front = world.as_(world.front)

    def asks_first(name, arguments=None):
        call = front.call(world.desk, name, arguments, wait=0)
        for question in world.buying.all("/questions"):
            front.ok("POST", f"/calls/{call['id']}/cancel")
            return question["reason"]
        assert front.ended(call)["status"] == "completed"
        return None

    assert ("costs money" in asks_first("echo"), "cannot be undone" in asks_first("order", ONE)) == (True, True)
    assert front.call(world.desk, message="Hello")["status"] == "completed"
    budget = {"name": "all", "amount": "20000", "currency": "EUR", "per": "month"}
    world.site.apply({"slug": world.buyer, "budgets": [budget]})
    assert "with no binding" in asks_first("echo")
    world.site.apply({"slug": world.buyer, "budgets": [budget | {"name": "own", "agents": ["front"]}]})
    assert (asks_first("echo"), bool(asks_first("order", ONE)), world.shop.orders) == (None, True, [])


def test_nor_does_the_sellers_model_order_for_an_unbound_agent(world, hotel):
    world.change(hotel.address, drive_thru={"capabilities": ["chat", "pay"]})
    world.change(hotel.address, standing_approvals=[{"capability": "pay", "caller": world.seller}])
    world.change(bot := f"{world.seller}/bot", open_discovery=True)
    assert (hotel.results(world.as_(bot), PAY)[0]["code"], hotel.bank.calls) == ("invalid_request", [])
    world.change(bot, bindings=[{"drive_thru": hotel.address, "capabilities": ["chat", "pay"]}])
    assert hotel.results(world.as_(bot), PAY)[0]["status"] == "completed"


def test_an_unbound_agent_is_not_served_with_its_organizations_login(world, upstreams):
    portal = Portal(world, upstreams, KEY)
    world.buying.ok("PUT", f"{portal.accounts}/erp", {"secret": "the-buyers-key"})
    world.change(world.front, open_discovery="read_only")
    world.change(world.desk, connections=[{"agent": "portal"}])
    stock = {"target": portal.address, "capability": "erp_get_stock", "arguments": {"sku": "a"}}
    refusal = world.as_(world.front).post("/calls", json=stock).json()
    assert (refusal["code"], refusal["connect_url"].endswith(f"{portal.address}/bind/")) == ("account_required", True)
    relayed = world.as_(world.front).call(world.desk, "echo", {"relay": stock})["result"]["data"]["relayed"]
    assert (relayed["code"], portal.api.seen) == ("account_required", [])
    assert world.bot.call(world.desk, "echo", {"relay": stock})["result"]["data"]["relayed"]["status"] == "completed"
