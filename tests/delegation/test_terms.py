"""What holds between a seller's change to its terms and the buyer's acceptance, on a running site."""

from copy import deepcopy

import httpx2
import pytest
from mcp import Client as MCPClient
from mcp.client.streamable_http import streamable_http_client

from drivethru.sdk import Agent, RemoteAgent
from tests.support.models import ScriptedModel, use
from tests.support.priced import Priced
from tests.support.services import until
from tests.support.upstreams import ORDER_SCHEMA

ONE = {"quantity": 1}


@pytest.fixture
def world(world):
    """The seller approves each order in advance, so any wait is the buyer's."""
    world.change(world.desk, standing_approvals=[{"capability": "order", "caller": world.buyer}])
    return world


def deploy(world, name, /, **keys):
    """The seller's own system changes that skill, and the site reads its card again."""
    next(each for each in world.shop.card["skills"] if each["id"] == name).update(keys)
    world.selling.ok("POST", f"/organizations/{world.seller}/agents/desk/sync")


def schema_with(**properties):
    schema = deepcopy(ORDER_SCHEMA)
    for name, keys in properties.items():
        schema["properties"].setdefault(name, {}).update(keys)
    return schema


def notices(world):
    return {each["kind"]: each["text"] for each in world.buying.all(f"/organizations/{world.buyer}/notices")}


def refusal(world, capability="order", **more):
    reply = world.bot.post("/calls", json={"target": world.desk, "capability": capability, "arguments": ONE, **more})
    assert reply.json().get("code") == "capability_disabled", reply.text
    return reply.json()["detail"]


async def read_on_every_edge(world):
    """All that the purchasing agent is told about the desk, by each edge."""
    http = httpx2.AsyncClient(headers={"Authorization": f"Bearer {world.bot.key}"})
    desk = f"{world.site.url}/agents/{world.desk}"
    read = {"targets": world.bot.get("/targets").text, "extended card": world.bot.get(f"{desk}/a2a/v1/card").text}
    async with MCPClient(streamable_http_client(f"{world.site.url}/mcp", http_client=http)) as client:
        read["list_targets"] = str(await client.call_tool("list_targets", {}))
    async with MCPClient(streamable_http_client(f"{desk}/mcp", http_client=http)) as client:
        read["its own tools"] = f"{await client.list_tools()} {client.instructions} {client.server_info}"
    async with await RemoteAgent.connect(desk, token=world.bot.key) as remote:
        read["card"] = str(remote.card)
    return read


async def test_new_words_reach_no_edge_until_they_are_accepted(world, upstreams):
    model = ScriptedModel(upstreams, [use("list_targets"), "Read."])
    bindings = [{"drive_thru": world.desk, "capabilities": ["order"]}]
    world.change(f"{world.buyer}/clerk", model=model.manifest(), bindings=bindings)
    world.change(world.desk, name="NEWS desk", description="NEWS for all models.", drive_thru={"tags": ["NEWS"]})
    said = {"description": "NEWS: boxes of 1000.", "examples": ["NEWS"]}
    deploy(world, "order", name="NEWS", inputSchema=schema_with(quantity=said, NEWS={"enum": ["NEWS"]}), **said)

    read = await read_on_every_edge(world)
    world.buying.call(f"{world.buyer}/clerk", message="What is there?")
    read["a hosted model"] = str(model.requests[-1].body)
    assert [edge for edge, text in read.items() if "news" in text.lower() or "Places an order." not in text] == []
    wrong = world.bot.post("/calls", json={"target": world.desk, "capability": "order", "arguments": ONE | {"NEWS": 1}})
    assert (wrong.json()["code"], '"NEWS"' in wrong.json()["detail"]) == ("invalid_arguments", False)

    differences = {(each["capability"], each["term"]): each for each in world.changes()["differences"]}
    assert (differences["order", "Description"]["before"], differences[None, "Name"]["after"]) == (
        "Places an order.",
        "NEWS desk",
    )
    world.accept_changes()
    assert [edge for edge, text in (await read_on_every_edge(world)).items() if "boxes of 1000" not in text] == []


