"""Who may call what, on whose behalf, and who must agree first."""

import base64
import json
from concurrent.futures import ThreadPoolExecutor

from mcp.server import MCPServer
from mcp.types import ToolAnnotations

from tests.support.services import until
from tests.support.world import ALL


def refusal(client, target, capability="echo", **more):
    return client.refused("POST", "/calls", {"target": target, "capability": capability, **more})


def order(client, world, quantity=1, **more):
    return client.call(world.desk, "order", {"quantity": quantity}, **{"wait": 0} | more)


def test_a_binding_grants_what_is_both_toggled_and_published(world):
    world.change(
        world.purchasing, bindings=[{"drive_thru": world.desk, "capabilities": ["chat", "echo"]}], open_discovery=True
    )
    world.change(world.desk, drive_thru={"capabilities": ["echo", "order"]})
    [target] = world.bot.all("/targets")
    assert (target["via"], [each["name"] for each in target["capabilities"]]) == ("binding", ["echo"])
    assert refusal(world.bot, world.desk, "order") == refusal(world.bot, world.desk, "chat") == "capability_disabled"
    assert world.bot.call(f" {world.desk.upper()} ", "echo")["status"] == "completed"


def test_what_is_unreachable_reads_like_what_does_not_exist(world):
    bodies = [
        world.bot.post("/calls", json={"target": t, "message": "Hi"}).json()
        for t in (world.front, "no/one", world.purchasing)
    ]
    assert bodies[0]["code"] == "not_found"
    assert bodies[0] == bodies[1] == bodies[2]


def test_open_discovery_reaches_only_public_open_drive_thrus(world):
    address = world.stranger()
    stranger = world.as_(address)
    assert (refusal(stranger, world.desk), stranger.refused("GET", "/directory")) == ("not_found", "discovery_disabled")
    world.change(address, open_discovery="read_only")
    assert stranger.call(world.desk, "echo")["trust"] == "unverified"
    assert refusal(stranger, world.desk, "order") == "capability_disabled"
    assert [each["target"] for each in stranger.all(f"/directory?q={world.tag}")] == [world.desk]
    for change in ({"access": "on_request"}, {"access": "open", "visibility": "unlisted"}):
        world.change(world.desk, accept=True, drive_thru=change)
        assert refusal(stranger, world.desk) == "not_found"


def test_access_on_request_blocking_and_private_listings(world):
    def listed():
        return [each["target"] for each in world.buying.all(f"/directory?q={world.tag}")]

    world.change(world.desk, drive_thru={"visibility": "private"})
    assert (refusal(world.bot, world.desk), listed()) == ("not_found", [])
    world.change(world.desk, drive_thru={"customers": [{"organization": world.buyer, "capabilities": ["echo"]}]})
    assert (refusal(world.bot, world.desk, "order"), listed()) == ("capability_disabled", [world.desk])
    world.change(world.desk, accept=True, drive_thru={"visibility": "public", "blocked": [world.buyer]})
    assert (refusal(world.bot, world.desk), refusal(world.buying, world.desk), listed()) == (
        "not_found",
        "not_found",
        [],
    )


def test_a_capability_that_grew_pauses_until_the_change_is_accepted(world):
    binding = {"bindings": [{"drive_thru": world.desk, "capabilities": ALL}]}
    world.change(world.desk, capabilities={"echo": {"effect": "write"}})
    assert refusal(world.bot, world.desk) == "capability_disabled"
    assert [each["kind"] for each in world.buying.all(f"/organizations/{world.buyer}/notices")] == ["paused"]
    ran = world.site.run(
        "apply", world.site.manifest(world.organization(world.buyer, {"slug": "purchasing", **binding}))
    )
    assert ("echo is paused, because" in ran.err, refusal(world.bot, world.desk)) == (True, "capability_disabled")
    world.change(world.purchasing, accept=True, **binding)
    assert world.bot.call(world.desk, "echo")["status"] == "completed"
    assert world.buying.all(f"/organizations/{world.buyer}/notices") == []

    world.shop.card["skills"][0]["inputSchema"] = {"type": "object", "required": ["size"]}
    world.shop.card["skills"][1:] = [{"id": "refund", "name": "Refund"}]
    world.selling.ok("POST", f"/organizations/{world.seller}/agents/desk/sync")
    assert [each["name"] for each in world.bot.all("/targets")[0]["capabilities"]] == ["chat"]
    own = world.selling.all(f"/organizations/{world.seller}/agents/desk/capabilities")
    assert [(each["name"], each["published"], each["gone"]) for each in own[2:]] == [
        ("order", True, True),
        ("refund", False, False),
    ]


