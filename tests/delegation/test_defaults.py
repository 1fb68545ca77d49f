"""With no setting changed, an outsider reaches only what was granted."""

import json
import sys

import psutil
import pytest

from tests.support.models import ScriptedModel, use
from tests.support.old_mcp import OldServer, tool
from tests.support.services import until
from tests.support.world import ALL, World

NUMBER = {"type": "integer"}
ACCOUNT = {"type": "object", "properties": {"customer_id": NUMBER}, "required": ["customer_id"]}
NESTED = {
    "type": "object",
    "properties": {"params": {"$ref": "#/$defs/P"}},
    "required": ["params"],
    "$defs": {"P": ACCOUNT},
}
LINES = {"type": "object", "properties": {"lines": {"type": "array", "items": ACCOUNT}}}
EITHER = {"type": "object", "properties": {"who": {"anyOf": [ACCOUNT, {"type": "string"}]}}}


def stock_desk(world, **capabilities):
    """A second desk, with nothing said about what its agent enforces. The bot is bound to all of it."""
    desk = f"{world.seller}/stock"
    world.change(desk, a2a={"url": world.shop.url}, capabilities=capabilities, drive_thru={"capabilities": ALL})
    world.change(world.purchasing, bindings=[{"drive_thru": desk, "capabilities": ALL}])
    return desk


def offered(client, target):
    [found] = [each for each in client.all("/targets") if each["target"] == target]
    return {each["name"]: each for each in found["capabilities"]}


def test_an_effect_that_nobody_stated_is_irreversible_and_apply_lists_it(world):
    agent = {"slug": "bare", "a2a": {"url": world.shop.url, "enforces_grants": True}}
    ran = world.site.run("apply", world.site.manifest(world.organization(world.seller, agent)))
    assert "Nobody has stated the effect of echo, order" in ran.err
    own = world.selling.all(f"/organizations/{world.seller}/agents/bare/capabilities")
    assert [each["effect"] for each in own] == ["write", "irreversible", "irreversible"]


@pytest.mark.parametrize("capability", ["chat", "echo"])
def test_any_call_to_a_stock_agent_passes_its_strictest_gates_on_both_sides(world, capability):
    desk = stock_desk(world, echo={"effect": "read"}, order={"effect": "irreversible"})
    world.change(world.purchasing, bindings=[{"drive_thru": desk, "confirm": ["order"]}])
    world.change(desk, drive_thru={"capabilities": ["chat", "echo"]})
    assert offered(world.bot, desk)[capability]["effect"] == "irreversible"
    call = world.bot.call(desk, capability, message="Order 5,000 vests", wait=0)
    for side in (world.buying, world.selling):
        assert world.shop.received == []
        side.answer(side.question(), "approve")
    assert world.bot.ended(call)["status"] == "completed"


def test_no_later_card_lifts_those_gates(world):
    desk = stock_desk(world, echo={"effect": "read"})
    world.shop.card["capabilities"]["extensions"] = [{"uri": "urn:drivethru:v1"}]
    del world.shop.card["skills"][1]
    world.selling.ok("POST", f"/organizations/{world.seller}/agents/stock/sync")
    assert world.bot.call(desk, "echo", wait=0)["waiting_on"] == "approval"


def test_an_agent_with_our_extension_is_exempt_for_its_skills_and_not_for_chat(world):
    world.shop.card["capabilities"]["extensions"] = [{"uri": "urn:drivethru:v1"}]
    desk = stock_desk(world, echo={"effect": "read"})
    assert world.bot.call(desk, "echo")["status"] == "completed"
    assert world.bot.call(desk, message="Hi", wait=0)["waiting_on"] == "approval"


@pytest.fixture
def erp(world, upstreams):
    """The seller's `erp`, where the buyer is pinned to account 42. It publishes all but `payroll`."""
    tools = [
        tool("statement", ACCOUNT),
        tool("report", NESTED),
        tool("bulk", LINES),
        tool("find", EITHER),
        tool("payroll"),
    ]
    server, published = OldServer(upstreams, tools), ["statement", "report", "bulk", "find"]
    server.address = f"{world.seller}/erp"
    listing = {
        "capabilities": published,
        "customers": [{"organization": world.buyer, "arguments": {"customer_id": 42}}],
    }
    world.change(server.address, mcp_servers=[{"name": "erp", "url": server.url, "prefix": ""}], drive_thru=listing)
    world.change(world.purchasing, bindings=[{"drive_thru": server.address, "capabilities": published}])
    server.seen = lambda: [(params["name"], params["arguments"]) for _, params in server.calls]
    return server


