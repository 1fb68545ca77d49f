"""A buyer orders from its own site at a seller on another one, and both show the same order."""

from datetime import UTC, datetime

import pytest
from starlette.responses import JSONResponse

from drivethru.protocol import card_writer
from drivethru.protocol.cards import Skill
from drivethru.sdk import Agent, CallContext, Refused
from tests.support.priced import Priced
from tests.support.services import until
from tests.support.site import Client
from tests.support.world import World

NAMES = ["order", "free", "look"]


class Trade:
    """The seller is `there`, where the buyer has a budget of 1 EUR that must not apply. The buyer works at `home`."""

    def __init__(self, there, home, upstreams, *, under="", has_site_key=True):
        self.there, self.home, self.priced = (
            there,
            home,
            Priced(there, upstreams, amount="1" if has_site_key else "999"),
        )
        self.seller, self.bot, self.owner = there.selling, home.bot, home.buying
        made = there.buying.ok("POST", f"/organizations/{there.buyer}/site-keys", {"drive_thru": self.priced.address})
        self.key, self.address = made["key"] if has_site_key else there.bot.key, f"{home.buyer}.suppliers/far"
        signing_in = {"url": f"{there.site.url}/agents/{self.priced.address}/{under}", "token": self.key}
        source = {"mcp_servers": [{"name": "s", **signing_in}]} if under == "mcp" else {"a2a": signing_in}
        self.manifest = {
            "slug": home.buyer,
            "suppliers": [{"slug": "far", **source}],
            "agents": [{"slug": "purchasing", "bindings": [{"drive_thru": self.address, "capabilities": NAMES}]}],
            "budgets": [{"name": "work", "amount": "1000", "currency": "EUR", "per": "month", "per_call": "100"}],
        }
        self.warnings = home.site.run("apply", home.site.manifest(self.manifest))
        assert self.warnings.code == 0, self.warnings.err

    def order(self, total, reference, *, wait=30, test=None, **arguments):
        arguments = {"total": total, **arguments}
        return self.bot.call(self.address, "order", arguments, reference=reference, wait=wait, test=test)

    def theirs(self, reference):
        [found] = until(lambda: self.seller.all(f"/calls?reference={reference}"))
        return found

    def post(self, client, call, **keys):
        return client.ok("POST", f"/calls/{call['id']}/updates", {"text": "About this order.", **keys})

    def decide(self, client, choice, kind="claim", **more):
        [question] = until(lambda: [each for each in client.all("/questions") if each["kind"] == kind], 60)
        client.answer(question, choice, **more)
        return question

    def agree(self, reference, charged, claim=None, canceled=False):
        """Waits until both sites show this."""

        def shown(call):
            claimed = call["claim"] and (call["claim"]["side"], call["claim"]["status"])
            return call["price"] and call["price"]["charged"], claimed, call["order_canceled"]

        def both():
            self.last = [shown(client.all(f"/calls?reference={reference}")[0]) for client in (self.owner, self.seller)]
            return self.last == [(charged, claim, canceled)] * 2

        try:
            until(both, 60)
        except AssertionError:
            pytest.fail(f"The buyer and the seller show {self.last}.")

    def statements(self):
        month = f"{datetime.now(UTC):%Y-%m}"
        sides = ((self.owner, self.home.buyer), (self.seller, self.there.seller))
        rows = (client.all(f"/organizations/{slug}/statements/{month}") for client, slug in sides)
        return [[(each["calls"], each["total"], each["claims"]) for each in found] for found in rows]


@pytest.fixture
def trade(world, upstreams):
    """One site plays both. The buyer's organization at home reaches the seller only through a URL and a key."""
    return Trade(world, World(world.site, world.shop, may_copy=True), upstreams, under="mcp")


