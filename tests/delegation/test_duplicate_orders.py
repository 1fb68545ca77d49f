"""No retry, expiry, cancel, restore or second site places an order twice, or gives it a false status."""

import asyncio
import json
import shutil
import threading
from datetime import UTC, datetime, timedelta

import pytest

from drivethru.sdk import Agent
from tests.delegation.test_automation import YEARLY, make_due
from tests.marketplace.test_mcp_edge import connected, use
from tests.support.models import ScriptedModel, obedient, plan
from tests.support.priced import Priced
from tests.support.services import ON_POSTGRES, until
from tests.support.site import Client
from tests.support.upstreams import SHORTAGE
from tests.support.world import World

ONE = {"quantity": 1}


def notices(world, organization, kind):
    found = world.person(organization).all(f"/organizations/{organization}/notices")
    return [each["text"] for each in found if each["kind"] == kind]


def hosted_buyer(world, upstreams, target, *capabilities):
    address, bindings = f"{world.buyer}/clerk", [{"drive_thru": target, "capabilities": list(capabilities)}]
    world.change(address, model=ScriptedModel(upstreams, obedient).manifest(), bindings=bindings)
    return address


def ordering(target, **arguments):
    return "call_tool", {"target": target, "name": "order", "arguments": arguments}


async def test_a_write_and_a_chat_are_repeats_too_but_a_second_yes_is_none(world):
    world.change(world.desk, capabilities={"order": {"effect": "write"}})
    world.accept_changes()
    async with connected(world.bot, f"/agents/{world.desk}/mcp") as mcp:
        for tool, request in (("call_tool", {"name": "order", "arguments": ONE}), ("ask", {"message": "yes"})):
            unheard = await use(mcp, tool, **request, wait=0)
            await asyncio.to_thread(world.bot.ended, unheard)
            assert (await use(mcp, tool, **request))["id"] == unheard["id"]
        session = {"sessionId": unheard["sessionId"]}
        turns = [await use(mcp, "ask", message="yes", **session) for _ in range(2)]
        assert len({each["id"] for each in (unheard, *turns)}) == 3

        unheard = await use(mcp, "ask", message="go", wait=0, **session)
        await asyncio.to_thread(world.bot.ended, unheard)
        other = (await use(mcp, "ask", message="Hello"))["sessionId"]
        assert (await use(mcp, "ask", message="go", sessionId=other))["id"] != unheard["id"]
        assert (await use(mcp, "ask", message="go", **session))["id"] == unheard["id"]

        asked = await use(mcp, "ask", message="ask, then hold")
        answer = {"message": "partial", "sessionId": asked["sessionId"]}
        assert (await use(mcp, "ask", **answer, wait=0))["status"] == "running"
        world.shop.release()
        await asyncio.to_thread(world.bot.ended, asked)
        assert (await use(mcp, "ask", **answer))["id"] == asked["id"]
    assert len(world.shop.orders) == 1


async def test_a_slow_reply_about_an_irreversible_call_counts_as_unheard_once(world, upstreams):
    world.change(world.desk, standing_approvals=[{"capability": "order", "caller": world.buyer}])
    clerk = hosted_buyer(world, upstreams, world.desk, "order", "echo")
    slow = {"sleep": 5.2}
    requests = [
        {"target": world.desk, "name": "order", "arguments": ONE | slow},
        {"target": clerk, "name": "chat", "message": plan(ordering(world.desk, quantity=2, **slow))},
        {
            "target": clerk,
            "name": "chat",
            "message": plan(("call_tool", {**ordering(world.desk, **slow)[1], "name": "echo"})),
        },
    ]

    async def repeats(request):
        async with connected(world.buying, "/mcp") as mcp:
            first = await use(mcp, "call_tool", **request)
            later = [await use(mcp, "call_tool", **request, wait=0) for _ in range(2)]
        return [each["id"] == first["id"] for each in later]

    assert await asyncio.gather(*map(repeats, requests)) == [[True, False], [True, False], [False, False]]


