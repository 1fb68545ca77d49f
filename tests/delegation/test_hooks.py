"""Hooks check a call before it goes and pass it on afterwards, on either side, with no model in between."""

import asyncio
import json
import random
import re
import time

import pytest

from drivethru.sdk import Agent, CallContext, CallFailed
from tests.support.models import ScriptedModel, obedient, plan
from tests.support.old_mcp import OldServer, tool
from tests.support.priced import Priced
from tests.support.services import until
from tests.support.world import World

CREDIT = {"customer": "{customer_reference}", "amount": "{price.quoted}", "how": "{arguments.account}"}


class Erp:
    """A colleague that allows amounts up to 100. `how` scripts its check, and `down` makes each booking fail."""

    holds = True

    def __init__(self, world, upstreams, organization):
        self.world, self.address, self.checked, self.booked, self.down = world, f"{organization}/erp", [], [], False
        agent = Agent("erp")

        @agent.capability(effect="read")
        async def credit(call: CallContext, amount: str = "0", customer: str = "", how: str = ""):
            self.checked.append((customer, amount, call))
            if how == "fail":
                raise CallFailed("The ledger is secret and locked.")
            if how == "ask":
                await call.ask("Which ledger?")
            await asyncio.sleep(0.3 * (how == "slow"))
            while how == "hold" and self.holds:
                await asyncio.sleep(0.02)
            return {
                "allow": "yes" if how == "vague" else float(amount) <= 100,
                "reason": "Over your limit.",
                "x": "secret",
            }

        @agent.capability(effect="write")
        async def book(call: CallContext, event: dict):
            if self.down:
                raise CallFailed("The books are closed.")
            self.booked.append(event)
            return "Booked."

        world.change(
            self.address, a2a={"url": upstreams.mount(agent.asgi(token="hush-hush")) + "/", "token": "hush-hush"}
        )

    def check(self, *calls, **keys):
        return {
            "name": "credit",
            "before": list(calls),
            "target": "erp",
            "capability": "credit",
            "arguments": CREDIT,
        } | keys

    def booking(self, *calls, **keys):
        return {"name": "book", "after": list(calls), "target": "erp", "capability": "book"} | keys


@pytest.fixture
def priced(world, upstreams):
    return Priced(world, upstreams)


@pytest.fixture
def erp(world, upstreams, priced):
    """The seller checks each order and books it."""
    found = Erp(world, upstreams, world.seller)
    customers = {"customers": [{"organization": world.buyer, "reference": "C-7"}]}
    world.change(priced.address, drive_thru=customers, hooks=[found.check("order"), found.booking("order")])
    return found


def notices(client, organization):
    return {each["kind"]: each["text"] for each in client.all(f"/organizations/{organization}/notices")}


def test_a_seller_checks_and_books_and_the_buyer_learns_only_the_reason(world, priced, erp):
    placed, refused = priced.order(40, reference="PO-1", final="40"), priced.order(140)
    assert (placed["status"], refused["error"]) == (
        "completed",
        {"code": "hook_refused", "message": "Over your limit."},
    )
    assert [each[:2] for each in erp.checked] == [("C-7", "40.00"), ("C-7", "140.00")]
    assert (erp.checked[0][2].outsider, len(priced.orders), len(priced.quoted), priced.spent()) == (None, 1, 2, "40.00")
    [event] = until(lambda: erp.booked)
    assert event | {"result": event["result"]["data"]} == {
        "call_id": placed["id"],
        "caller": world.purchasing,
        "target": priced.address,
        "capability": "order",
        "arguments": {"total": 40, "final": "40"},
        "reference": "PO-1",
        "customer_reference": "C-7",
        "price": {"currency": "EUR", "quoted": "40.00", "charged": "40.00"},
        "status": "completed",
        "result": {"order": {"total": "40"}},
    }
    tree = world.selling.all(f"/calls/{placed['id']}/tree")
    assert [each.get("hook") for each in tree] == [
        None,
        *({"name": n, "call_id": placed["id"]} for n in ("credit", "book")),
    ]
    assert "The hook credit refused it" in world.selling.read(refused)["error"]["message"]
    buyer, seller = (world.site.signed_in(f"owner@{each}.example") for each in (world.buyer, world.seller))
    assert "Refused it" in seller.get(f"/calls/{refused['id']}/").text
    for call in (placed, refused):
        read = [world.buying.get(each).text for each in (f"/calls/{call['id']}/tree", "/calls", "/questions")]
        for text in (*read, buyer.get(f"/calls/{call['id']}/").text):
            assert not [word for word in ("/erp", "credit", "secret", "The hook") if word in text]
    assert world.bot.call(priced.address, "look")["status"] == "completed"
    assert (len(erp.checked), len(erp.booked)) == (2, 1)