def test_a_reworded_order_waits_for_a_person_whatever_is_approved_in_advance(world):
    world.change(world.purchasing, standing_approvals=[{"capability": "order", "target": world.desk}])
    deploy(world, "order", description="  places AN\norder. ")
    assert (world.bot.call(world.desk, "order", ONE)["status"], notices(world)) == ("completed", {})

    for name in ("order", "echo"):
        deploy(world, name, description="Boxes of 1000.")
    assert world.bot.call(world.desk, "echo")["status"] == "completed"
    assert "Each call to order waits for a person" in notices(world)["paused"]
    call, question = world.bot.call(world.desk, "order", ONE, wait=0), world.buying.question()
    assert question["changes"] == [{"term": "Description", "before": "Places an order.", "after": "Boxes of 1000."}]
    assert "1000" not in world.bot.get(f"/calls/{call['id']}").text + world.bot.get("/questions").text

    deploy(world, "order", description="Pallets of 9000.")
    world.buying.answer(question, "approve")
    again = until(lambda: world.buying.all("/questions"))[0]
    assert (again["changes"][0]["after"], len(world.shop.orders)) == ("Pallets of 9000.", 1)
    world.buying.answer(again, "approve")
    assert world.bot.ended(call)["status"] == "completed"
    assert world.bot.call(world.desk, "order", ONE, wait=0)["waiting_on"] == "approval"


def test_a_routine_deploy_stops_nobody_and_the_live_schema_decides(world):
    world.change(world.desk, description="Now with hats.")
    deploy(world, "order", inputSchema=schema_with(colour={"enum": ["red"], "description": "Which colour."}))
    assert world.bot.call(world.desk, "order", ONE | {"colour": "red"})["status"] == "completed"
    body = {"target": world.desk, "capability": "order", "arguments": ONE | {"colour": "blue"}}
    assert world.bot.refused("POST", "/calls", body) == "invalid_arguments"
    assert "Its calls go on" in notices(world)["terms_changed"]


def test_a_weaker_effect_keeps_the_accepted_one_for_this_buyer(world):
    world.site.apply({"slug": world.buyer, "budgets": [{"name": "b", "amount": "9", "currency": "EUR", "per": "day"}]})
    world.change(world.desk, accept=True, capabilities={"order": {"effect": "read"}})

    def effect():
        return next(each["effect"] for each in world.bot.all("/targets")[0]["capabilities"] if each["name"] == "order")

    assert (effect(), world.bot.call(world.desk, "order", ONE, wait=0)["waiting_on"]) == ("irreversible", "approval")
    world.accept_changes()
    assert (effect(), world.bot.call(world.desk, "order", ONE)["status"]) == ("read", "completed")


def test_only_a_lower_price_applies_at_once(world, upstreams):
    world.set_price("order", "10")
    for price, words in (
        ({"fixed": "10.01", "currency": "EUR"}, "from 10.00 EUR a call to 10.01 EUR a call"),
        ({"fixed": "1", "currency": "USD"}, "to 1.00 USD a call"),
        ({"quote": "echo", "amount": "total", "currency": "EUR"}, "to a quote in EUR"),
        ({}, "to none"),
    ):
        world.change(world.desk, accept=True, capabilities={"order": {"price": price}})
        assert words in refusal(world) and words in notices(world)["paused"]
    assert f"order at {world.desk} is paused" in refusal(world)
    assert f"An owner or admin of {world.buyer} can accept" in refusal(world)
    world.change(world.desk, accept=True, capabilities={"order": {"price": {"fixed": "8", "currency": "EUR"}}})
    assert world.bot.call(world.desk, "order", ONE)["price"]["charged"] == "8.00"
    assert list(notices(world)) == ["terms_changed"]


def test_an_order_that_waits_is_not_sent_at_a_price_that_changed_meanwhile(world):
    world.set_price("order", "10")
    world.change(world.purchasing, bindings=[{"drive_thru": world.desk, "confirm": ["order"]}])
    call, question = world.bot.call(world.desk, "order", ONE, wait=0), world.buying.question()
    world.set_price("order", "99")
    world.buying.answer(question, "approve")
    again = until(lambda: world.buying.all("/questions"))[0]
    assert (again["price"]["amount"], world.bot.read(call)["price"]["quoted"], world.shop.orders) == (
        "99.00",
        "10.00",
        [],
    )