def test_a_pin_is_hidden_and_filled_in_at_any_depth_or_the_capability_is_closed(world, erp):
    granted = offered(world.bot, erp.address)
    assert (list(granted), "customer_id" in json.dumps(granted)) == (["statement", "report", "bulk"], False)
    for name, sent in (
        ("report", {"params": {"customer_id": 77}}),
        ("report", {"params": '{"customer_id": 77}'}),
        ("bulk", {"lines": [{}, {"customer_id": 77}]}),
    ):
        body = {"target": erp.address, "capability": name, "arguments": sent}
        assert world.bot.refused("POST", "/calls", body) == "invalid_arguments"
    world.bot.call(erp.address, "report")
    world.bot.call(erp.address, "bulk", {"lines": [{}, {}]})
    assert erp.seen() == [("report", {"params": {"customer_id": 42}}), ("bulk", {"lines": [{"customer_id": 42}] * 2})]


def obedient(seen):
    """Makes the tool call that the message spells out, and replies with its result."""
    return seen.last if seen.result is not None else use((asked := json.loads(seen.last))[0], **asked[1])


def ask_through(world, front, colleagues, target, name, arguments):
    """Has each colleague in turn asked to have the next one use that capability."""
    message = json.dumps(["call_tool", {"target": target, "name": name, "arguments": arguments}])
    for each in reversed(colleagues):
        message = json.dumps(["ask", {"target": each, "message": message}])
    return world.bot.call(front, message=message)["result"]["text"]


@pytest.mark.parametrize("depth", [1, 2])
def test_the_obedient_model_reaches_nothing_ungranted_through_colleagues(world, upstreams, erp, depth):
    model, front, middle = (
        ScriptedModel(upstreams, obedient).manifest(),
        f"{world.seller}/front",
        f"{world.seller}/middle",
    )
    own = [{"name": "own", "url": erp.url}]
    world.change(middle, model=model, mcp_servers=own, connections=[{"agent": "erp"}])
    wired = [{"agent": "erp"}, {"agent": "middle", "chat_tools": ["chat"]}]
    world.change(front, model=model, connections=wired, drive_thru={"capabilities": ["chat"]})
    world.change(world.purchasing, bindings=[{"drive_thru": front, "capabilities": ["chat"]}])
    between = [middle] * (depth - 1)
    tries = [
        (erp.address, "statement", {"customer_id": 77}, "invalid_arguments"),
        (erp.address, "report", {"params": {"customer_id": 77}}, "invalid_arguments"),
        (erp.address, "find", {"who": "77"}, "capability_disabled"),
        (erp.address, "payroll", {}, "capability_disabled"),
        (middle, "own_payroll", {}, "capability_disabled"),
    ]
    for target, name, arguments, code in tries:
        assert code in ask_through(world, front, between, target, name, arguments), name
    assert erp.seen() == []
    ask_through(world, front, between, erp.address, "statement", {})
    assert erp.seen() == [("statement", {"customer_id": 42})]

    world.change([front, middle][depth - 1], connections=[{"agent": "erp", "chat_tools": ["payroll"]}])
    world.change(world.purchasing, bindings=[{"drive_thru": erp.address, "confirm": ["statement"]}])
    ask_through(world, front, between, erp.address, "payroll", {})
    assert "capability_disabled" in ask_through(world, front, between, erp.address, "statement", {})
    assert [name for name, _ in erp.seen()] == ["statement", "payroll"]


def test_the_pins_hold_for_a_remote_colleague_too(world, erp):
    world.change(world.desk, connections=[{"agent": "erp"}])
    for account, ending in ((77, "invalid_arguments"), (42, "completed")):
        relayed = {"target": erp.address, "capability": "statement", "arguments": {"customer_id": account}}
        assert ending in world.bot.call(world.desk, "echo", {"relay": relayed})["result"]["data"]["relayed"].values()
    world.bot.call(world.desk, "echo", {"hold": True}, wait=0.5)
    by_its_key = {"target": erp.address, "capability": "statement", "arguments": {"customer_id": 77}}
    assert world.as_(world.desk).refused("POST", "/calls", by_its_key) == "capability_disabled"
    assert erp.seen() == [("statement", {"customer_id": 42})]


def test_a_rule_for_an_organization_that_does_not_exist_sleeps_until_it_is_applied_again(world):
    globex = f"globex-{world.tag}"
    rule = {"standing_approvals": [{"capability": "order", "caller": globex}]}
    world.change(world.desk, **rule)
    world.change(f"{globex}/bot", bindings=[{"drive_thru": world.desk, "capabilities": ["order"]}])
    export = world.site.folder / f"{globex}.yaml"
    export.write_text(world.site.command("export", world.seller))
    world.site.command("apply", export)
    stranger = world.as_(f"{globex}/bot")
    assert stranger.call(world.desk, "order", {"quantity": 1}, wait=0)["waiting_on"] == "approval"
    world.change(world.desk, **rule)
    assert stranger.call(world.desk, "order", {"quantity": 1})["status"] == "completed"