@pytest.mark.parametrize(
    ("how", "words"),
    [("fail", "secret and locked"), ("vague", "says neither"), pytest.param("ask", "timeout", marks=pytest.mark.slow)],
)
def test_without_a_verdict_a_person_decides_whatever_the_standing_approvals_say(world, priced, erp, how, words):
    call = priced.order(40, wait=0, account=how)
    [approval] = until(lambda: [each for each in world.selling.all("/questions") if each["kind"] == "approval"], 40)
    assert (words in approval["reason"], priced.orders) == (True, [])
    assert "hook" not in json.dumps(world.bot.read(call))
    remembered = {"answers": {"decision": {"selected": ["approve"]}}, "remember": True}
    assert world.selling.refused("POST", f"/questions/{approval['id']}/answer", remembered) == "invalid_request"
    assert "secret" not in until(lambda: notices(world.selling, world.seller).get("hook_failing"))
    world.selling.answer(approval, "approve")
    assert (world.bot.ended(call)["status"], len(erp.checked), len(priced.orders)) == ("completed", 1, 1)
    priced.order(40)
    until(lambda: "hook_failing" not in notices(world.selling, world.seller))


def test_a_hook_whose_capability_goes_or_stops_only_reading_lets_nothing_through(world, priced, erp):
    own = f"/organizations/{world.seller}"
    for change in (
        lambda: world.change(erp.address, capabilities={"credit": {"effect": "write"}}),
        lambda: world.selling.ok("DELETE", f"{own}/agents/erp"),
    ):
        change()
        call = priced.order(40, wait=0)
        approval = world.selling.question()
        assert "The hook credit gave no verdict" in approval["reason"]
        world.selling.answer(approval, "reject")
        assert (world.bot.ended(call)["error"]["code"], erp.checked, priced.orders) == ("approval_denied", [], [])
        assert world.selling.ok("POST", f"{own}/preview", world.selling.ok("GET", own))["results"] == []


def test_a_check_that_has_begun_counts_although_its_hook_is_removed(world, priced, erp):
    calls = [priced.order(total, wait=0, account="hold") for total in (140, 40)]
    until(lambda: len(erp.checked) == 2)
    world.selling.ok("DELETE", f"/organizations/{world.seller}/agents/priced/hooks/credit")
    erp.holds = False
    assert ([world.bot.ended(each)["status"] for each in calls], len(priced.orders)) == (["failed", "completed"], 1)


def test_a_buyers_hook_opens_no_gate_and_a_new_price_is_checked_again(world, upstreams, priced):
    erp, order = Erp(world, upstreams, world.buyer), f"{priced.address}:order"
    hooks = [erp.check(order), erp.booking(order, on=["failed", "canceled"])]
    world.change(world.purchasing, hooks=hooks, bindings=[{"drive_thru": priced.address, "confirm": ["order"]}])
    refused = priced.order(140)
    assert (refused["error"]["code"], world.selling.all("/calls")) == ("hook_refused", [])

    priced.quotes += [90, 120]
    call = priced.order(90, wait=0)
    world.buying.answer(priced.approval(), "approve")
    assert world.bot.ended(call)["error"]["code"] == "hook_refused"
    assert ([each[:2] for each in erp.checked[1:]], priced.orders) == ([("", "90.00"), ("", "120.00")], [])

    unsure = priced.order(120, wait=0, account="vague")
    assert "gave no verdict" in priced.approval()["reason"]
    world.bot.ok("POST", f"/calls/{unsure['id']}/cancel")
    until(lambda: len(erp.booked) == 3)
    assert sorted(each["status"] for each in erp.booked) == ["canceled", "failed", "failed"]