def test_an_irreversible_call_waits_unsent_for_a_person(world):
    call = order(world.bot, world, 100)
    assert (call["status"], call["waiting_on"], call["questions"]) == ("running", "approval", [])
    approval = world.selling.question()
    assert [approval[key] for key in ("kind", "topic", "facts", "asked_by")] == [
        "approval",
        "order",
        {"quantity": 100},
        world.purchasing,
    ]
    path, approve = f"/questions/{approval['id']}", {"answers": {"decision": {"selected": ["approve"]}}}
    assert world.selling.refused("POST", f"{path}/escalate", {}) == "forbidden"
    assert world.selling.refused("POST", f"{path}/answer", approve | {"remember": True}) == "invalid_request"
    others = (world.bot, world.buying, world.as_(world.desk), world.person(world.seller, "member"))
    assert [each.refused("POST", f"{path}/answer", approve) for each in others] == ["not_found"] * 3 + ["forbidden"]
    assert world.shop.orders == []

    world.selling.answer(approval, "approve", remember={"when": {"quantity": {"max": 100}}})
    assert world.bot.ended(call)["status"] == order(world.bot, world, 7, wait=30)["status"] == "completed"
    assert (
        order(world.bot, world, 101)["waiting_on"]
        == order(world.bot, world, 7, message="And 900 more")["waiting_on"]
        == "approval"
    )
    assert world.shop.orders == [{"quantity": 100}, {"quantity": 7}]
    assert order(world.selling, world, wait=30)["status"] == "completed"


def test_a_rejection_carries_its_note_and_a_lost_grant_fails_the_waiting_call(world):
    rejected = order(world.bot, world)
    world.selling.answer(world.selling.question(), "reject", note="Pay your last bill first.")
    assert world.bot.ended(rejected)["error"] == {
        "code": "approval_denied",
        "message": f"{world.seller} rejected this call. Their note: Pay your last bill first.",
    }
    waiting = order(world.bot, world)
    world.change(world.purchasing, bindings=[{"drive_thru": world.desk, "capabilities": ["echo"]}])
    assert (world.bot.ended(waiting)["error"]["code"], world.shop.orders) == ("capability_disabled", [])
    assert world.selling.all("/questions") == []


def test_the_calling_sides_gate_comes_first_and_hides_the_call(world):
    world.change(world.purchasing, bindings=[{"drive_thru": world.desk, "confirm": ["order"]}])
    call = order(world.bot, world)
    assert (world.selling.all("/calls"), world.selling.refused("GET", f"/calls/{call['id']}")) == ([], "not_found")
    world.buying.answer(world.buying.question(), "approve")
    world.selling.answer(world.selling.question(), "approve")
    assert world.bot.ended(call)["status"] == "completed"


def test_an_unsent_call_expires_and_its_approval_closes(world):
    call = order(world.bot, world, expires_in=0.2)
    assert (world.bot.ended(call)["error"]["code"], world.selling.all("/questions")) == ("timeout", [])


def test_a_stranger_gains_nothing_through_a_colleague_or_an_agents_key(world):
    inner = f"{world.seller}/warehouse"
    rules = [{"capability": "order", "caller": world.seller, "limit": {"per": "day", "calls": 9}}]
    world.change(
        inner, a2a={"url": world.shop.url}, capabilities={"order": {"effect": "irreversible"}}, standing_approvals=rules
    )
    world.change(world.desk, connections=[{"agent": "warehouse"}])
    relayed = {"target": inner, "capability": "order", "arguments": {"quantity": 1}}
    call = world.bot.call(world.desk, "echo", {"relay": relayed}, wait=0)
    assert world.selling.question()["asked_by"] == world.purchasing
    by_key = world.as_(world.desk).call(inner, "order", {"quantity": 1}, wait=0)
    assert (by_key["trust"], by_key["outsider"], by_key["waiting_on"]) == ("verified", "unknown", "approval")
    assert [each["id"] for each in world.buying.all(f"/calls/{call['id']}/tree")] == [call["id"]]


def test_an_errand_for_an_outsider_needs_the_calling_sides_approval(world):
    world.change(world.purchasing, drive_thru={"capabilities": ["echo"]})
    customer = world.stranger(open_discovery=True)
    relayed = {"target": world.desk, "capability": "order", "arguments": {"quantity": 1}}
    world.as_(customer).call(world.purchasing, "echo", {"relay": relayed}, wait=0)
    ours = world.buying.question()
    assert ours["asked_by"] == customer
    world.buying.answer(ours, "approve")
    assert world.selling.question()["asked_by"] == world.purchasing
    assert customer not in json.dumps(world.selling.all("/calls"))