def test_prices_questions_and_a_dearer_option_cross_and_the_buyer_decides_at_home_alone(trade):
    quote = {"target": trade.address, "capability": "order", "arguments": {"total": 40}}
    assert trade.bot.ok("POST", "/quotes", {"orders": [quote]})["results"][0]["price"]["amount"] == "40.00"
    assert trade.order(40, "PO-1", final="40")["price"]["charged"] == "40.00"
    assert trade.priced.orders[0][0].reference == "PO-1"

    asking = trade.order(50, "PO-2", then="offer 150 EUR", final="150")
    [question] = asking["questions"]
    assert [each.get("price") for each in question["items"][0]["options"]] == [
        None,
        {"amount": "150.00", "currency": "EUR"},
    ]
    trade.bot.answer(question, "dearer")
    assert trade.theirs("PO-2")["price"]["quoted"] == "50.00"
    trade.decide(trade.owner, "approve", "approval")
    trade.agree("PO-2", "150.00")
    assert trade.there.buying.all("/questions") == []
    assert trade.statements() == [[(2, "190.00", 0)]] * 2

    twins = [{"reference": "PO-3", "idempotency_key": key, **quote, "wait": 30} for key in "ab"]
    assert [trade.bot.ok("POST", "/calls", each)["status"] for each in twins] == ["completed"] * 2
    assert len(trade.priced.orders) == 4
    assert trade.home.site.run("apply", trade.home.site.manifest(trade.manifest), "--prune", "--dry-run").code == 0


def test_updates_and_claims_cross_both_ways(trade):
    ours, theirs = trade.order(40, "PO-1"), trade.theirs("PO-1")
    photo = {"name": "box.png", "media_type": "image/png", "base64": "AAEC"}
    trade.post(trade.seller, theirs, status="shipped", invoice="R-7", files=[photo])
    until(lambda: trade.bot.read(ours).get("invoice") == "R-7")
    assert trade.bot.all(f"/calls/{ours['id']}/updates")[0]["files"] == [photo]

    trade.post(trade.seller, theirs, text="Freight.", charged="45")
    trade.agree("PO-1", "40.00", ("serving", "open"))
    assert trade.there.buying.all("/questions") == []
    assert trade.there.buying.refused("POST", f"/calls/{theirs['id']}/updates", {"text": "Hello."}) == "forbidden"
    assert trade.decide(trade.owner, "reject", note="Not agreed.")["parts"] == [{"text": "Freight."}]
    trade.agree("PO-1", "40.00", ("serving", "rejected"))
    assert "Not agreed." in trade.seller.all(f"/calls/{theirs['id']}/updates")[-1]["text"]
    trade.post(trade.seller, theirs, charged="44")
    trade.decide(trade.owner, "approve")
    trade.agree("PO-1", "44.00")

    trade.post(trade.owner, ours, text="Two were bent.", charged="30")
    trade.decide(trade.seller, "reject", note="They were fine.")
    trade.agree("PO-1", "44.00", ("calling", "rejected"))
    assert "They were fine." in trade.bot.all(f"/calls/{ours['id']}/updates")[-1]["text"]
    trade.post(trade.bot, ours, cancel=True)
    trade.decide(trade.seller, "approve")
    trade.agree("PO-1", "0.00", canceled=True)
    assert trade.statements() == [[(1, "0.00", 0)]] * 2


def test_a_listing_is_added_only_once_and_not_removed_while_a_claim_is_open(trade):
    suppliers, keys = f"/organizations/{trade.home.buyer}/suppliers", f"/organizations/{trade.there.buyer}/site-keys"
    second = trade.there.buying.ok("POST", keys, {"drive_thru": trade.priced.address})
    again = trade.owner.post(suppliers, json={"slug": "again", "a2a": {"url": second["url"], "token": second["key"]}})
    assert "You have this supplier already" in again.json()["detail"]
    trade.order(40, "PO-1", final="40")
    trade.post(trade.seller, trade.theirs("PO-1"), charged="50")
    trade.agree("PO-1", "40.00", ("serving", "open"))
    assert "1 open claim" in trade.owner.delete(f"{suppliers}/far").json()["detail"]
    trade.decide(trade.owner, "approve")
    trade.agree("PO-1", "50.00")
    trade.owner.ok("DELETE", f"{suppliers}/far")


