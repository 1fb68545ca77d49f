"""The record of approvals, and one customer's export and erasure."""

import base64
import csv
import io
import json
import re

import pytest
from starlette.responses import Response

from tests.support.models import ScriptedModel, use
from tests.support.services import ON_POSTGRES
from tests.support.upstreams import SHORTAGE


def test_each_side_has_its_own_decisions_and_a_rule_keeps_the_words_that_it_had(world):
    rule = {"capability": "order", "caller": world.buyer, "when": {"quantity": {"max": 5}}}
    world.change(world.desk, standing_approvals=[rule])
    world.change(world.purchasing, bindings=[{"drive_thru": world.desk, "confirm": ["order"]}])
    calls, path = [], f"/organizations/{world.seller}/approvals"
    for quantity in (1, 9):
        calls.append(world.bot.call(world.desk, "order", {"quantity": quantity}, wait=0))
        world.buying.answer(world.buying.question(), "approve", note="Ours")
    world.selling.answer(world.selling.question(), "reject", note="=Too many")
    rules = f"/organizations/{world.seller}/agents/desk/standing-approvals"
    world.selling.ok("DELETE", f"{rules}/{world.selling.all(rules)[0]['id']}")
    [ours], [theirs] = world.bot.ended(calls[1])["approvals"], world.selling.read(calls[1])["approvals"]
    assert (ours["side"], ours["outcome"], ours["note"]) == ("calling", "approved", "Ours")
    assert (theirs["outcome"], theirs["by"]["name"]) == ("rejected", f"{world.seller}/owner@{world.seller}.example")
    rejected, ruled = world.selling.all(f"{path}?customer={world.buyer.upper()}&until={theirs['at'][:10]}")
    assert [rejected[key] for key in ("call_id", "arguments", "caller")] == [
        calls[1]["id"],
        {"quantity": 9},
        world.purchasing,
    ]
    assert ruled["by"]["rule"] == f"When {world.buyer} calls order and quantity is at most 5, approve"
    assert world.selling.all(f"{path}?since={rejected['at']}") == [rejected]
    assert world.selling.all(f"{path}?customer=nobody") == []
    lines = list(csv.DictReader(io.StringIO(world.selling.get(f"{path}.csv").content.decode("utf-8-sig"))))
    assert [(each["outcome"], each["note"], each["rule"]) for each in lines] == [
        ("rejected", "'=Too many", ""),
        ("approved", "", ruled["by"]["rule"]),
    ]
    pages = world.site.signed_in(f"owner@{world.seller}.example")
    assert "=Too many" in pages.get("/settings/approvals/").text
    assert "No decision matches" in pages.get("/settings/approvals/?until=2020-01-01").text


def tables_with(site, word):
    listing = "SELECT name FROM sqlite_master WHERE type = 'table'"
    if site.env.get("DATABASE_URL"):
        listing = "SELECT tablename FROM pg_tables WHERE schemaname = 'public'"
    return [table for (table,) in site.execute(listing) if word in str(site.execute(f'SELECT * FROM "{table}"'))]


def trade(world, buyer, word):
    """Leaves the word in every place where a customer's words can be. Returns its calls."""
    agent, own = world.as_(buyer), f"/organizations/{world.seller}/agents/desk/customers/{buyer.partition('/')[0]}"
    world.selling.ok("PUT", own, {"reference": word})
    world.selling.ok("PUT", f"{own}/preferences/{word}", {"value": word})
    asked = SHORTAGE | {"facts": {"sku": word}, "items": [SHORTAGE["items"][0] | {"text": word, "allow_other": True}]}
    file = {"name": f"{word}.txt", "media_type": "text/plain", "base64": base64.b64encode(word.encode()).decode()}
    arguments = {"quantity": 2, "sku": word, "ask": asked}
    order = agent.call(world.desk, "order", arguments, reference=word, files=[file], wait=0)
    world.selling.answer(world.selling.question(), "approve", note=word)
    answer = {"answers": {"action": {"other": word}}, "note": word}
    agent.ok("POST", f"/questions/{agent.question()['id']}/answer", answer)
    assert agent.ended(order)["status"] == "completed"
    world.selling.ok("POST", f"/calls/{order['id']}/updates", {"text": word, "status": word, "data": {word: 1}})
    rule = {"capability": "order", "caller": buyer, "when": {"sku": {"equals": word}}}
    world.change(world.desk, standing_approvals=[rule | {"limit": {"per": "day", "calls": 9}}])
    ruled = agent.call(world.desk, "order", {"quantity": 1, "sku": word})
    chat = agent.call(f"{world.seller}/host", message=word)
    assert (ruled["status"], chat["result"]["text"]) == ("completed", f"Noted {word}")
    return [order, ruled, chat]


@pytest.fixture
def traded(world, upstreams):
    """Two customers have each left a word with the seller, whose webhook is down. It gives both, with their calls."""

    async def down(request):
        return Response(status_code=503)

    def script(seen):
        word = re.search(r"zq\w+", str(seen.messages[1:]))[0]
        return (
            f"Noted {word}"
            if seen.result
            else use("call_tool", target=world.desk, name="echo", arguments={"say": word})
        )

    world.site.apply({"slug": world.seller, "webhook": {"url": upstreams.handler(down)}})
    world.set_price("order", "7")
    host = {"connections": [{"agent": "desk"}], "drive_thru": {"capabilities": ["chat"]}}
    world.change(f"{world.seller}/host", model=ScriptedModel(upstreams, script).manifest(), **host)
    bindings = [
        {"drive_thru": world.desk, "capabilities": ["order", "echo"]},
        {"drive_thru": f"{world.seller}/host", "capabilities": ["chat"]},
    ]
    world.change(world.purchasing, bindings=bindings)
    words = {f"zq{world.tag}x": world.purchasing, f"zq{world.tag}k": world.stranger(bindings=bindings)}
    yield [(word, trade(world, buyer, word)) for word, buyer in words.items()]
    world.selling.ok("DELETE", f"/organizations/{world.seller}/webhook")


