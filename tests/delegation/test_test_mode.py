"""Test calls go to a sandbox, count for nothing, and are never taken for live ones."""

import json

import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared._httpx_utils import create_mcp_http_client

from drivethru.sdk import Refused, RemoteAgent
from tests.marketplace.test_mcp_edge import connected
from tests.support import site as sites
from tests.support.apis import Api
from tests.support.models import ScriptedModel, use
from tests.support.priced import Priced
from tests.support.services import until
from tests.support.upstreams import SHORTAGE

ONE = {"quantity": 1}


@pytest.fixture
def sandbox(world, upstreams):
    shop = upstreams.shop()
    world.change(f"{world.seller}/desk-test", a2a={"url": shop.url})
    world.change(world.desk, sandbox="desk-test", standing_approvals=[{"capability": "order", "caller": world.buyer}])
    return shop


def order(world, **more):
    return {"target": world.desk, "capability": "order", "arguments": ONE, "wait": 30, **more}


def key_for_tests(world, principal):
    return sites.Client(world.site, world.site.command("key", "create", "--test", principal).strip())


def set_mode(world, mode):
    world.selling.ok("PUT", f"/organizations/{world.seller}/agents/desk/customers/{world.buyer}", {"mode": mode})


def notices(world, organization):
    return " ".join(each["text"] for each in world.person(organization).all(f"/organizations/{organization}/notices"))


async def test_every_edge_sends_a_test_to_the_sandbox(world, sandbox):
    assert world.bot.call(world.desk, "order", ONE, test=True)["test"]
    async with await RemoteAgent.connect(f"{world.site.url}/agents/{world.desk}/", token=world.bot.key) as desk:
        assert (await desk.invoke_capability("order", ONE, test=True)).test
    http = create_mcp_http_client({"Authorization": f"Bearer {world.bot.key}"})
    async with Client(streamable_http_client(f"{world.site.url}/agents/{world.desk}/mcp", http_client=http)) as client:
        results = [
            await client.call_tool("call_tool", {"name": "order", "arguments": {"quantity": 2}, "test": True}),
            await client.call_tool("order", {"quantity": 3, "test": True}),
            await client.call_tool("order", {"quantity": 4}, meta={"drivethru/test": True}),
        ]
    assert [each.structured_content["test"] for each in results] == [True] * 3
    assert ([each["quantity"] for each in sandbox.orders], world.shop.received) == ([1, 1, 2, 3, 4], [])
    assert all(each.context["test"] and each.context["caller"] == world.purchasing for each in sandbox.received)
    assert world.bot.refused("POST", "/calls", order(world, test="yes")) == "invalid_request"
    async with await RemoteAgent.connect(world.shop.url) as plain:
        with pytest.raises(Refused, match="would take a test for a live call"):
            await plain.send("Hello", test=True)


def test_false_undoes_no_test_key_customer_or_chain(world, sandbox):
    assert key_for_tests(world, world.purchasing).call(world.desk, "order", ONE, test=False)["test"]
    relay = {"target": world.desk, "capability": "order", "arguments": ONE, "test": False}
    world.change(world.purchasing, sandbox="self", honours_tests=True)
    assert world.buying.call(world.purchasing, "echo", {"relay": relay}, test=True)["status"] == "completed"
    set_mode(world, "test")
    assert world.bot.refused("POST", "/calls", order(world, test=False)) == "capability_disabled"
    assert "live calls are refused" in notices(world, world.buyer)
    world.accept_changes()
    assert world.bot.call(world.desk, "order", ONE, test=False)["test"]
    assert world.bot.all("/targets")[0]["mode"] == "test"
    assert (len(sandbox.orders), world.shop.orders) == (3, [])

    pruned = world.organization(world.seller, world.agent("desk", drive_thru={"customers": []}), {"slug": "desk-test"})
    assert "so its orders are real" in world.site.run("apply", world.site.manifest(pruned), "--prune").err
    set_mode(world, "live")
    assert (world.bot.call(world.desk, "order", ONE)["test"], world.shop.orders) == (True, [])
    assert "calls stay tests" in notices(world, world.buyer)
    world.accept_changes()
    assert (world.bot.call(world.desk, "order", ONE)["test"], world.shop.orders) == (False, [ONE])


