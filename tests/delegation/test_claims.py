"""After the call, a change that costs the other side something is a claim, on a running site."""

import csv
import json
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest
from mcp import Client as MCPClient
from mcp.client.streamable_http import streamable_http_client
from starlette.responses import Response

from drivethru.sdk import File, Orders
from tests.support.priced import Priced
from tests.support.services import until


@pytest.fixture
def priced(world, upstreams):
    return Priced(world, upstreams)


def books(priced):
    """What the buyer has spent, and the total and the claims of each side's statement."""
    world = priced.world
    [bought], [sold] = (priced.statement(each).json()["results"] for each in (world.buyer, world.seller))
    assert (bought["total"], bought["claims"]) == (sold["total"], sold["claims"])
    return priced.spent(), bought["total"], bought["claims"]


def the_claim(client):
    [question] = client.all("/questions")
    assert (question["kind"], [each["id"] for each in question["items"][0]["options"]]) == (
        "claim",
        ["approve", "reject"],
    )
    return question


def test_a_result_above_the_quote_is_charged_as_agreed_until_a_person_accepts_the_rest(world, priced):
    world.change(world.purchasing, standing_approvals=[{"capability": "order", "target": priced.address}])
    call = priced.order("56", final="440")
    assert (call["price"]["charged"], books(priced)) == ("56.00", ("56.00", "56.00", 1))
    assert call["claim"] == {"side": "serving", "charged": "440.00", "cancel": False, "status": "open"}
    question, approve = the_claim(world.buying), {"answers": {"decision": {"selected": ["approve"]}}}
    route = f"/questions/{question['id']}/answer"
    for client in (world.bot, world.selling, world.as_(priced.address)):
        assert client.refused("POST", route, approve) in ("forbidden", "not_found")
    assert world.bot.refused("POST", f"/calls/{call['id']}/updates", {"text": "Fine.", "charged": "440"})
    assert world.buying.refused("POST", route, approve | {"remember": True}) == "invalid_request"
    world.buying.answer(question, "approve")
    assert (world.bot.read(call)["claim"], books(priced)) == (None, ("440.00", "440.00", 0))
    [decision] = world.buying.all(f"/organizations/{world.buyer}/approvals")[:1]
    assert (decision["is_claim"], decision["price"]["amount"]) == (True, "440.00")


def test_a_rise_is_accepted_under_the_budget(world, priced):
    first = priced.order("400")
    priced.update(world.selling, first, charged="490")
    question = the_claim(world.buying)
    assert not question["reason"]
    priced.order("500"), priced.order("50")
    world.buying.answer(question, "approve")
    again = the_claim(world.buying)
    assert ("budget work had left" in again["reason"], priced.spent()) == (True, "950.00")
    world.buying.answer(again, "approve")
    assert priced.spent() == "1040.00"


async def test_a_buyers_claim_reaches_the_seller_and_is_met_disputed_or_withdrawn(world, upstreams, priced):
    posted = []

    async def receive(request):
        posted.append(await request.json())
        return Response()

    world.change(priced.address, webhook={"url": upstreams.handler(receive) + "/"})
    call, desk, buyer = priced.order("100"), world.as_(priced.address), Orders(world.site.url, world.bot.key)
    with desk.socket() as socket:
        socket.recv(30)
        update = await buyer.post_update(call["id"], "Ten are torn.", charged="80", files=[File("torn.jpg", b"\xff")])
        while (frame := json.loads(socket.recv(30)))["type"] != "order.updated":
            pass
    assert (frame["update"], update["side"], update["claimed"]) == (update, "calling", True)
    until(lambda: frame in posted)
    assert books(priced) == ("100.00", "100.00", 1)

    world.selling.answer(the_claim(world.selling), "reject", note="They left whole.")
    assert (world.bot.read(call)["claim"]["status"], books(priced)) == ("rejected", ("100.00", "100.00", 1))
    assert (await buyer.updates(call["id"]))[-1]["text"] == "The claim is rejected. They left whole."
    for side in (world.buyer, world.seller):
        assert "Disputed" in world.site.signed_in(f"owner@{side}.example").get(f"/calls/{call['id']}/").text
    assert priced.amount_after(call, "90") == ("90.00", "80.00")
    priced.update(world.bot, call, charged="90.00")
    assert books(priced) == ("90.00", "90.00", 0)

    priced.update(world.buying, call, cancel=True)
    priced.update(desk, call, cancel=True, invoice="=CN-7")
    now = world.bot.read(call)
    assert (now["order_canceled"], now["status"], now["claim"], now["invoice"]) == (True, "completed", None, "=CN-7")
    assert (books(priced), world.selling.all("/questions")) == (("0.00", "0.00", 0), [])
    [line] = csv.DictReader(priced.statement(world.buyer, ".csv").content.decode("utf-8-sig").splitlines())
    assert line["invoice"] == "'=CN-7"