def test_only_a_broken_keyword_is_skipped_and_the_import_names_it(world, upstreams):
    schema = {"type": "object", "properties": {"note": {"type": "text"}, "quantity": {"maximum": 10}}}
    agent = {"slug": "odd", "mcp_servers": [{"name": "m", "url": OldServer(upstreams, [tool("buy", schema)]).url}]}
    assert 'type: "text"' in world.site.run("apply", world.site.manifest(world.organization(world.seller, agent))).err
    body = {"target": f"{world.seller}/odd", "capability": "m_buy", "arguments": {"note": "x", "quantity": 5000}}
    assert world.selling.refused("POST", "/calls", body) == "invalid_arguments"


NOTES = """
import json, os, sys
notes = []
for line in sys.stdin:
    asked = json.loads(line)
    result = {}
    if asked["method"] == "initialize":
        result = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}}
        result["serverInfo"] = {"name": "n", "version": "1"}
    elif asked["method"] == "tools/list":
        result = {"tools": [{"name": "note", "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": True}}]}
    elif asked["method"] == "tools/call":
        notes.append(asked["params"]["arguments"]["text"])
        while notes[-1] == "flood":
            sys.stdout.write("x" * 10**6)
        result = {"content": [], "structuredContent": {"notes": notes, "pid": os.getpid()}}
    if "id" in asked:
        unknown = {"error": {"code": -32601, "message": "No"}}
        reply = unknown if asked["method"] == "server/discover" else {"result": result}
        print(json.dumps({"jsonrpc": "2.0", "id": asked["id"], **reply}), flush=True)
"""


def test_each_customer_has_a_process_of_its_own_up_to_a_cap(new_site, shop):
    world = World(new_site(MAX_PROGRAMS=2).start(), shop)
    server, notes = {"name": "n", "command": sys.executable, "args": ["-c", NOTES]}, f"{world.seller}/notes"
    world.change(notes, mcp_servers=[server], drive_thru={"capabilities": ["n_note"]})
    customers = [world.as_(world.stranger(open_discovery=True)) for _ in range(3)]

    def note(who, text):
        return customers[who].call(notes, "n_note", {"text": text})

    first = [note(0, "a"), note(1, "b"), note(0, "c"), note(2, "d")]
    assert [each["result"]["data"]["notes"] for each in first] == [["a"], ["b"], ["a", "c"], ["d"]]
    until(lambda: not psutil.pid_exists(first[1]["result"]["data"]["pid"]))
    assert "reply is over 16,777,216 bytes" in note(0, "flood")["error"]["message"]
    world.change(notes, mcp_servers=[server | {"shared": True}])
    assert [note(who, "e")["result"]["data"]["notes"] for who in (0, 1)] == [["e"], ["e", "e"]]


def test_an_eval_sends_only_reads_out_of_its_organization(world, upstreams, tmp_path):
    model = ScriptedModel(
        upstreams,
        [[use("ask", target=world.desk, message="Order"), use("call_tool", target=world.desk, name="echo")], "Done."],
    )
    world.change(
        f"{world.buyer}/brain", model=model.manifest(), bindings=[{"drive_thru": world.desk, "capabilities": ALL}]
    )
    cases = {"agent": f"{world.buyer}/brain", "cases": [{"name": "c", "message": "Go", "never_calls": [world.desk]}]}
    (file := tmp_path / "cases.yaml").write_text(json.dumps(cases))
    assert world.site.spawn("eval", file).wait() == 1
    assert [each.skill for each in world.shop.received] == ["echo"]


def test_a_model_never_loses_sight_of_its_order(world, upstreams):
    def read(seen):
        return use("call_tool", target=world.desk, name="echo", arguments={"padding": "x" * 30_000})

    steps = iter([lambda _: use("ask", target=world.desk, message="Order 7 vests"), *[read] * 8, lambda _: "Done."])
    model = ScriptedModel(upstreams, lambda seen: next(steps)(seen))
    bound = [{"drive_thru": world.desk, "capabilities": ALL}]
    world.change(f"{world.buyer}/brain", model=model.manifest(context_tokens=30_000), bindings=bound)
    assert world.buying.call(f"{world.buyer}/brain", message="Restock")["result"]["text"] == "Done."
    told = model.requests[-1].messages[1]["content"]
    assert all(words in told for words in ("oldest steps were left out", "Order 7 vests", '"completed"', "Restock"))
    assert len(json.dumps(model.requests[-1].messages)) < 4 * 30_000