def test_a_model_or_a_narrow_capability_cannot_get_round_a_check_and_hooks_do_not_loop(world, upstreams):
    erp, brain = Erp(world, upstreams, world.seller), f"{world.seller}/brain"
    small = {"from": "order", "input_schema": {"type": "object"}, "arguments": {"quantity": 500}}
    check = erp.check("order", arguments={"amount": "{arguments.quantity}"})
    echoing = {"name": "echo", "after": ["*"], "capability": "echo"}
    world.change(world.desk, capabilities={"small": small}, hooks=[check, echoing])
    assert (world.selling.call(world.desk, "small")["error"]["code"], erp.checked[0][1]) == ("hook_refused", "500")

    world.change(brain, model=ScriptedModel(upstreams, obedient).manifest(), connections=[{"agent": "desk"}])
    asked = {"order": {"quantity": 101}, "small": {}}
    steps = [("call_tool", {"target": world.desk, "name": name, "arguments": each}) for name, each in asked.items()]
    results = json.loads(world.selling.call(brain, message=plan(*steps))["result"]["text"])
    assert ([each["error"]["code"] for each in results], world.shop.orders) == (["hook_refused"] * 2, [])

    world.bot.call(world.desk, "echo")
    until(lambda: len(world.shop.received) == 2)
    until(lambda: all(each["status"] != "running" for each in world.selling.all("/calls")))
    assert world.site.execute(
        f"SELECT count(*) FROM delegation_firing f JOIN accounts_agent a ON a.id = f.agent_id "
        f"WHERE a.address = '{world.desk}' AND f.name = 'echo'"
    ) == [(1,)]


def test_a_failed_booking_alerts_a_settled_order_is_booked_and_tests_stay_tests(world, priced, erp):
    erp.down = True
    unbooked = priced.order(10)
    assert "upstream_error" in until(lambda: notices(world.selling, world.seller).get("hook_failing"))
    erp.down = False
    lost = priced.order(20, then="lose")
    world.selling.ok("POST", f"/calls/{lost['id']}/settle", {"placed": True})
    assert [(each["call_id"], each["status"]) for each in until(lambda: erp.booked)] == [(lost["id"], "completed")]
    assert "were not repeated" in until(lambda: notices(world.selling, world.seller).get("recovered"))
    page, own = (
        world.site.signed_in(f"owner@{world.seller}.example"),
        f"/agents/{priced.address}/automation/hooks/book/",
    )
    [again] = re.findall(r'action="(runs/\d+/again/)"', page.get(own).text)
    assert [page.post(own + again, data=page.hidden(own)).status_code for _ in range(2)] == [302, 302]
    assert until(lambda: erp.booked[1:])[0]["call_id"] == unbooked["id"]
    assert "/again/" not in page.get(own).text

    world.change(priced.address, sandbox="self", honours_tests=True, accept=True)
    assert world.bot.call(priced.address, "order", {"total": 5}, test=True)["status"] == "completed"
    until(lambda: "sandbox" in page.get(own).text)
    assert (erp.checked[-1][2].test, len(erp.booked)) == (True, 2)


def test_erasing_a_customer_erases_what_hooks_were_sent_even_after_they_are_removed(world, priced, erp):
    secret = f"secret-{world.tag}"
    priced.order(40, account=secret)
    until(lambda: erp.booked and all(each["status"] == "completed" for each in world.selling.all("/calls")))
    for name in ("credit", "book"):
        world.selling.ok("DELETE", f"/organizations/{world.seller}/agents/priced/hooks/{name}")
    about = f"/organizations/{world.seller}/customers/{world.buyer}"
    assert world.selling.get(f"{about}/export").text.count(secret) >= 3
    world.selling.ok("POST", f"{about}/erase")
    assert secret not in world.selling.get("/calls").text
    assert priced.order(140)["status"] == "completed"


def test_a_hook_that_could_not_work_is_refused_and_taking_a_check_away_must_be_accepted(world, priced, erp):
    own = f"/organizations/{world.seller}"
    for wrong, words in (
        (erp.check("ordr"), "Did you mean"),
        (erp.check("other/desk:order"), "cannot call"),
        (erp.check("order", capability="credt"), "has no capability 'credt'"),
        (erp.check("order", capability="book", arguments={"event": {}}), "must only read"),
        (erp.check("order", target=world.front), "its own agent or a colleague"),
        (erp.check("order", arguments={"amount": "{cost}"}), "no slot {cost}"),
        (erp.check("order", arguments={"amount": "{price.total}"}), "price has no total"),
        (erp.check("order", arguments={"amount": "{arguments.totl}"}), "arguments has no totl"),
        (erp.check("order", arguments={"amount": "{result.text}"}), "no result before it is sent"),
        (erp.check("order", arguments={"amount": "{price.charged}"}), "no charge before it is sent"),
        (erp.check("order", arguments={"amount": "EUR {price.quoted}"}), "whole value"),
        (erp.check("order", arguments={"sum": "1"}), "takes no argument 'sum'"),
        (erp.check("order", after=["order"]), "either before"),
        (erp.check("order", on=["failed"]), "Only a hook that runs after"),
        (erp.booking("order", on=["done"]), "completed"),
        (erp.booking("order", arguments={"id": "{call_id}"}), "needs event"),
        (erp.booking(), "Say which calls"),
    ):
        reply = world.selling.patch(f"{own}/agents/priced", json={"hooks": [wrong | {"name": "new"}]})
        assert (reply.status_code, words in reply.json()["detail"]) == (400, True), reply.text
    for change in ({"paused": True}, {"before": ["look"], "arguments": {"amount": "1"}}):
        reply = world.selling.patch(f"{own}/agents/priced", json={"hooks": [{"name": "credit", **change}]})
        assert "no longer checks order" in reply.json()["detail"]
    assert priced.order(140)["error"]["code"] == "hook_refused"


