"""Only the buyer's side agrees to a higher price, and an order number is placed once, on a running site."""

from concurrent.futures import ThreadPoolExecutor
from uuid import uuid4

import httpx2
import pytest
from mcp import Client as MCPClient
from mcp.client.streamable_http import streamable_http_client

from drivethru.sdk import CallFailed, Price, RemoteAgent
from tests.support.priced import Priced
from tests.support.services import until
from tests.support.upstreams import SHORTAGE

FIFTY = {"amount": "50", "currency": "EUR"}


@pytest.fixture
def priced(world, upstreams):
    return Priced(world, upstreams)


def mcp_client(world, path):
    http = httpx2.AsyncClient(headers={"Authorization": f"Bearer {world.bot.key}"})
    return MCPClient(streamable_http_client(f"{world.site.url}{path}", http_client=http))


async def test_max_price_stops_a_dearer_order_unsent_on_every_edge(world, priced):
    dear, codes = {"total": "50.01"}, {}
    codes["REST"] = world.bot.call(priced.address, "order", dear, max_price=FIFTY)["error"]["code"]
    async with mcp_client(world, "/mcp") as client:
        given = {"target": priced.address, "name": "order", "arguments": dear, "max_price": FIFTY}
        codes["call_tool"] = (await client.call_tool("call_tool", given)).structured_content["error"]["code"]
    async with mcp_client(world, f"/agents/{priced.address}/mcp") as client:
        result = await client.call_tool("order", dear | {"max_price": FIFTY})
        codes["its own tool"] = result.structured_content["error"]["code"]
    async with await RemoteAgent.connect(f"{world.site.url}/agents/{priced.address}", token=world.bot.key) as remote:
        with pytest.raises(CallFailed) as failed:
            await remote.invoke_capability("order", dear, max_price=Price.of("50", "EUR"))
        codes["A2A"] = failed.value.code
    codes["dollars"] = priced.order("1", max_price=FIFTY | {"currency": "usd"})["error"]["code"]
    codes["no price"] = world.bot.call(priced.address, "look", max_price=FIFTY)["error"]["code"]
    assert (set(codes.values()), priced.orders, priced.spent()) == ({"price_too_high"}, [], "0.00"), codes

    # The limit is above 60, so that the seconds of a timestamp cannot look like it.
    call = priced.order("20", final="45", max_price={"amount": "77.11", "currency": "EUR"})
    assert (call["price"]["charged"], call["claim"]["charged"]) == ("20.00", "45.00")
    seen = [world.selling.get(f"/calls/{call['id']}{more}").text for more in ("", "/updates")]
    seen += [world.site.signed_in(f"owner@{world.seller}.example").get(f"/calls/{call['id']}/").text]
    assert "77.11" not in f"{seen} {vars(priced.orders[0][0])} {[vars(each[2]) for each in priced.quoted]}"
    for wrong in ({"amount": "50"}, FIFTY | {"amount": "1,250"}, FIFTY | {"amount": "-1"}, "50 EUR"):
        body = {"target": priced.address, "capability": "order", "max_price": wrong}
        assert world.bot.refused("POST", "/calls", body) == "invalid_request"


def test_max_price_opens_no_gate(world, priced):
    priced.order("600", wait=0, max_price={"amount": "9000", "currency": "EUR"})
    assert "over the limit" in priced.approval()["reason"]


def test_a_quote_that_was_shown_holds(world, priced):
    priced.offer_quote()
    priced.quotes[:] = ["56", "440"]
    world.bot.call(priced.address, "quote", {"total": 1})
    world.change(world.purchasing, standing_approvals=[{"capability": "order", "target": priced.address}])
    call = priced.order(1, wait=0)
    question = priced.approval()
    assert (question["price"]["amount"], "has risen from 56.00 EUR" in question["reason"]) == ("440.00", True)
    assert (world.bot.read(call)["price"]["quoted"], priced.spent(), priced.orders) == ("56.00", "0.00", [])
    world.buying.answer(question, "reject")
    assert world.bot.ended(call)["error"]["code"] == "approval_denied"

    assert priced.order(2)["price"]["charged"] == "440.00"
    assert priced.order(1, max_price={"amount": "440", "currency": "EUR"})["price"]["charged"] == "440.00"
    priced.budget(amount="9000")
    bounded = {"capability": "order", "target": priced.address, "when": {"$price": {"max": 450}}}
    world.change(world.purchasing, standing_approvals=[bounded])
    assert priced.order(1)["price"] == {"currency": "EUR", "quoted": "440.00", "charged": "440.00"}


def test_a_quote_that_is_shown_after_the_order_was_placed_agrees_to_nothing(world, priced):
    priced.offer_quote()
    priced.quotes[:] = ["56", "hold", "440"]
    world.bot.call(priced.address, "quote", {"total": 1})
    priced.order(1, wait=0)
    until(lambda: priced.quoted[1:])
    assert world.bot.call(priced.address, "quote", {"total": 1})["result"]["data"] == {"order": {"total": "440"}}
    priced.held_quote = "440"
    assert "risen from 56.00" in priced.approval()["reason"]


def test_with_no_budget_what_was_last_paid_holds(world, priced):
    priced.quotes[:] = ["56", "57"]
    assert [priced.order(1)["price"]["charged"] for _ in range(2)] == ["56.00", "57.00"]
    world.buying.ok("DELETE", f"/organizations/{world.buyer}/budgets/work")
    priced.quotes[:] = ["5600"]
    priced.order(1, wait=0, reference="PO-2")
    assert "risen from 57.00" in priced.approval()["reason"]
    assert priced.order(2)["status"] == "completed"