def test_tests_and_live_calls_share_no_key_or_conversation(world, sandbox):
    test, live, again = (
        world.bot.call(world.desk, "order", ONE, test=each, idempotency_key="k") for each in (True, False, True)
    )
    assert (test["id"] == again["id"], test["id"] == live["id"], len(world.shop.orders)) == (True, False, 1)
    for call in (test, live):
        crossing = order(world, test=not call["test"], conversation_id=call["conversation_id"])
        assert "That conversation holds" in world.bot.post("/calls", json=crossing).json()["detail"]
    set_mode(world, "test")
    assert world.bot.call(world.desk, "order", ONE, idempotency_key="k")["id"] == live["id"]


def test_a_test_key_reaches_nothing_live(world, sandbox):
    live = world.buying.call(world.desk, "echo", {"ask": SHORTAGE})
    tester = key_for_tests(world, f"{world.buyer}/owner@{world.buyer}.example")
    assert (tester.all("/calls"), tester.all("/questions")) == ([], [])
    for path in (f"/calls/{live['id']}/cancel", f"/questions/{live['questions'][0]['id']}/answer"):
        assert tester.refused("POST", path) == "not_found"
    assert tester.refused("POST", f"/organizations/{world.buyer}/keys") == "forbidden"
    assert tester.refused("PUT", f"/targets/{world.desk}/preferences/size", {"value": 1}) == "forbidden"
    test = tester.call(world.desk, "echo", {"ask": SHORTAGE})
    tester.answer(test["questions"][0], "partial")
    assert (tester.ended(test)["status"], [each["id"] for each in tester.all("/calls")]) == ("completed", [test["id"]])


def test_a_sandbox_that_cannot_serve_never_falls_back(world, upstreams):
    def why(capability="order"):
        problem = world.bot.post("/calls", json=order(world, test=True, capability=capability))
        assert (problem.status_code, problem.json()["code"]) == (409, "no_sandbox")
        return problem.json()["detail"]

    def apply(slug, **keys):
        return world.site.run("apply", world.site.manifest({"slug": world.seller, "agents": [{"slug": slug, **keys}]}))

    assert "It has no sandbox" in why()
    assert world.bot.call(world.desk, "echo", test=True)["status"] == "completed"
    apply("twin", **world.runtime)
    assert "Test calls to chat, order at" in "".join(apply("desk", sandbox="twin")[1:])
    assert "live system's own address" in why()
    assert "circle: twin → desk → twin" in apply("twin", sandbox="desk").err
    assert "circle: desk → desk" in apply("desk", sandbox="desk").err
    assert "Did you mean 'twin'" in apply("desk", sandbox="twim").err
    apply("twin", a2a={"url": upstreams.shop(skills=[]).url})
    assert "lacks echo" in why("echo")
    assert "sandbox: twin" in world.site.command("export", world.seller)
    world.selling.ok("DELETE", f"/organizations/{world.seller}/agents/twin")
    assert ("was deleted" in why("echo"), "was deleted" in notices(world, world.seller)) == (True, True)

    api = Api(upstreams)
    apply("desk", sandbox="self", apis=[{"name": "erp", "url": api.url}])
    body = {"target": world.desk, "capability": "erp_place_order", "arguments": {"customer_id": "c", "sku": "s"}}
    assert world.selling.refused("POST", "/calls", body | {"test": True}) == "no_sandbox"
    assert ([each.skill for each in world.shop.received], api.seen) == (["echo"], [])
    apply("desk", honours_tests=True)
    assert world.selling.ok("POST", "/calls", body | {"test": True, "wait": 30})["status"] == "completed"
    assert [each.headers["drivethru-test"] for each in api.seen] == ["true"]


def test_a_test_has_the_same_pins_and_gates_and_saves_no_rule(world, sandbox):
    customer = {"organization": world.buyer, "mode": "test", "arguments": {"quantity": 5}}
    world.change(world.desk, drive_thru={"customers": [customer]}, capabilities={"echo": {"approval": "outsiders"}})
    world.accept_changes()
    world.bot.call(world.desk, "order")
    call, question = world.bot.call(world.desk, "echo", wait=0), world.selling.question()
    remembered = {"answers": {"decision": {"selected": ["approve"]}}, "remember": {"when": {}}}
    assert "saves no rule" in world.selling.post(f"/questions/{question['id']}/answer", json=remembered).text
    letters = until(
        lambda: [each for each in world.site.mail(f"owner@{world.seller}.example") if "approval" in each["Subject"]]
    )
    assert (question["test"], letters[0]["Subject"][:6]) == (True, "[Test]")
    world.selling.answer(question, "approve")
    assert (world.bot.ended(call)["status"], sandbox.orders) == ("completed", [{"quantity": 5}])