def test_an_order_has_one_claim_and_a_buyers_replaces_a_sellers(world, priced):
    call, approve = priced.order("100"), {"answers": {"decision": {"selected": ["approve"]}}}
    priced.update(world.selling, call, charged="120")
    replaced = the_claim(world.buying)
    priced.update(world.selling, call, charged="900")
    reply = world.buying.post(f"/questions/{replaced['id']}/answer", json=approve)
    assert (reply.status_code, "replaced" in reply.json()["detail"], priced.spent()) == (409, True, "100.00")
    priced.update(world.bot, call, charged="70")
    assert (world.buying.all("/questions"), the_claim(world.selling)["price"]["amount"]) == ([], "70.00")
    route = f"/calls/{call['id']}/updates"
    assert world.selling.refused("POST", route, {"text": "More.", "charged": "101"}) == "claim_conflict"
    assert (len(world.bot.all(route)), world.bot.read(call)["claim"]["charged"]) == (3, "70.00")

    def claim(amount):
        return (world.selling if amount > 100 else world.buying).post(route, json={"text": "x", "charged": str(amount)})

    with ThreadPoolExecutor(6) as pool:
        assert {each.status_code for each in pool.map(claim, [60, 130, 61, 131, 62, 132])} == {201, 409}
    assert (the_claim(world.selling)["price"]["amount"], books(priced)) == (
        world.bot.read(call)["claim"]["charged"],
        ("100.00", "100.00", 1),
    )


def test_a_claim_that_nobody_answers_counts_as_rejected(world, priced):
    call = priced.order("56", final="440")
    question = the_claim(world.buying)["id"]
    for spelling in {question, question.replace("-", "")}:
        past = "expires_at = '2020-01-01 00:00:00', due_at = '2020-01-01 00:00:00'"
        world.site.execute(f"UPDATE delegation_question SET {past} WHERE id = '{spelling}'")
    until(lambda: world.bot.read(call)["claim"]["status"] == "rejected")
    assert books(priced) == ("56.00", "56.00", 1)
    assert priced.amount_after(call, "56") == ("56.00", None)


def test_a_claim_that_cannot_stand_is_refused_and_changes_nothing(world, priced):
    waiting, failed = priced.order("10", then="offer 20 EUR"), priced.order("1", then="fail")
    unknown, unpriced, charged = (
        priced.order("2", then="lose"),
        world.bot.call(priced.address, "look"),
        priced.order("9"),
    )
    for call, claim, words in (
        (waiting, {"charged": "1"}, "has not ended"),
        (failed, {"cancel": True}, "was not placed"),
        (unknown, {"charged": "1"}, "must settle it first"),
        (unpriced, {"charged": "1"}, "has no price"),
        (charged, {"charged": "9.01"}, "can only ask for less"),
        (charged, {"charged": "1,250"}, "Do you mean"),
        (charged, {"charged": "five"}, "Give a number"),
        (charged, {"charged": "-1"}, "negative"),
        (charged, {"charged": "1", "cancel": True}, "either cancel or charged"),
        (charged, {"invoice": "1"}, "Only the supplier"),
    ):
        reply = world.bot.post(f"/calls/{call['id']}/updates", json={"text": "Less, please.", **claim})
        assert (reply.json()["code"], words in reply.text) == ("invalid_request", True), reply.text
        assert (world.bot.read(call)["claim"], world.bot.all(f"/calls/{call['id']}/updates")) == (None, [])
    member = world.person(world.buyer, "member")
    assert member.refused("POST", f"/calls/{charged['id']}/updates", {"text": "x", "cancel": True}) != "invalid_request"


def test_after_a_question_with_no_price_the_seller_must_state_the_amount(world, priced):
    def order():
        call = priced.order("100", then="offer 500 EUR")
        world.bot.answer(call["questions"][0], "same")
        return world.bot.ended(call)

    stated, canceled, overdue = order(), order(), order()
    assert (stated["status"], stated["price"]["charged"], priced.spent()) == ("completed", None, "300.00")
    assert priced.statement(world.buyer).json()["results"] == []
    told = [each["kind"] for each in world.selling.all(f"/organizations/{world.seller}/notices")]
    assert told.count("amount_needed") == 3
    assert priced.amount_after(stated, "60") == ("60.00", None)
    priced.update(world.bot, canceled, cancel=True)
    world.selling.answer(the_claim(world.selling), "approve")
    assert priced.spent() == "160.00"
    assert priced.amount_after(overdue, "130") == ("100.00", "130.00")


async def test_a_cancel_that_comes_too_late_says_how_to_ask_the_supplier(world, priced):
    call, http = priced.order("9"), httpx2.AsyncClient(headers={"Authorization": f"Bearer {world.bot.key}"})
    async with MCPClient(streamable_http_client(f"{world.site.url}/mcp", http_client=http)) as client:
        notice = (await client.call_tool("cancel", {"call_id": call["id"]})).structured_content["notice"]
    assert "too late" in notice and "update_order with cancel: true" in notice
    assert world.bot.read(call)["price"]["charged"] == "9.00"
