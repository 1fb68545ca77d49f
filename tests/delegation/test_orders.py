"""Prices, budgets, quotas, updates, settling and statements, on a running site."""

import csv
import json
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import httpx2
import pytest
from mcp import Client as MCPClient
from mcp.client.streamable_http import streamable_http_client
from starlette.responses import Response

from drivethru.sdk import Orders, Refused
from tests.support.models import ScriptedModel
from tests.support.priced import Priced
from tests.support.services import until
from tests.support.site import Client
from tests.support.world import World


@pytest.fixture
def priced(world, upstreams):
    return Priced(world, upstreams)


@pytest.mark.parametrize("connected", [False, True])
def test_an_order_within_the_budget_is_quoted_and_goes_unasked(world, upstreams, connected):
    priced = Priced(world, upstreams, connected=connected)
    world.change(
        priced.address, drive_thru={"customers": [{"organization": world.buyer, "arguments": {"account": "C-7"}}]}
    )
    world.accept_changes(priced.address)
    call = priced.order(390.1, then="nothing", reference=" PO-1 ")
    assert (call["price"], call["reference"]) == ({"currency": "EUR", "quoted": "390.10", "charged": "390.10"}, "PO-1")
    [(total, account, quoting)], [(ordering, _)] = priced.quoted, priced.orders
    assert (total, account, quoting.outsider, quoting.reference) == (390.1, "C-7", world.purchasing, None)
    assert (ordering.call_id, ordering.reference, quoting.call_id == call["id"]) == (call["id"], "PO-1", False)
    assert [each["id"] for each in world.bot.all("/calls")] == [call["id"]]
    assert (priced.spent(), priced.notices()) == ("390.10", {})
    [target] = [each for each in world.bot.all("/targets") if each["target"] == priced.address]
    assert target["capabilities"][0]["price"] == {"currency": "EUR", "quote": True}
    upstreams.run(priced.agent.close())


def test_past_the_budget_only_a_person_decides_and_the_seller_sees_only_the_quote(world, priced):
    world.change(world.purchasing, standing_approvals=[{"capability": "order", "target": priced.address}])
    call = priced.order("1250", wait=0)
    question = priced.approval()
    assert (question["price"], priced.spent()) == ({"amount": "1250.00", "currency": "EUR"}, "0.00")
    assert "over the limit of 500.00 EUR a call" in question["reason"]
    assert (world.selling.all("/calls"), len(priced.quoted)) == ([], 1)
    remember = {"answers": {"decision": {"selected": ["approve"]}}, "remember": {"when": {}}}
    assert world.buying.refused("POST", f"/questions/{question['id']}/answer", remember) == "invalid_request"
    world.buying.answer(question, "approve")
    assert (world.bot.ended(call)["price"]["charged"], priced.spent(), len(priced.quoted)) == ("1250.00", "1250.00", 2)
    priced.budget(amount="1300")
    call = priced.order("50.01", wait=0)
    assert "more than the 50.00 EUR" in priced.approval()["reason"]
    world.bot.ok("POST", f"/calls/{call['id']}/cancel")
    assert (priced.order("50")["status"], priced.spent()) == ("completed", "1300.00")


def test_a_price_that_rose_while_it_waited_passes_the_gate_again(world, priced):
    priced.quotes[:] = ["600", "700", "650"]
    call = priced.order(None, wait=0)
    world.buying.answer(priced.approval(), "approve")
    again = priced.approval()
    assert (again["price"]["amount"], "risen from 600.00" in again["reason"], priced.spent()) == (
        "700.00",
        True,
        "0.00",
    )
    world.buying.answer(again, "approve")
    assert (world.bot.ended(call)["price"]["charged"], len(priced.orders)) == ("650.00", 1)


def test_an_approval_that_was_given_while_there_was_room_does_not_pass_a_budget(world, priced):
    world.change(world.purchasing, bindings=[{"drive_thru": priced.address, "confirm": ["order"]}])
    priced.budget(amount="600")
    calls = [priced.order(total, wait=0) for total in ("400", "300")]
    world.buying.question(2)
    for question in world.buying.all("/questions"):
        world.buying.answer(question, "approve")
    assert "that the budget work had left" in priced.approval()["reason"]
    until(lambda: priced.orders)
    assert (len(priced.orders), sorted(world.bot.read(each)["waiting_on"] or "" for each in calls)) == (
        1,
        ["", "approval"],
    )