def test_a_model_does_not_order_again_while_the_first_outcome_is_unknown(world, upstreams):
    priced = Priced(world, upstreams)
    clerk, order = (
        hosted_buyer(world, upstreams, priced.address, "order"),
        ordering(priced.address, total=9, then="lose"),
    )
    world.change(clerk, standing_approvals=[{"capability": "order", "target": priced.address}])
    with_new_key = (order[0], order[1] | {"idempotency_key": "again"})
    chat = world.buying.call(clerk, message=plan(order, order, with_new_key))
    lost, *refused = json.loads(chat["result"]["text"])
    assert (lost["error"]["code"], [each["code"] for each in refused]) == (
        "outcome_unknown",
        ["idempotency_conflict"] * 2,
    )

    other = world.buying.call(clerk, message=plan(order), wait=0)
    question = priced.approval()
    assert "could be a second" in question["reason"]
    remembered = {"answers": {"decision": {"selected": ["approve"]}}, "remember": {"when": {}}}
    assert world.buying.refused("POST", f"/questions/{question['id']}/answer", remembered) == "invalid_request"
    world.buying.answer(question, "reject")
    world.buying.ended(other)
    world.selling.ok("POST", f"/calls/{lost['id']}/settle", {"placed": False})
    again = world.buying.call(clerk, message=plan(order), conversation_id=chat["conversation_id"])
    assert json.loads(again["result"]["text"])[0]["id"] != lost["id"]


def test_an_order_under_a_run_expires_with_that_run(world, upstreams):
    clerk = hosted_buyer(world, upstreams, world.desk, "order")
    world.change(clerk, schedules=[{"name": "restock", "cron": YEARLY, "message": plan(ordering(world.desk, **ONE))}])
    make_due(world.site, clerk)
    waiting = world.selling.question()["call_id"].replace("-", "")
    [(run, order)] = world.site.execute(
        "SELECT above.expires_at, below.send_by FROM delegation_call below JOIN delegation_call above "
        f"ON above.id = below.parent_id WHERE below.id = '{waiting}'"
    )
    assert run == order is not None

    late = world.buying.call(clerk, message=plan(ordering(world.desk, quantity=2)), expires_in=1.5)
    [result] = json.loads(world.buying.ended(late)["result"]["text"])
    assert (result["error"]["code"], len(world.selling.all("/questions")), world.shop.orders) == ("timeout", 1, [])


def test_a_canceled_chain_says_what_had_already_gone_through(world, upstreams):
    priced = Priced(world, upstreams)
    clerk = hosted_buyer(world, upstreams, priced.address, "order")
    order = ("call_tool", ordering(priced.address, total=80)[1] | {"reference": "PO-1"})
    chat = world.buying.call(clerk, message=plan(order, ("ask_question", SHORTAGE)))
    ended = world.buying.ok("POST", f"/calls/{chat['id']}/cancel")
    words = f"already gone through: order at {priced.address} (order PO-1)"
    assert (ended["status"], words in ended["gone_through"], priced.spent()) == ("canceled", True, "80.00")
    assert words in world.site.signed_in(f"owner@{world.buyer}.example").get(f"/calls/{chat['id']}/").text
    assert [words in each for each in notices(world, world.buyer, "gone_through")] == [True]

    plain = world.buying.call(clerk, message=plan(("ask_question", SHORTAGE)))
    assert "gone_through" not in world.buying.ok("POST", f"/calls/{plain['id']}/cancel")