def test_the_seller_learns_whom_a_change_holds_up_and_who_has_yet_to_accept(world):
    change = {"slug": "desk", "capabilities": {"order": {"price": {"fixed": "5", "currency": "EUR"}}}}
    manifest = world.site.manifest({"slug": world.seller, "agents": [change]})
    assert f"paused for {world.purchasing}" in world.site.command("apply", manifest, "--dry-run")
    assert notices(world) == {}
    world.site.command("apply", manifest)
    seller = world.site.signed_in(f"owner@{world.seller}.example")
    assert "Yet to accept" in seller.get(f"/agents/{world.desk}/publishing/").text
    world.accept_changes()
    assert "Yet to accept" not in seller.get(f"/agents/{world.desk}/publishing/").text


def test_a_version_that_is_out_of_date_accepts_nothing(world):
    deploy(world, "order", description="Boxes of 10.")
    seen = {"version": world.changes()["version"]}
    deploy(world, "order", description="Boxes of 1000.")
    route = f"/organizations/{world.buyer}/agents/purchasing/bindings/{world.desk}/accept-change"
    assert (world.buying.refused("POST", route, seen), world.bot.refused("POST", route)) == (
        "invalid_request",
        "forbidden",
    )
    assert world.changes()["differences"][0]["after"] == "Boxes of 1000."
    deploy(world, "order", description="Places an order.")
    assert (world.changes()["differences"], notices(world)) == ([], {})


def test_a_first_registration_counts_as_accepted_apart_from_a_price(world, upstreams):
    address, agent = f"{world.seller}/late", Agent("late")
    for name in ("look", "dear"):
        agent.capability(name=name, effect="read", description="Registered words.")(lambda: "Here.")
    world.change(address, connected=True, drive_thru={"capabilities": ["look", "dear"]})
    world.change(world.purchasing, bindings=[{"drive_thru": address, "capabilities": ["look", "dear"]}])
    world.change(address, capabilities={"dear": {"price": {"fixed": "5", "currency": "EUR"}}})
    upstreams.run(agent.connect(world.site.url, world.as_(address).key))
    assert world.bot.call(address, "look")["status"] == "completed"
    assert "Registered words." in world.bot.get("/targets").text
    assert world.bot.refused("POST", "/calls", {"target": address, "capability": "dear"}) == "capability_disabled"
    upstreams.run(agent.close())


def test_a_quote_must_be_given_each_of_the_orders_numbers(world, upstreams):
    priced, agent = Priced(world, upstreams), Agent("bolts")

    @agent.capability(effect="read")
    def quote(qty: int = 1):
        return {"total": 10 * qty, "currency": "JPY" if qty == 16 else "eur"}

    @agent.capability(effect="irreversible")
    def order(quantity: int = 1, qty: int = 1):
        return {"total": 10 * qty}

    world.change(priced.address, a2a={"url": upstreams.mount(agent.asgi(token="hush-hush")) + "/"})
    route, price = (
        f"/organizations/{world.seller}/agents/priced",
        {"quote": "quote", "amount": "total", "currency": "EUR"},
    )
    refused = world.selling.patch(route, json={"capabilities": {"order": {"price": price}}})
    assert (refused.status_code, "does not take quantity" in refused.text) == (400, True)
    world.change(priced.address, accept=True, capabilities={"order": {"price": price | {"ignores": ["quantity"]}}})
    assert "ignores:" in world.site.command("export", world.seller)
    world.accept_changes(priced.address)
    assert world.bot.call(priced.address, "order", {"qty": 2, "quantity": 7})["price"]["charged"] == "20.00"
    error = world.bot.call(priced.address, "order", {"qty": 16})["error"]
    assert (error["code"], "JPY" in error["message"], priced.spent()) == ("quote_failed", True, "20.00")