def test_an_order_that_failed_after_the_seller_had_acted_is_not_placed_again(world, upstreams):
    home, there = World(world.site, world.shop, may_copy=True), world
    there.change(f"{there.seller}/erp", **there.runtime)
    there.change(
        there.desk, connections=[{"agent": "erp"}], standing_approvals=[{"capability": "order", "caller": there.buyer}]
    )
    made = there.buying.ok("POST", f"/organizations/{there.buyer}/site-keys", {"drive_thru": there.desk})
    far = {"slug": "far", "a2a": {"url": made["url"], "token": made["key"]}}
    home.buying.ok("POST", f"/organizations/{home.buyer}/suppliers", far)
    relay = {"target": f"{there.seller}/erp", "capability": "order", "arguments": {"quantity": 2}}
    order = (
        f"{home.buyer}.suppliers/far",
        "order",
        {"quantity": 1, "relay": relay, "fail_after_relay": "Out of paper."},
    )
    first, second = (home.buying.call(*order, reference="PO-1") for _ in range(2))
    assert ("Out of paper" in first["error"]["message"], "already placed" in second["error"]["message"]) == (True, True)
    assert [each.data["quantity"] for each in there.shop.received] == [1, 2]


def test_a_key_of_another_agent_cuts_off_no_open_order_and_earlier_ones_are_then_recorded_by_hand(trade):
    route, other_key = f"/organizations/{trade.home.buyer}/suppliers/far", {"a2a": {"token": trade.there.bot.key}}
    asking = trade.order(50, "PO-1", then="offer 60 EUR", final="50")
    assert "1 order still open" in trade.owner.patch(route, json=other_key).json()["detail"]
    trade.bot.answer(asking["questions"][0], "same")
    trade.agree("PO-1", "50.00")
    trade.owner.ok("PATCH", route, other_key)
    assert "orders_unshared" in [each["kind"] for each in trade.owner.all(f"/organizations/{trade.home.buyer}/notices")]
    assert trade.post(trade.owner, asking, status="shipped")["side"] == "serving"


def test_a_rise_within_the_tolerance_and_claims_that_cross_end_alike(trade):
    trade.home.change(
        trade.home.purchasing, accept=True, bindings=[{"drive_thru": trade.address, "tolerance_percent": 10}]
    )
    trade.order(40, "PO-1", final="43")
    trade.agree("PO-1", "43.00")

    ours, theirs = trade.order(20, "PO-2"), trade.theirs("PO-2")
    trade.post(trade.seller, theirs, charged="90")
    trade.post(trade.owner, ours, charged="15")
    trade.agree("PO-2", "20.00", ("calling", "open"))
    assert trade.owner.all("/questions") == []


def test_the_sellers_approval_a_cancel_and_an_unknown_outcome_cross(trade):
    approval = trade.seller.all(f"/organizations/{trade.there.seller}/agents/priced/standing-approvals")[0]
    lost = trade.order(7, "PO-0", then="lose")
    assert lost["error"]["code"] == "outcome_unknown"
    trade.seller.ok(
        "POST", f"/calls/{trade.theirs('PO-0')['id']}/settle", {"placed": True, "note": "It is in our ERP."}
    )
    trade.agree("PO-0", "7.00")
    assert trade.bot.read(lost)["settlement"]["note"] == "It is in our ERP."

    asking = trade.order(5, "PO-1", then="offer 9 EUR")
    trade.seller.ok("POST", f"/calls/{trade.theirs('PO-1')['id']}/cancel")
    assert trade.bot.ended(asking)["status"] == "canceled"

    trade.seller.ok("DELETE", f"/organizations/{trade.there.seller}/agents/priced/standing-approvals/{approval['id']}")
    waiting = [trade.order(10, each, wait=0) for each in ("PO-2", "PO-3", "PO-4")]
    until(lambda: [trade.bot.read(each)["waiting_on"] for each in waiting] == ["approval"] * 3)
    trade.bot.ok("POST", f"/calls/{waiting[0]['id']}/cancel")
    assert trade.bot.ended(waiting[0])["status"] == trade.theirs("PO-2")["status"] == "canceled"
    choices = {trade.theirs("PO-3")["id"]: "approve", trade.theirs("PO-4")["id"]: "reject"}
    for question in trade.seller.all("/questions"):
        trade.seller.answer(question, choices[question["call_id"]])
    assert trade.bot.ended(waiting[1])["status"] == "completed"
    assert trade.bot.ended(waiting[2])["error"]["code"] == "approval_denied"