def test_so_does_a_cancel_that_came_too_late(world, upstreams):
    agent, started, may_end = Agent("desk"), threading.Event(), threading.Event()
    agent.capability(name="order", effect="irreversible")(lambda: started.set() or may_end.wait(30))
    rules = [{"capability": "order", "caller": world.buyer}]
    runtime = {"url": upstreams.mount(agent.asgi(token="hush-hush")) + "/", "token": "hush-hush"}
    world.change(world.desk, a2a=runtime, standing_approvals=rules)
    world.accept_changes()
    relay = {"target": world.desk, "capability": "order"}
    chain = world.buying.call(world.purchasing, "echo", {"relay": relay}, wait=0)
    assert started.wait(30)
    world.buying.ok("POST", f"/calls/{chain['id']}/cancel")
    assert world.buying.ended(chain)["status"] == "canceled"
    may_end.set()
    assert f"order at {world.desk}" in until(lambda: world.buying.read(chain).get("gone_through"))
    [order] = world.selling.all("/calls")
    assert (order["status"], "too late" in order["gone_through"]) == ("completed", True)
    assert len(notices(world, world.buyer, "gone_through")) == 1


def test_what_was_open_in_a_restored_backup_is_never_sent_again(new_site, shop, upstreams, tmp_path):
    world = World(new_site().start(), shop)
    world.set_price("order", "25")
    world.change(world.front, bindings=[{"drive_thru": world.desk, "capabilities": ["order"], "confirm": ["order"]}])
    schedule = {"name": "restock", "cron": YEARLY, "target": world.desk, "capability": "echo"}
    world.change(world.purchasing, schedules=[schedule])
    at_seller, at_buyer = (each.call(world.desk, "order", ONE, wait=0) for each in (world.bot, world.as_(world.front)))
    asking = world.bot.call(world.desk, "echo", {"ask": SHORTAGE})
    selling, buying, site = world.selling, world.buying, world.site
    if not ON_POSTGRES:
        site.command("backup", tmp_path / "copy")
    site.kill()
    if not ON_POSTGRES:
        for each in (site.folder / "data").glob("db.sqlite3*"):
            each.unlink()
        shutil.copy(tmp_path / "copy", site.folder / "data/db.sqlite3")
    make_due(site, world.purchasing)
    if ON_POSTGRES:
        assert "2 call(s)" in site.run("after-restore").err
    site.start()

    assert [buying.read(each)["error"]["code"] for each in (at_seller, at_buyer)] == ["outcome_unknown"] * 2
    assert (selling.all("/questions"), buying.read(asking)["status"]) == ([], "input_required")
    route = f"/calls/{at_buyer['id']}/settle"
    assert selling.refused("POST", route, {"placed": True}) == "not_found"
    assert buying.refused("POST", f"/calls/{at_seller['id']}/settle", {"placed": False}) == "forbidden"
    assert f"/calls/{at_buyer['id']}/settle/" in site.signed_in(f"owner@{world.buyer}.example").get("/spending/").text
    assert buying.ok("POST", route, {"placed": True})["price"]["charged"] == "25.00"
    assert buying.refused("POST", route, {"placed": False}) == "already_settled"
    selling.ok("POST", f"/calls/{at_seller['id']}/settle", {"placed": False})
    assert selling.all(f"/organizations/{world.seller}/statements/{datetime.now(UTC):%Y-%m}")[0]["total"] == "25.00"
    [restock] = buying.all(f"/organizations/{world.buyer}/agents/purchasing/schedules")
    assert (restock["last_call_id"], shop.orders) == (None, [])
    assert datetime.fromisoformat(restock["next_at"]) > datetime.now(UTC) - timedelta(seconds=1)

    site.kill()
    waiting = site.start() and world.bot.call(world.desk, "order", ONE, wait=0)
    site.kill()
    assert site.start() and buying.read(waiting)["waiting_on"] == "approval"