def record_of(reader, calls):
    paths = [f"/calls/{each['id']}{more}" for each in calls for more in ("", "/updates")]
    paths += [f"/conversations/{each['conversation_id']}/messages" for each in calls]
    return [reader.ok("GET", each) for each in paths]


def assert_nowhere(world, word, exported):
    own, calls = f"/organizations/{world.seller}", exported["calls"]
    routes = ["/calls", own, f"{own}/audit", f"{own}/approvals.csv", f"{own}/customers/{world.buyer}/export"]
    routes += [
        f"{own}/statements/{calls[0]['created_at'][:7]}.csv",
        *(f"/questions/{each['id']}" for each in exported["questions"]),
    ]
    assert word not in json.dumps(record_of(world.selling, calls))
    assert world.selling.all(f"/calls?reference={word}") == []
    shown = ["/calls/", "/spending/orders/", "/inbox/closed/", "/settings/approvals/", "/settings/audit/"]
    shown += [f"/calls/{each['id']}/{more}" for each in calls for more in ("", "update/")]
    shown += [f"/inbox/{each['id']}/" for each in exported["questions"]]
    shown += [f"/agents/{each['target']}/playground?conversation={each['conversation_id']}" for each in calls]
    pages = world.site.signed_in(f"owner@{world.seller}.example")
    for reply in (*map(world.selling.get, routes), *map(pages.get, shown)):
        assert reply.status_code == 200 and word not in reply.text, reply.url
    for search, found in ((word, 0), (world.buyer, 4)):
        text = pages.get("/calls/", params={"q": search}).text
        assert sum(each["id"] in text for each in calls) == found


@pytest.mark.parametrize("deletes_first", [False, True])
def test_an_erasure_leaves_none_of_that_customers_words_and_all_of_anothers(world, traded, deletes_first):
    (word, calls), (others, untouched) = traded
    own = f"/organizations/{world.seller}"
    erase, month = f"{own}/customers/{world.buyer}/erase", f"{own}/statements/{calls[0]['created_at'][:7]}"
    exported = world.selling.ok("GET", f"{own}/customers/{world.buyer}/export")
    sizes = {"terms": 1, "preferences": 1, "rules": 1, "calls": 4, "questions": 3, "approvals": 2}
    assert {key: len(exported[key]) for key in sizes} == sizes
    assert exported["calls"][0]["files"][0]["name"] == f"{word}.txt" and others not in json.dumps(exported)
    assert [len(world.selling.all(f"/calls?{key}={world.buyer}")) for key in ("caller", "outsider")] == [3, 4]
    waiting = world.bot.call(world.desk, "order", {"quantity": 3}, wait=0)
    assert world.selling.refused("POST", erase) == "calls_open"
    world.bot.ok("POST", f"/calls/{waiting['id']}/cancel")
    theirs, ours = record_of(world.bot, calls), (record_of(world.selling, untouched), world.selling.all(month))
    assert "delegation_delivery" in tables_with(world.site, word)
    if deletes_first:
        world.buying.ok("DELETE", f"/organizations/{world.buyer}")
        assert word in json.dumps(world.selling.read(calls[0]))

    assert [world.selling.ok("POST", erase) for _ in range(2)] == [{"calls": 5}] * 2
    assert_nowhere(world, word, exported)
    assert (record_of(world.selling, untouched), world.selling.all(month)) == ours
    assert world.selling.all(f"{own}/approvals?customer={world.buyer}")[-1]["by"]["kind"] == "person"
    if not deletes_first:
        assert record_of(world.bot, calls) == theirs
        pages = world.site.signed_in(f"owner@{world.buyer}.example")
        assert calls[2]["id"] in pages.get("/calls/", params={"q": f"noted {word}"}).text
        assert word in pages.get(f"/inbox/{exported['questions'][1]['id']}/").text
        world.buying.ok("DELETE", f"/organizations/{world.buyer}")
    assert tables_with(world.site, word) == [] and "delegation_tooluse" in tables_with(world.site, others)
    stored = b"".join(each.read_bytes() for each in world.site.folder.glob("data/db.sqlite3*"))
    assert ON_POSTGRES or (word.encode() in stored, others.encode() in stored) == (False, True)


def test_an_erasure_reaches_the_standing_answers_that_were_saved_from_the_customers_calls(world):
    word, own = f"zq{world.tag}s", f"/organizations/{world.buyer}"
    world.change(world.purchasing, hold_seconds=0, drive_thru={"capabilities": ["echo"]})
    customer = world.stranger(bindings=[{"drive_thru": world.purchasing, "capabilities": ["echo"]}])
    asked = {"items": [SHORTAGE["items"][0] | {"text": f"We lack {word}. What now?"}]}
    relay = {"target": world.desk, "capability": "echo", "arguments": {"ask": asked}}
    call = world.as_(customer).call(world.purchasing, "echo", {"relay": relay}, wait=0)
    world.buying.answer(world.buying.question(), "partial", remember={})
    assert world.as_(customer).ended(call)["status"] == "completed"

    about = f"{own}/customers/{customer.partition('/')[0]}"
    assert word in json.dumps(world.buying.ok("GET", f"{about}/export")["standing_answers"])
    assert [word in world.buying.get(each).text for each in (own, f"{own}/audit")] == [True, True]
    world.buying.ok("POST", f"{about}/erase")
    assert [word in world.buying.get(each).text for each in (own, f"{own}/audit", f"{about}/export")] == [False] * 3