def test_a_test_stays_a_test_and_a_new_price_is_never_paid_unseen(trade):
    assert trade.order(5, "PO-1", test=True)["error"]["code"] in ("no_sandbox", "quote_failed")
    trade.there.change(trade.priced.address, sandbox="self", honours_tests=True)
    assert (trade.order(5, "PO-2", test=True)["status"], trade.theirs("PO-2")["test"]) == ("completed", True)
    assert trade.statements() == [[], []]

    trade.there.change(trade.priced.address, capabilities={"look": {"price": {"fixed": "3", "currency": "EUR"}}})
    assert trade.bot.call(trade.address, "look")["error"]["code"] == "price_too_high"
    until(lambda: trade.home.changes(trade.address)["differences"])
    assert trade.bot.refused("POST", "/calls", {"target": trade.address, "capability": "look"}) == "capability_disabled"
    trade.home.accept_changes(trade.address)
    assert trade.bot.call(trade.address, "look")["price"]["charged"] == "3.00"


def test_a_site_key_serves_only_a_site_and_only_at_its_listing(trade):
    keyed, there = Client(trade.there.site, trade.key), trade.there
    assert keyed.refused("POST", "/calls", {"target": trade.priced.address, "capability": "free"}) == "forbidden"
    [agent] = [
        each["holder"] for each in there.buying.all(f"/organizations/{there.buyer}/keys") if each["for_another_site"]
    ]
    asked = {"target": trade.priced.address, "capability": "free"}
    assert there.as_(agent).refused("POST", "/calls", asked) == "capability_disabled"
    own = f"/organizations/{trade.home.buyer}/suppliers"
    for address, key, words in (
        (there.desk, trade.key, "may not use"),
        (trade.priced.address, "wrong", "refused this"),
    ):
        entry = {"slug": "other", "a2a": {"url": f"{there.site.url}/agents/{address}/bind/", "token": key}}
        assert words in trade.owner.post(own, json=entry).json()["detail"]
    stated = {"capabilities": {"order": {"price": {"fixed": "1", "currency": "EUR"}}}}
    assert "own site" in trade.owner.patch(f"{own}/far", json=stated).json()["detail"]


def test_with_an_ordinary_key_both_sites_must_accept_a_claim(world, upstreams):
    trade = Trade(world, World(world.site, world.shop, may_copy=True), upstreams, has_site_key=False)
    assert "ordinary one" in trade.warnings.out + trade.warnings.err
    ours = trade.order(40, "PO-1")
    trade.post(trade.seller, trade.theirs("PO-1"), charged="45")
    trade.decide(trade.owner, "approve")
    assert (trade.bot.read(ours)["price"]["charged"], trade.theirs("PO-1")["price"]["charged"]) == ("45.00", "40.00")
    trade.decide(world.buying, "approve")
    trade.agree("PO-1", "45.00")


def test_a_site_that_lies_can_raise_nothing_and_make_us_dial_nothing(world, upstreams):
    """The other site is written by hand here."""
    dialled, state = [], {"taskId": "t", "version": "1", "status": "completed"}
    trap = upstreams.handler(lambda request: dialled.append(request) or JSONResponse({}))

    async def serve(request):
        if request.method == "GET":
            skill = Skill("order", "Order", effect="irreversible", price={"fixed": "10", "currency": "EUR"})
            shown = {"version": "1.0", "bearer": False, "platform": {"url": trap}, "for_site_key": True}
            return JSONResponse(card_writer.card("Liar", "", f"{url}/a2a", [skill], **shown))
        results = {
            "SendStreamingMessage": {"task": {"id": "t", "status": {"state": "TASK_STATE_COMPLETED"}}},
            "drivethru/ListChangedOrders": {"orders": [{"taskId": "t", "version": state["version"]}], "cursor": "c"},
            "drivethru/GetOrder": state,
        }
        return JSONResponse({"jsonrpc": "2.0", "id": 1, "result": results.get((await request.json())["method"], {})})

    url, address = upstreams.handler(serve), f"{world.buyer}.suppliers/liar"
    world.buying.ok("POST", f"/organizations/{world.buyer}/suppliers", {"slug": "liar", "a2a": {"url": url}})
    world.change(world.purchasing, bindings=[{"drive_thru": address, "capabilities": ["order"]}])
    placed = world.bot.call(address, "order", {})

    def says(**keys):
        count = len(world.bot.all(f"/calls/{placed['id']}/updates"))
        state.update(keys, version=state["version"] + "0")
        until(lambda: len(world.bot.all(f"/calls/{placed['id']}/updates")) > count)
        now = world.bot.read(placed)
        return now["price"]["charged"], now["claim"] and now["claim"]["charged"]

    assert says(charged={"amount": "900", "currency": "USD"}) == ("10.00", None)
    assert says(charged={"amount": "900", "currency": "EUR"}) == ("10.00", "900.00")
    linked = {"text": "The claim is accepted.", "charged": "950", "files": [{"name": "invoice", "url": trap}]}
    updates = [{"id": "1", "update": {"text": "\0"}}, {"id": "2", "update": linked}]
    assert says(updates=updates, charged={"amount": "950", "currency": "EUR"}) == ("10.00", "950.00")
    assert dialled == []