def test_an_approval_past_the_limit_for_a_call_does_not_pass_the_months_budget(world, priced):
    large = priced.order("700", wait=0)
    first = priced.approval()
    assert "had left" not in first["reason"]
    assert priced.order("400")["status"] == "completed"
    world.buying.answer(first, "approve")
    second = priced.approval()
    assert "600.00 EUR that the budget work had left" in second["reason"]
    assert len(priced.orders) == 1
    world.buying.answer(second, "approve")
    assert (world.bot.ended(large)["status"], len(priced.orders)) == ("completed", 2)


def test_a_standing_approval_bounds_the_quote_and_never_an_argument(world, priced):
    rule = {
        "capability": "order",
        "target": priced.address,
        "when": {"$price": {"max": "0.3"}},
        "limit": {"per": "day", "sum": {"$price": 0.5}},
    }
    world.change(world.purchasing, standing_approvals=[rule])
    assert priced.order("0.30")["status"] == "completed"
    for total, words in (("0.31", ""), ("0.21", "0.30 is spent")):
        call = priced.order(total, wait=0)
        assert words in (priced.approval()["reason"] or "")
        world.bot.ok("POST", f"/calls/{call['id']}/cancel")
    loose = {
        "capability": "echo",
        "target": world.desk,
        "when": {"$price": {"max": 5}},
        "limit": {"per": "day", "calls": 9},
    }
    world.change(world.purchasing, standing_approvals=[loose])
    assert world.bot.call(world.desk, "echo", {"$price": 1}, wait=0)["waiting_on"] == "approval"


def test_a_bad_quote_stops_the_order_unsent(priced):
    unreadable = [(each, "not an amount") for each in ("NaN", "1,250", True)]
    others = [
        ("-1", "negative"),
        ("1e13", "at most"),
        (None, "no amount at"),
        ("fail", "cannot price"),
        ("ask", "asked a"),
    ]
    for total, words in (*unreadable, *others):
        call = priced.order(total)
        assert (call["error"]["code"], call["price"], words in call["error"]["message"]) == ("quote_failed", None, True)
    assert (priced.orders, priced.spent()) == ([], "0.00")
    seller = priced.world.seller
    told = [each["text"] for each in priced.world.person(seller).all(f"/organizations/{seller}/notices")]
    assert sum("no amount at 'order.total'" in each for each in told) == 1


def test_a_cancel_during_the_quote_sends_nothing(world, priced):
    call = priced.order("hold", wait=0)
    until(lambda: priced.quoted)
    assert world.bot.ok("POST", f"/calls/{call['id']}/cancel")["status"] == "canceled"
    priced.held_quote = "1"
    assert (priced.order("1")["status"], len(priced.orders), priced.spent()) == ("completed", 1, "1.00")


def test_what_no_budget_can_count_needs_the_gate(world, priced):
    assert world.bot.call(priced.address, "look")["status"] == "completed"
    call = world.bot.call(priced.address, "free", wait=0)
    assert "has no price" in priced.approval()["reason"]
    world.buying.answer(priced.approval(), "approve", remember={"when": {}})
    assert world.bot.ended(call)["status"] == world.bot.call(priced.address, "free")["status"] == "completed"
    world.change(priced.address, capabilities={"look": {"price": {"fixed": 120, "currency": "jpy"}}})
    assert "from none to 120 JPY a call" in priced.notices()["paused"]
    world.accept_changes(priced.address)
    call = world.bot.call(priced.address, "look", wait=0)
    assert "was in JPY" in priced.approval()["reason"]
    priced.budget("yen", amount="1000", currency="JPY", per="day", agents=["purchasing"])
    assert world.bot.call(priced.address, "look")["price"] == {"currency": "JPY", "quoted": "120", "charged": "120"}
    world.change(priced.address, capabilities={"look": {"price": {"fixed": "1.25", "currency": "KWD"}}})
    own = world.buying.call(priced.address, "look", wait=0)
    world.buying.answer(world.buying.question(2), "approve")
    assert world.buying.ended(own)["price"]["charged"] == "1.250"
    totals = [(each["currency"], each["total"]) for each in priced.statement(world.seller).json()["results"]]
    assert totals == [("JPY", "120"), ("KWD", "1.250")]