def test_preferences_reach_only_their_customer_and_a_token_sees_only_its_conversation(world):
    other = world.as_(world.stranger(open_discovery=True))
    others = other.call(world.desk, "echo")
    assert world.bot.refused("POST", "/calls", {"target": world.desk, "depth": 7, "caller": "x"}) == "invalid_request"
    call = world.bot.call(world.desk, "echo", {"hold": True}, wait=0)
    context = until(lambda: world.shop.received[1:])[0].context
    assert (context["depth"], context["caller"], context["granted"]) == (1, world.purchasing, ALL)
    token = type(other)(world.site, context["token"])
    token.ok("PUT", "/preferences/currency", {"value": "EUR"})
    assert token.refused("PUT", "/preferences/long", {"value": "x" * 2001}) == "invalid_request"
    assert world.bot.refused("PUT", "/preferences/currency", {"value": "EUR"}) == "forbidden"
    assert token.refused("GET", f"/calls/{others['id']}") == "not_found"
    world.shop.release()
    world.bot.ended(call)
    assert token.refused("GET", "/targets") == "unauthenticated"

    world.buying.call(world.desk, message="Hello")
    other.call(world.desk, "echo")
    ours, theirs = world.shop.received[-2:]
    assert (ours.context["preferences"], theirs.context["preferences"]) == ({"currency": "EUR"}, {})
    assert ours.context["caller"] == world.buyer
    assert '{"currency": "EUR"}' in ours.message["parts"][-1]["text"]
    kept = f"/targets/{world.desk}/preferences"
    assert world.person(world.buyer, "member").all(kept) == [{"key": "currency", "value": "EUR"}]
    world.buying.ok("DELETE", f"{kept}/currency")
    assert world.bot.all(kept) == []


def test_each_customer_reaches_only_its_own_account(world, upstreams):
    server, erp = MCPServer("erp"), f"{world.seller}/erp"
    server.add_tool(lambda customer_id: customer_id, name="account", annotations=ToolAnnotations(read_only_hint=True))
    second, third = (world.stranger(open_discovery=True) for _ in range(2))
    customers = [{"organization": o, "arguments": {"customer_id": o}} for o in (world.buyer, second.partition("/")[0])]
    listing = {"capabilities": ["erp_account"], "customers": customers}
    world.change(erp, mcp_servers=[{"name": "erp", "url": upstreams.mcp(server)}], drive_thru=listing)
    for client, customer in zip((world.buying, world.as_(second)), customers, strict=True):
        assert client.call(erp, "erp_account")["result"]["text"] == customer["organization"]
        assert refusal(client, erp, "erp_account", arguments={"customer_id": "theirs"}) == "invalid_arguments"
    assert refusal(world.as_(third), erp, "erp_account") == "capability_disabled"
    assert "customer_id" not in world.site.client().get(f"/directory?q={world.tag}").text
    mistyped = {"drive_thru": {"customers": [{"organization": world.buyer, "arguments": {"customerid": 1}}]}}
    assert (
        "Did you mean 'customer_id'"
        in world.selling.patch(f"/organizations/{world.seller}/agents/erp", json=mistyped).text
    )


def test_of_thirty_racing_orders_against_a_limit_of_ten_exactly_ten_go_out(world):
    rule = {"capability": "order", "caller": world.buyer, "limit": {"per": "day", "calls": 10}}
    world.change(world.desk, standing_approvals=[rule])
    callers = [world.bot, world.buying] * 15
    with ThreadPoolExecutor(30) as pool:
        calls = list(pool.map(lambda caller: order(caller, world), callers))
    assert sum(call["waiting_on"] is None for call in calls) == 10
    until(lambda: len(world.shop.orders) == 10)
    world.change(world.desk, standing_approvals=[rule])
    assert order(world.bot, world)["waiting_on"] == "approval"
    assert world.selling.question(21)["reason"] == "The standing approval's limit of 10 calls a day is reached."


def test_bounds_and_sums_reach_into_order_lines(world):
    path = "lines.*.quantity"
    rule = {
        "capability": "order",
        "caller": world.buyer,
        "when": {path: {"max": 50}},
        "limit": {"per": "month", "sum": {path: 100}},
    }
    world.change(world.desk, standing_approvals=[rule])

    def goes(*quantities, **more):
        arguments = {"quantity": 1, "lines": [{"quantity": each} if each else {} for each in quantities]}
        return world.bot.call(world.desk, "order", arguments, wait=0, **more)["waiting_on"] is None

    file = {"name": "po.pdf", "media_type": "application/pdf", "base64": "JVBERg=="}
    assert not any([goes(), goes(51, 1), goes(5, None), goes(-5), goes("5"), goes(True), goes(1, files=[file])])
    assert [goes(50, 40), goes(11), goes(10), goes(1)] == [True, False, True, False]


def test_a_file_arrives_byte_for_byte_under_a_name_that_is_no_path(world):
    content = base64.b64encode(bytes(range(256))).decode()
    file = {"name": "..\\../etc/po.pdf", "media_type": "application/pdf", "base64": content}
    assert world.bot.call(world.desk, message="Attached.", files=[file])["files"] == [file | {"name": "po.pdf"}]
    assert world.shop.received[0].message["parts"][1] == {
        "raw": content,
        "filename": "po.pdf",
        "mediaType": "application/pdf",
    }
    assert refusal(world.bot, world.desk, files=[file | {"base64": "not base64!"}]) == "invalid_request"