def test_no_rule_and_no_silence_chooses_a_dearer_option(world):
    world.set_price("echo", "100")
    prices = {"dearer": "150", "nothing": "0"}
    options = [{"id": name, "price": {"amount": amount, "currency": "EUR"}} for name, amount in prices.items()]

    def ask(**more):
        question = {"topic": "substitute", "items": [{"id": "pick", "text": "Which?", "options": options}], **more}
        return world.bot.call(world.desk, "echo", {"ask": question}, wait=0)

    def rule(choice, **more):
        answer = {"asked_by": world.seller, "topic": "substitute", "answers": {"pick": {"selected": [choice]}}, **more}
        agent = world.agent("front"), {"slug": "purchasing", "hold_seconds": 0, "standing_answers": [answer]}
        bound = {"bindings": [{"drive_thru": world.desk, "capabilities": ["echo"]}]}
        world.site.apply(world.organization(world.buyer, agent[0], agent[1] | bound), prune=True, accept=True)

    rule("dearer")
    expiring = world.bot.ended(ask(expires_in=0.5, default={"pick": {"selected": ["dearer"]}}))
    assert (expiring["status"], expiring["price"]["charged"]) == ("failed", None)
    rule("dearer", when={"$price": {"max": 149}})
    call = ask()
    world.buying.answer(world.buying.question(), "dearer")
    assert world.bot.ended(call)["price"] == {"currency": "EUR", "quoted": "150.00", "charged": "150.00"}
    rule("dearer", when={"$price": {"max": 150}})
    assert world.bot.ended(ask())["price"]["charged"] == "150.00"
    rule("nothing")
    assert world.bot.ended(ask())["price"]["charged"] == "0.00"


def test_a_saved_answer_holds_up_to_what_people_saw(world):
    world.change(world.purchasing, hold_seconds=0)

    def reaches_a_person(text, **facts):
        question = SHORTAGE | {"facts": facts, "items": [SHORTAGE["items"][0] | {"text": text}]}
        call = world.bot.call(world.desk, "echo", {"ask": question}, wait=0)

        def waiting():
            return [each for each in world.buying.all("/questions") if each["call_id"] == call["id"]]

        until(lambda: world.buying.read(call)["finished_at"] or waiting())
        return next(iter(waiting()), None)

    wording = "Order PO-{} ships on {} with a surcharge of EUR {}. Go on?"
    first = reaches_a_person(wording.format(1041, "2027-01-05", 20), order_id=1041, weight="5 kg")
    world.buying.answer(first, "backorder", remember=True)
    assert not reaches_a_person(wording.format(9977, "2027-11-30", "19.50"), order_id=9977, weight="5 kg")
    assert reaches_a_person(wording.format(1042, "2027-01-05", "20,000"), order_id=1042, weight="5 kg")
    assert reaches_a_person(wording.format(1043, "2027-01-05", 20), order_id=1043, weight="500 kg")


def test_a_tolerance_agrees_in_advance_to_small_rises_in_all(world, priced):
    world.change(world.purchasing, accept=True, bindings=[{"drive_thru": priced.address, "tolerance_percent": 10}])
    assert "tolerance_percent: 10" in world.site.command("export", world.buyer)
    call = priced.order("100", final="104")
    assert (call["price"], call["claim"]) == ({"currency": "EUR", "quoted": "104.00", "charged": "104.00"}, None)
    assert priced.amount_after(call, "110") == ("110.00", None)
    assert priced.amount_after(call, "110.01") == ("110.00", "110.01")
    assert priced.amount_after(call, "90") == ("90.00", None)
    assert priced.amount_after(call, "91") == ("90.00", "91.00")
    priced.budget(amount="192")
    assert priced.amount_after(priced.order("100"), "103") == ("100.00", "103.00")


def test_the_same_order_number_is_placed_once(world, priced):
    with ThreadPoolExecutor(6) as pool:
        calls = list(pool.map(lambda _: priced.order("10", reference="PO-1"), range(6)))
    assert (len({each["id"] for each in calls}), len(priced.orders), priced.spent()) == (1, 1, "10.00")
    body = {"target": priced.address, "capability": "order", "arguments": {"total": "10"}, "reference": "PO-1"}
    assert world.buying.post("/calls", json=body).json()["id"] == calls[0]["id"]
    world.change(world.front, bindings=[{"drive_thru": priced.address, "capabilities": ["order"]}])
    assert world.as_(world.front).refused("POST", "/calls", body) == "idempotency_conflict"
    message = {"messageId": str(uuid4()), "role": "ROLE_USER", "parts": [{"data": body["arguments"]}]}
    params = {"message": message | {"metadata": {"skillId": "order"}}, "metadata": {"drivethru/reference": "PO-1"}}
    rpc = {"jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": params}
    sent = world.bot.post(f"{world.site.url}/agents/{priced.address}/a2a", json=rpc, headers={"A2A-Version": "1.0"})
    assert sent.json()["result"]["task"]["id"] == calls[0]["id"]

    assert priced.order("11", reference="PO-1")["id"] != calls[0]["id"]
    assert world.bot.ok("POST", "/calls", body | {"idempotency_key": "second", "wait": 30})["id"] != calls[0]["id"]
    looks = [world.bot.call(priced.address, "look", reference="PO-1")["id"] for _ in range(2)]
    failed = [priced.order("5", then="fail", reference="PO-2")["id"] for _ in range(2)]
    unknown = [priced.order("5", then="lose", reference="PO-3")["id"] for _ in range(2)]
    assert [len(set(each)) for each in (looks, failed, unknown)] == [2, 2, 1]
    first = priced.order("7", reference="PO-4")
    priced.update(world.selling, first, cancel=True)
    assert priced.order("7", reference="PO-4")["id"] != first["id"]