def test_a_dearer_option_passes_the_budget_before_its_answer_goes_down(world, priced):
    def choose(offered):
        call = priced.order("400", then=f"offer {offered}")
        assert call["questions"][0]["items"][0]["options"][1]["price"]["currency"] == offered[-3:]
        world.bot.answer(call["questions"][0], "dearer")
        return call

    call = choose("450 EUR")
    world.buying.answer(priced.approval(), "approve")
    assert world.bot.ended(call)["price"] == {"currency": "EUR", "quoted": "450.00", "charged": "450.00"}
    for offered in ("540 EUR", "1 USD"):
        call = choose(offered)
        question = priced.approval()
        assert ("changes the price from 400.00 EUR" in question["reason"], priced.spent()) == (True, "850.00")
        world.buying.answer(question, "reject")
        assert (world.bot.ended(call)["error"]["message"], len(priced.orders), priced.spent()) == (
            "Declined.",
            1,
            "450.00",
        )
    call = choose("540 EUR")
    world.buying.answer(priced.approval(), "approve")
    assert (world.bot.ended(call)["price"]["charged"], priced.orders[-1][1], priced.spent()) == (
        "540.00",
        "dearer",
        "990.00",
    )


async def test_updates_reach_the_socket_the_webhook_and_check(world, upstreams, priced):
    posted = []

    async def receive(request):
        posted.append(await request.json())
        return Response()

    tolerant = [{"drive_thru": priced.address, "tolerance_percent": 25}]
    world.change(world.purchasing, accept=True, webhook={"url": upstreams.handler(receive) + "/"}, bindings=tolerant)
    call, desk = priced.order("100", final="110"), world.as_(priced.address)
    assert (priced.spent(), "to 110.00 EUR" in priced.notices()["price_rose"]) == ("110.00", True)
    route, body = (
        f"/calls/{call['id']}/updates",
        {"text": "On its way.", "status": "shipped", "data": {"box": 1}, "charged": "120.5"},
    )
    with world.bot.socket() as socket:
        socket.recv(30)
        replies = [desk.post(route, json=body, headers={"Idempotency-Key": "k"}) for _ in range(2)]
        update = replies[0].json()
        assert ([each.status_code for each in replies], replies[1].json(), update["charged"]) == (
            [201, 200],
            update,
            "120.50",
        )
        while (frame := json.loads(socket.recv(30)))["type"] != "order.updated":
            pass
    assert frame == {"type": "order.updated", "call_id": call["id"], "test": False, "update": update}
    until(lambda: frame in posted)
    assert desk.refused("POST", route, {"text": "Other."}, headers={"Idempotency-Key": "k"}) == "idempotency_conflict"
    for wrong in ("-1", "NaN", "1e99", "much"):
        assert desk.refused("POST", route, {"text": "x", "charged": wrong}) == "invalid_request"
    assert (priced.spent(), "120.50 EUR" in priced.notices()["price_rose"]) == ("120.50", True)
    await Orders(world.site.url, desk.key).post_update(call["id"], "One was broken.", charged=Decimal("90"))
    assert (world.bot.read(call)["status"], priced.spent()) == ("completed", "90.00")
    assert [each["text"] for each in world.bot.all(route)] == ["On its way.", "One was broken."]

    http = httpx2.AsyncClient(headers={"Authorization": f"Bearer {world.bot.key}"})
    async with MCPClient(
        streamable_http_client(f"{world.site.url}/agents/{priced.address}/mcp", http_client=http)
    ) as mcp:
        checked = await mcp.call_tool("check", {"sessionId": call["conversation_id"]})
        first = checked.structured_content["updates"][0]
        assert (first["text"], first["status"], first["at"][:16]) == (update["text"], "shipped", update["at"][:16])
        assert any("Price: Quoted in EUR" in each.description for each in (await mcp.list_tools()).tools)
        made = await mcp.call_tool("call_tool", {"name": "look", "reference": "PO-9"})
    assert [each["id"] for each in world.selling.all("/calls?reference=PO-9")] == [made.structured_content["id"]]
    assert len(world.bot.all(f"/calls?target={priced.address.upper()}&capability=order")) == 1