def test_a_test_counts_in_no_budget_quota_limit_or_statement(world, upstreams):
    priced = Priced(world, upstreams)
    limit = {"capability": "order", "caller": world.buyer, "limit": {"per": "day", "calls": 1}}
    world.change(
        priced.address,
        sandbox="self",
        honours_tests=True,
        standing_approvals=[limit],
        drive_thru={"quota": {"calls": 1, "per": "day"}},
    )
    for then in ("", "", "lose"):
        call = world.bot.call(priced.address, "order", {"total": "400", "final": "450", "then": then}, test=True)
        assert call["price"]["quoted"] == "400.00" and call["finished_at"]
    assert (priced.spent(), priced.statement(world.seller).json()["results"], priced.notices()) == ("0.00", [], {})
    assert priced.order("400")["status"] == "completed"
    assert ([call.test for call, _ in priced.orders], priced.spent()) == ([True, True, False], "400.00")
    activity = world.site.signed_in(f"owner@{world.seller}.example").get(f"/agents/{priced.address}/activity/")
    assert "<dt>Calls</dt><dd>1</dd>" in activity.text


def test_a_hosted_model_runs_and_keeps_and_changes_nothing(world, upstreams):
    steps = [use("remember", text="A note."), use("record_preference", key="size", value="L")]
    steps += [use("call_tool", target=world.desk, name="order", arguments=ONE)]
    model, brain = ScriptedModel(upstreams, [steps, "Done."]), f"{world.buyer}/brain"
    world.change(brain, model=model.manifest(), bindings=[{"drive_thru": world.desk, "capabilities": ["order"]}])
    assert world.buying.call(brain, message="Go", test=True)["result"]["text"] == "Done."
    assert ("is a test" in model.requests[0].system, "no_sandbox" in json.dumps(model.requests[1].messages)) == (
        True,
        True,
    )
    mine = f"agent_id = (SELECT id FROM accounts_agent WHERE address = '{brain}')"
    kept = [
        world.site.execute(f"SELECT id FROM {table} WHERE {mine}")
        for table in ("delegation_memory", "drivethru_preference")
    ]
    assert (kept, world.shop.received) == ([[], []], [])
    assert (
        f"{brain}: order"
        in world.site.signed_in(f"owner@{world.seller}.example").get(f"/agents/{world.desk}/activity/").text
    )


def test_a_customer_in_test_mode_orders_nothing_through_a_colleague(world, sandbox):
    front = f"{world.seller}/front"
    world.change(front, **world.runtime, connections=[{"agent": "desk"}], drive_thru={"capabilities": ["echo"]})
    set_mode(world, "test")
    world.buying.call(front, "echo", {"relay": {"target": world.desk, "capability": "order", "arguments": ONE}})
    assert (sandbox.orders, world.shop.orders) == ([ONE], [])


def test_an_agent_takes_its_own_tests_only_if_it_is_said_to_honour_them(world):
    world.change(world.desk, sandbox="self", standing_approvals=[{"capability": "order", "caller": world.buyer}])
    refused = world.bot.post("/calls", json=order(world, test=True)).json()
    assert (refused["code"], "honours_tests" in refused["detail"], world.shop.orders) == ("no_sandbox", True, [])
    world.change(world.desk, honours_tests=True)
    assert world.bot.ok("POST", "/calls", order(world, test=True))["status"] == "completed"
    assert "honours_tests: true" in world.site.command("export", world.seller)


def test_what_was_said_about_tests_does_not_hold_for_a_new_source(world, upstreams):
    def listing():
        return world.site.signed_in(f"owner@{world.buyer}.example").get(f"/agents/{world.desk}/").text

    def apply(*flags, **keys):
        desk = {"slug": "desk", "a2a": {"url": other.url, "enforces_grants": True}, **keys}
        return world.site.run("apply", world.site.manifest({"slug": world.seller, "agents": [desk]}), *flags)

    approval = {"capability": "order", "caller": world.buyer}
    world.change(world.desk, sandbox="self", honours_tests=True, standing_approvals=[approval])
    assert "rehearse" in listing()
    other = upstreams.shop()
    assert "real unless it honours tests" in apply(honours_tests=True).err
    assert world.bot.call(world.desk, "order", ONE, test=True)["status"] == "completed"
    assert "takes no test orders until" in apply().out
    assert (world.bot.refused("POST", "/calls", order(world, test=True)), other.orders) == ("no_sandbox", [])
    assert "rehearse" not in listing()
    apply(honours_tests=True)
    world.bot.call(world.desk, "order", ONE, test=True)
    assert (world.shop.orders, other.orders) == ([ONE], [ONE])