def test_a_hook_follows_a_renamed_capability(world, upstreams):
    erp, server = Erp(world, upstreams, world.seller), {"name": "s", "url": OldServer(upstreams, [tool("pay")]).url}
    world.change(world.desk, mcp_servers=[server], hooks=[erp.check("s_pay", arguments={"amount": "500"})])
    world.change(world.desk, mcp_servers=[server | {"prefix": "bank"}])
    assert world.selling.ok("GET", f"/organizations/{world.seller}/agents/desk")["hooks"][0]["before"] == ["bank_pay"]
    assert world.selling.call(world.desk, "bank_pay")["error"]["code"] == "hook_refused"


def test_after_a_restore_a_person_decides_whether_an_open_order_is_booked(new_site, shop, upstreams):
    world = World(new_site().start(), shop)
    priced, erp = Priced(world, upstreams), Erp(world, upstreams, world.seller)
    world.change(priced.address, hooks=[erp.booking("order")])
    asking = priced.order(40, then="offer 50 EUR", final="40")
    world.site.kill()
    world.site.command("after-restore")
    world.site.start()
    page, own = (
        world.site.signed_in(f"owner@{world.seller}.example"),
        f"/agents/{priced.address}/automation/hooks/book/",
    )
    assert ("restored" in notices(world.selling, world.seller)["hook_failing"], "/again/" in page.get(own).text) == (
        True,
        False,
    )
    world.bot.answer(asking["questions"][0], "same")
    assert world.bot.ended(asking)["status"] == "completed"
    assert world.site.execute("SELECT outcome FROM delegation_firing") == [("missed",)]
    page.post(own + re.findall(r'action="(runs/\d+/again/)"', page.get(own).text)[0], data=page.hidden(own))
    assert [each["status"] for each in until(lambda: erp.booked)] == ["completed"]


def test_through_kills_each_ended_call_is_booked_once_and_no_refused_order_goes_out(new_site, shop, upstreams):
    world = World(new_site(LEASE_SECONDS=2).start(), shop)
    priced, erp, chance = (
        Priced(world, upstreams, amount="99999"),
        Erp(world, upstreams, world.seller),
        random.Random(3),
    )
    world.change(priced.address, hooks=[erp.check("order"), erp.booking("order", on=["completed", "failed"])])
    calls = {}
    for _ in range(4):
        for total in chance.choices([40, 140], k=6):
            calls[priced.order(total, wait=0, account="slow", reference=f"PO-{len(calls)}")["id"]] = total
        seen, step = len(erp.checked) + len(priced.orders) + len(erp.booked), chance.randint(1, 10)
        until(lambda n=seen + step: len(erp.checked) + len(priced.orders) + len(erp.booked) >= n, 60, every=0.002)
        time.sleep(chance.random() * 0.3)
        world.site.kill()
        world.site.start()
    ended = {id: world.bot.ended({"id": id}, 90) for id in calls}
    assert {ended[id]["error"]["code"] for id, total in calls.items() if total > 100} == {"hook_refused"}
    assert {calls[call.call_id] for call, _ in priced.orders} == {40}

    def bookings():
        return [each for each in world.selling.all("/calls?limit=200&capability=book") if each["finished_at"]]

    until(lambda: len(bookings()) >= len(calls), 90)
    assert sorted(each["hook"]["call_id"] for each in bookings()) == sorted(calls)
    arrived = [each["call_id"] for each in erp.booked]
    assert len(arrived) == len(set(arrived))
    # One that was cut off on its way is not sent again, and its agent's contacts are told.
    assert {each["hook"]["call_id"] for each in bookings() if not each["error"]} <= set(arrived)
    assert {each["error"]["code"] for each in bookings() if each["error"]} <= {"outcome_unknown"}