@pytest.mark.parametrize("way", ["mcp", "a2a"])
def test_an_agent_of_another_site_has_true_statuses_and_counts_for_budgets(world, upstreams, way):
    """One site plays both. Its other organization reaches the supplier only through a URL and a key."""
    priced, home = Priced(world, upstreams), World(world.site, world.shop)
    world.buying.ok("DELETE", f"/organizations/{world.buyer}/budgets/work")
    far, url = f"{home.buyer}/far", f"{world.site.url}/agents/{priced.address}/"

    def source(key):
        server = {"mcp_servers": [{"name": "s", "prefix": "", "url": f"{url}mcp", "token": key}]}
        return server if way == "mcp" else {"a2a": {"url": url, "token": key}}

    def add(key):
        home.change(far, **source(key))

    refused = home.buying.post(f"/organizations/{home.buyer}/agents", json={"slug": "far", **source(world.bot.key)})
    assert "Add it as a supplier" in refused.json()["detail"]
    home.site.command("cast", "as_in_an_earlier_release", json.dumps([far, source(world.bot.key)]))

    def order(**arguments):
        return home.buying.call(far, "order", {"total": 5} | arguments, wait=0)

    add(world.bot.key)
    world.change(world.purchasing, bindings=[{"drive_thru": priced.address, "confirm": ["order"]}])
    twins, canceled = [order(), order()], order(total=4)
    world.buying.question(3)
    assert [home.buying.read(each)["status"] for each in twins] == ["running"] * 2
    until(
        lambda: (
            len(
                world.site.execute(
                    f"SELECT 1 FROM delegation_call WHERE remote LIKE '%task_id%' AND target_address = '{far}'"
                )
            )
            == 3
        )
    )
    home.buying.ok("POST", f"/calls/{canceled['id']}/cancel")
    assert home.buying.ended(canceled)["status"] == "canceled"
    for question in world.buying.all("/questions"):
        world.buying.answer(question, "approve")
    assert ([home.buying.ended(each)["status"] for each in twins], len(priced.orders)) == (["completed"] * 2, 2)

    world.change(world.purchasing, accept=True, bindings=[{"drive_thru": priced.address, "confirm": []}])
    assert home.buying.ended(order(then="lose"))["error"]["code"] == "outcome_unknown"
    assert home.buying.ended(order(then="fail"))["error"]["code"] == "upstream_error"
    asking = order(then="offer 9 EUR")
    question = home.buying.question()
    answers = {question["items"][0]["id"]: {"selected": ["same"]}}
    home.buying.ok("POST", f"/questions/{question['id']}/answer", {"answers": answers})
    assert (home.buying.ended(asking)["status"], priced.orders[-1][1]) == ("completed", "same")

    home.change(home.purchasing, connections=[{"agent": "far"}])
    budget = {"name": "b", "amount": "50", "currency": "EUR", "per": "day", "agents": ["purchasing"]}
    home.site.apply({"slug": home.buyer, "budgets": [budget]})
    assert home.bot.call(far, "order", {"total": 5000}, wait=0)["waiting_on"] == "approval"
    assert "has no price" in home.buying.question()["reason"]

    world.change(priced.address, sandbox="self", honours_tests=True)
    add(Client(world.site, world.site.command("key", "create", "--test", world.purchasing).strip()).key)
    assert "took this as a test" in home.buying.ended(order())["error"]["message"]

    pages = home.site.signed_in(f"owner@{home.buyer}.example")
    assert "Add it as a supplier" in pages.get(f"/agents/{far}/").text
    moved = pages.submit(f"/agents/{far}/move-to-supplier/")
    assert moved.headers["location"] == f"/agents/{home.buyer}.suppliers/far/bind/"
    assert "Quoted in EUR" in pages.get(moved.headers["location"]).text


def test_an_order_number_is_the_same_in_any_letter_case(world):
    placed = [
        world.bot.call(world.desk, "order", ONE, wait=0, reference=each) for each in ("Büro-Ä1", "BÜRO-Ä1", " büRo-ä1")
    ]
    assert len({each["id"] for each in placed}) == 1
    assert [each["id"] for each in world.buying.all("/calls?reference=büro-ä1")] == [placed[0]["id"]]
    assert world.bot.call(world.desk, "order", ONE, wait=0, reference="Buro-A1")["id"] != placed[0]["id"]