def test_a_sandboxs_own_key_makes_only_tests(world, sandbox):
    address = f"{world.seller}/desk-test"
    world.change(address, connections=[{"agent": "desk"}])
    call = world.as_(address).call(world.desk, "order", ONE, test=False)
    assert (call["test"], sandbox.orders, world.shop.orders) == (True, [ONE], [])


async def test_an_agent_that_serves_a_test_must_say_what_its_own_keys_orders_are(world, sandbox):
    held = world.buying.call(world.purchasing, "echo", {"hold": True}, wait=0)
    assert not world.bot.ok("POST", "/calls", order(world))["test"]
    world.change(world.purchasing, sandbox="self", honours_tests=True)
    world.buying.call(world.purchasing, "echo", {"hold": True}, test=True, wait=0)
    until(lambda: world.shop.received[2:])
    refused = world.bot.post("/calls", json=order(world)).json()
    assert (refused["code"], "state test as true or false" in refused["detail"]) == ("invalid_request", True)
    assert world.bot.call(world.desk, "echo")["status"] == "completed"
    assert [world.bot.call(world.desk, "order", ONE, test=each)["test"] for each in (True, False)] == [True, False]
    async with await RemoteAgent.connect(f"{world.site.url}/agents/{world.desk}", token=world.bot.key) as desk:
        assert (await desk.invoke_capability("order", ONE, test=False)).status == "completed"
    async with connected(world.bot, f"/agents/{world.desk}/mcp") as mcp:
        assert [(await mcp.call_tool("order", ONE | each)).is_error for each in ({}, {"test": False})] == [True, False]
    assert world.buying.read(held)["status"] == "running"


def test_a_sandbox_that_is_the_live_system_under_another_spelling_takes_no_order(world, upstreams, sandbox):
    def is_refused(capability="order", arguments=ONE):
        body = order(world, test=True, capability=capability, arguments=arguments)
        return world.selling.post("/calls", json=body).json().get("code") == "no_sandbox"

    twin, live = f"{world.seller}/desk-test", world.shop.url
    world.change(world.desk, a2a={"token": "the-live-key"})
    pointing = upstreams.shop(supportedInterfaces=world.shop.card["supportedInterfaces"])
    for url in (f"{live}/", f"{live}/.well-known/agent-card.json", pointing.url):
        world.change(twin, a2a={"url": url, "token": "", "headers": {"authorization": "Bearer the-live-key"}})
        assert is_refused(), url
    world.change(twin, a2a={"headers": {"authorization": "Bearer a-test-key"}})
    assert (is_refused(), len(world.shop.orders)) == (False, 1)

    api, other, placing = Api(upstreams), Api(upstreams), ("erp_place_order", {"customer_id": "c", "sku": "s"})
    world.change(world.desk, apis=[{"name": "erp", "url": api.url}])
    world.change(twin, apis=[{"name": "erp", "url": other.url}])
    assert not is_refused(*placing)
    world.change(twin, apis=[{"name": "erp", "server": f"{api.base}/v1/"}])
    assert (is_refused(*placing), api.seen) == (True, [])


def test_a_waiting_test_is_not_sent_to_a_sandbox_that_has_become_the_live_system(world, sandbox):
    world.change(world.purchasing, bindings=[{"drive_thru": world.desk, "confirm": ["order"]}])
    call, question = world.bot.call(world.desk, "order", ONE, test=True, wait=0), world.buying.question()
    sandbox.card["supportedInterfaces"] = world.shop.card["supportedInterfaces"]
    world.selling.ok("POST", f"/organizations/{world.seller}/agents/desk-test/sync")
    world.buying.post(f"/questions/{question['id']}/answer", json={"answers": {"decision": {"selected": ["approve"]}}})
    assert (world.bot.ended(call)["error"]["code"], world.shop.orders) == ("no_sandbox", [])