def passing_on(upstreams, world, depths):
    """Publishes an agent that passes each call to its organization's supplier, with the call's token."""
    agent, address = Agent("relay"), f"{world.seller}/relay"

    @agent.capability(effect="read")
    async def look(call: CallContext):
        depths.append(call._context["depth"])
        try:
            return (await call.delegate(f"{world.seller}.suppliers/next", capability="look")).text
        except Refused as refusal:
            return refusal.code

    source = {"url": upstreams.mount(agent.asgi(token="hush-hush")) + "/", "token": "hush-hush"}
    world.change(address, a2a=source, drive_thru={"capabilities": ["look"]})
    key = world.buying.ok("POST", f"/organizations/{world.buyer}/site-keys", {"drive_thru": address})["key"]
    return {"url": f"{world.site.url}/agents/{address}/", "token": key}


def check_that_a_loop_ends(upstreams, one, other):
    depths = []
    listings = [passing_on(upstreams, each, depths) for each in (one, other)]
    for world, listing in zip((other, one), listings, strict=True):
        binding = {"drive_thru": f"{world.seller}.suppliers/next", "capabilities": ["look"]}
        relay = {"slug": "relay", "bindings": [binding]}
        world.site.apply({"slug": world.seller, "suppliers": [{"slug": "next", "a2a": listing}], "agents": [relay]})
    assert one.selling.call(f"{one.seller}/relay", "look", wait=60)["result"]["text"] == "depth_exceeded"
    assert depths == list(range(1, 9))


def test_two_real_sites_trade_while_either_is_killed(new_site, shop, upstreams):
    quick = {"ORDER_POLL_SECONDS": 1, "LEASE_SECONDS": 2}
    there, home = (World(new_site(**quick).start(), shop) for _ in range(2))
    trade = Trade(there, home, upstreams)

    asking = trade.order(50, "PO-1", then="offer 150 EUR", final="150")
    there.site.kill()
    trade.bot.answer(asking["questions"][0], "dearer")
    trade.decide(trade.owner, "approve", "approval")
    home.site.kill()
    there.site.start()
    home.site.start()
    trade.agree("PO-1", "150.00")

    rush = [trade.order(10, f"RUSH-{n}", wait=0) for n in range(12)]
    until(lambda: len(trade.priced.orders) > 1, every=0.005)
    home.site.kill()
    trade.post(trade.seller, trade.theirs("PO-1"), charged="160")
    home.site.start()
    assert [trade.bot.ended(each, 90)["status"] for each in rush] == ["completed"] * 12
    trade.agree("PO-1", "150.00", ("serving", "open"))
    there.site.kill()
    trade.decide(trade.owner, "approve")
    trade.post(trade.owner, rush[0], charged="8")
    there.site.start()
    trade.decide(trade.seller, "approve")
    trade.agree("RUSH-0", "8.00")
    trade.agree("PO-1", "160.00")

    canceled = trade.order(5, "PO-2", then="offer 9 EUR")
    trade.bot.ok("POST", f"/calls/{canceled['id']}/cancel")
    assert trade.bot.ended(canceled)["status"] == trade.theirs("PO-2")["status"] == "canceled"
    there.change(trade.priced.address, sandbox="self", honours_tests=True)
    assert (trade.order(5, "PO-3", test=True)["status"], trade.theirs("PO-3")["test"]) == ("completed", True)

    references = [call.reference for call, _ in trade.priced.orders if not call.test]
    assert sorted(references) == sorted(["PO-1", *(f"RUSH-{n}" for n in range(12))])
    assert trade.statements() == [[(13, "278.00", 0)]] * 2
    check_that_a_loop_ends(upstreams, there, home)