def test_a_call_token_posts_only_within_its_own_conversation(world):
    other, call = world.bot.call(world.desk, "echo"), world.bot.call(world.desk, "echo", {"hold": True}, wait=0)
    token = Client(world.site, until(lambda: world.shop.received[1:])[0].context["token"])
    assert token.refused("POST", f"/calls/{other['id']}/updates", {"text": "x"}) == "not_found"
    assert (
        token.ok("POST", f"/calls/{call['id']}/updates", {"text": "Picking."})
        .keys()
        .isdisjoint({"arguments", "caller"})
    )
    assert token.refused("POST", f"/calls/{call['id']}/updates", {"text": "x", "charged": "1"}) == "invalid_request"


async def test_an_unknown_outcome_stays_reserved_until_it_is_settled(world, priced):
    assert (priced.order("5", then="fail")["price"]["charged"], priced.spent()) == (None, "0.00")
    placed, lost = (priced.order(total, then="lose") for total in ("100", "200"))
    assert (placed["error"]["code"], priced.spent(), priced.statement(world.buyer).json()["results"]) == (
        "outcome_unknown",
        "300.00",
        [],
    )
    assert world.buying.refused("POST", f"/calls/{lost['id']}/settle", {"placed": False}) == "forbidden"
    orders = Orders(world.site.url, world.as_(priced.address).key)
    assert (await orders.settle(lost["id"], placed=False, note="Never came."))["note"] == "Never came."
    assert (priced.spent(), "was not placed" in priced.notices()["settled"]) == ("100.00", True)
    with pytest.raises(Refused, match="already settled as not placed"):
        await orders.settle(lost["id"], placed=True)
    world.selling.ok("POST", f"/calls/{placed['id']}/settle", {"placed": True})
    now = world.bot.read(placed)
    assert (now["status"], now["settlement"]["placed"], now["price"]["charged"]) == ("failed", True, "100.00")
    assert "outcome_unknown" not in priced.notices()


def test_both_sides_get_the_same_statement_and_a_reference_stays_text(world, priced):
    references = ["=1+1", "00123", 'PO "7", é\nx', "4711", None]
    for reference in references:
        priced.order("0.10", reference=reference)
    row = {"currency": "EUR", "calls": 5, "total": "0.50", "claims": 0}
    assert priced.statement(world.buyer).json()["results"] == [
        {"direction": "bought", "counterparty": world.seller, **row}
    ]
    assert priced.statement(world.seller).json()["results"] == [
        {"direction": "sold", "counterparty": world.buyer, **row}
    ]
    for side in (world.buyer, world.seller):
        lines = list(
            csv.DictReader(priced.statement(side, ".csv").content.decode("utf-8-sig").splitlines(keepends=True))
        )
        assert [(each["reference"], each["amount"]) for each in lines] == [
            (each, "0.10") for each in ("'=1+1", "'00123", references[2], "4711", "")
        ]
    body = {"target": priced.address, "capability": "look", "reference": "A", "idempotency_key": "k"}
    world.bot.ok("POST", "/calls", body)
    assert world.bot.refused("POST", "/calls", body | {"reference": "B"}) == "idempotency_conflict"
    assert world.buying.refused("GET", f"/organizations/{world.buyer}/statements/2027-13") == "invalid_request"


def test_a_quota_counts_each_organizations_calls_and_no_quote(world, priced):
    world.change(priced.address, drive_thru={"quota": {"calls": 2, "per": "day"}})
    priced.order("1")
    world.buying.call(priced.address, "look")
    refused = world.bot.post("/calls", json={"target": priced.address, "capability": "look"})
    assert (refused.json()["code"], 0 < int(refused.headers["retry-after"]) <= 86_400) == ("rate_limited", True)
    assert world.as_(world.stranger(open_discovery=True)).call(priced.address, "look")["status"] == "completed"
    customer = f"/organizations/{world.seller}/agents/priced/customers/{world.buyer}"
    world.selling.ok("PUT", customer, {"quota": {"calls": 3, "per": "month"}})
    assert [
        world.bot.post("/calls", json={"target": priced.address, "capability": "look"}).status_code for _ in range(2)
    ] == [201, 429]
    world.selling.ok("PUT", customer, {"quota": {}})
    world.change(priced.address, accept=True, drive_thru={"quota": {}})
    assert world.bot.call(priced.address, "look")["status"] == "completed"


def test_a_hosted_model_has_no_priced_tool_for_an_outsider(world, upstreams, priced):
    model, clerk = ScriptedModel(upstreams, lambda seen: seen.system), f"{world.seller}/clerk"
    connection = {"agent": "priced", "chat_tools": ["order", "look"]}
    world.change(clerk, model=model.manifest(), connections=[connection], drive_thru={"capabilities": ["chat"]})
    told = [each.call(clerk, message="Hi")["result"]["text"] for each in (world.selling, world.buying)]
    assert [('"order"' in each, '"look"' in each) for each in told] == [(True, True), (False, True)]


def test_set_up_survives_an_export_and_a_budget_is_not_dropped_unasked(world, priced):
    narrowed = {"name": "work", "agents": ["front", "purchasing"], "suppliers": [world.seller]}
    world.site.apply({"slug": world.buyer, "budgets": [narrowed]}, accept=True)
    for organization in (world.buyer, world.seller):
        owner, route = world.person(organization), f"/organizations/{organization}"
        assert owner.ok("POST", f"{route}/preview?prune=true", owner.ok("GET", route))["results"] == []
    route = f"/organizations/{world.buyer}"
    without = {key: value for key, value in world.buying.ok("GET", route).items() if key != "budgets"}
    assert "The budget work is gone" in world.buying.patch(f"{route}?prune=true", json=without).text
    assert (
        "no longer covers" in world.buying.patch(route, json={"budgets": [{"name": "work", "agents": ["front"]}]}).text
    )
    for wrong, words in (
        ({"currency": "EURO"}, "ISO 4217"),
        ({"amount": "1,250"}, "Do you mean"),
        ({"amount": -1}, "negative"),
        ({"agents": ["purchasin"]}, "Did you mean"),
    ):
        assert words in world.buying.patch(route, json={"budgets": [{"name": "work", **wrong}]}).text
    agent = f"/organizations/{world.seller}/agents/priced"
    for price, words in (
        ({"quote": "free", "amount": "t", "currency": "EUR"}, "must only read"),
        ({"quote": "quote", "currency": "EUR"}, "dotted path"),
        ({"fixed": "1"}, "its currency"),
    ):
        assert words in world.selling.patch(agent, json={"capabilities": {"order": {"price": price}}}).text
    world.change(priced.address, capabilities={"quote": {"effect": "write"}})
    assert (priced.order("1")["error"]["code"], priced.quoted) == ("quote_failed", [])
    assert "unquoted" in [each["kind"] for each in world.selling.all(f"/organizations/{world.seller}/notices")]


def race(world, upstreams, urls):
    priced = Priced(world, upstreams, amount="200.20")
    world.change(world.front, bindings=[{"drive_thru": priced.address, "capabilities": ["order"]}])
    keys = [world.bot.key, world.as_(world.front).key]

    def order(number):
        client = Client(type("Process", (), {"url": urls[number // 2 % len(urls)]}), keys[number % 2])
        return client.call(priced.address, "order", {"total": "10.01"}, wait=0.01)

    with ThreadPoolExecutor(25) as pool:
        list(pool.map(order, range(50)))
    until(lambda: len(world.buying.all("/questions")) + len(world.buying.all("/calls?status=completed")) == 50, 90)
    assert (len(priced.orders), priced.spent()) == (20, "200.20")


def test_fifty_racing_orders_stop_exactly_at_the_budget(world, upstreams):
    race(world, upstreams, [world.site.url])


@pytest.mark.once
def test_and_also_across_processes(cluster, shop, upstreams):
    scaled = cluster()
    race(World(scaled.site, shop), upstreams, [scaled.site.url, scaled.second_url])
