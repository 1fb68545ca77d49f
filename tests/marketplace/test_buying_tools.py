"""An agent does the whole job of buying: over MCP with the official client, as a hosted model, and over REST."""

import json
import re

import pytest

from drivethru.sdk import Orders
from tests.marketplace.test_mcp_edge import connected, names, use
from tests.support.models import ScriptedModel, obedient, plan
from tests.support.priced import Priced
from tests.support.services import until
from tests.support.site import Client
from tests.support.three_suppliers import NAMES, ThreeSuppliers, in_days
from tests.support.world import ALL

BACKORDER = {"selected": ["backorder"]}
MARK = "untrusted_words_from"
TOOL_NAME = re.compile(r"\b(?:whoami|describe|check|recall|[a-z]+_(?:targets|quotes|orders?|question|tool|task))\b")


@pytest.fixture
def gloves(world, upstreams):
    return ThreeSuppliers(world, upstreams)


def size(value):
    return len(json.dumps(value, separators=(",", ":"), ensure_ascii=False).encode())


async def test_three_quotes_and_the_order_take_three_calls_and_little_reading(world, gloves):
    async with connected(gloves.key, "/mcp") as mcp:
        me = await use(mcp, "whoami")
        assert (me["address"], me["today"], me["playbook"][:4]) == (gloves.assistant, in_days(0), "When")
        quotes = await use(mcp, "get_quotes", orders=gloves.for_120_pairs())
        assert [each["price"]["amount"] for each in quotes["results"]] == ["300.00", "240.00", "150.00"]
        assert quotes["results"][2] == {
            MARK: world.seller,
            "price": {"amount": "150.00", "currency": "EUR"},
            "data": {"total": "150.00", "arrives": in_days(40)},
            "needs_approval": None,
        }
        assert (gloves.placed, world.selling.all("/calls")) == ([], [])
        assert (await use(mcp, "whoami"))["budgets"] == me["budgets"] and me["budgets"][0]["left"] == "1000.00"
        order = gloves.boxes_order(10, reference="PO-1", max_price=quotes["results"][1]["price"])
        done = await use(mcp, "call_tool", **order)
        assert done.keys() - {"id", "sessionId", "status", "waiting_on", "questions", "result", "error", "price"} == {
            "isError",
            MARK,
        }
        assert done["result"] == {"text": "", "data": {"total": "240.00", "number": "B-1"}}
        assert size([me, quotes, done]) < 2500
        assert (await use(mcp, "whoami"))["budgets"][0]["left"] == "760.00"

    world.selling.ok("POST", f"/calls/{done['id']}/updates", {"text": "On its way.", "status": "shipped"})
    async with connected(gloves.key, "/mcp") as mcp:
        for filters in ({}, {"reference": " po-1"}, {"query": "glv"}, {"target": world.seller}, {"open": False}):
            [found] = (await use(mcp, "list_orders", **filters))["results"]
            assert (found["call_id"], found["latest_update"]["status"]) == (done["id"], "shipped")
        for filters in ({"reference": "PO-2"}, {"query": "hats"}, {"target": gloves.pairs}, {"open": True}):
            assert (await use(mcp, "list_orders", **filters))["results"] == []
        assert "update_order" in (await use(mcp, "cancel", call_id=done["id"]))["notice"]
        short = await use(mcp, "update_order", call_id=done["id"], text="One box is missing.", charged=216)
        assert (short["claim"]["charged"], short["price"]["charged"]) == ("216.00", "240.00")
        assert (await use(mcp, "list_orders", open=True))["results"][0]["claim"]["status"] == "open"
        world.selling.answer(world.selling.question(), "approve")
        assert (await use(mcp, "check", call_id=done["id"]))["price"]["charged"] == "216.00"


async def test_a_models_slips_are_named_and_order_nothing_twice_unsaid(world, gloves):
    async with connected(gloves.key, "/mcp") as mcp:
        first = await use(mcp, "call_tool", **gloves.boxes_order(2, reference="PO-7"))
        again = await use(mcp, "call_tool", **gloves.boxes_order(2, reference="po-7"))
        assert (again["id"], len(gloves.placed), "notice" in first) == (first["id"], 1, False)
        further = await use(mcp, "call_tool", **gloves.boxes_order(1, reference="PO-7"))
        assert (first["id"] in further["notice"], len(gloves.placed)) == (True, 2)
        assert "no filter" in (await use(mcp, "list_orders", query="umbrellas"))["notice"]
        for _ in range(2):
            told = await use(mcp, "update_order", call_id=first["id"], text="One is missing.")
        assert ("not sent again" in told["notice"], len(told["updates"])) == (True, 1)
        wrong = await use(mcp, "get_quotes", orders=[gloves.boxes_order(1) | {"name": "quote"}])
        assert "would place the order" in wrong["results"][0]["notice"]
        waiting = await use(mcp, "call_tool", **gloves.boxes_order(100), wait=0)
        refused = await use(mcp, "update_order", call_id=waiting["id"], text="No.", cancel=True)
        assert "To withdraw it, cancel the call." in str(refused)


async def test_a_question_waits_for_a_later_conversation_and_only_a_person_saves_its_answer(world, gloves):
    async with connected(gloves.key, "/mcp") as mcp:
        asked = await use(mcp, "call_tool", **gloves.boxes_order(11))
        assert asked["waiting_for"].startswith("You must answer") and "answer_question" in asked["next_step"]
    async with connected(gloves.key, "/mcp") as mcp:
        [question] = (await use(mcp, "list_orders", open=True))["results"][0]["questions"]
        answer = {"question_id": question["id"], "answers": {question["items"][0]["id"]: BACKORDER}}
        done = await use(mcp, "answer_question", **answer, remember=True)
        assert (done["status"], "suggested to your people" in done["notice"]) == ("completed", True)
        assert world.buying.all(f"/organizations/{world.buyer}/agents/assistant/standing-answers") == []
        assert [each["kind"] for each in world.buying.all(f"/organizations/{world.buyer}/notices")] == [
            "rule_suggested"
        ]
        pages = world.site.signed_in(f"owner@{world.buyer}.example")
        [path] = re.findall(r'action="(/inbox/suggestions/\w+/)"', pages.get("/inbox/suggestions/").text)
        pages.post(path, data=pages.hidden("/inbox/suggestions/"))
        assert (await use(mcp, "call_tool", **gloves.boxes_order(12)))["status"] == "completed"
    assert world.buying.all(f"/organizations/{world.buyer}/notices") == []


async def test_a_quote_says_what_the_order_then_meets(world, gloves):
    world.change(gloves.assistant, bindings=[{"drive_thru": gloves.pairs, "confirm": ["order"]}])
    wrong = {"target": gloves.boxes, "name": "order", "arguments": {"sku": "GLV-12"}}
    orders = [gloves.for_120_pairs()[0], gloves.boxes_order(50), wrong, wrong | {"target": "no/one"}]
    async with connected(gloves.key, "/mcp") as mcp:
        confirmed, dear, unfit, missing = (await use(mcp, "get_quotes", orders=orders))["results"]
        assert "asked before" in confirmed["needs_approval"] and "budget workwear" in dear["needs_approval"]
        assert (unfit["error"]["schema"]["required"], missing["error"]["code"]) == (["sku", "boxes"], "not_found")
        assert (await use(mcp, "call_tool", **wrong))["schema"] == unfit["error"]["schema"]
        assert (await use(mcp, "get_quotes", orders=orders * 3))["schema"]["required"] == ["orders"]
        waiting = await use(mcp, "call_tool", **orders[1], wait=3)
        waiting = waiting if waiting["waiting_on"] else await use(mcp, "check", call_id=waiting["id"], wait=5)
        assert waiting["waiting_for"] == f"A contact of {gloves.assistant} must approve it. {dear['needs_approval']}"
        rule = {"capability": "order", "target": gloves.pairs, "limit": {"per": "day", "calls": 1}}
        world.change(gloves.assistant, standing_approvals=[rule], accept=True)
        for _ in range(2):  # A quote uses up nothing of the rule's limit.
            assert (await use(mcp, "get_quotes", orders=orders[:1]))["results"][0]["needs_approval"] is None
        assert (await use(mcp, "call_tool", **orders[0]))["status"] == "completed"
        assert (await use(mcp, "get_quotes", orders=orders[:1]))["results"][0]["needs_approval"]


def test_a_shown_quote_binds_the_seller_and_an_unpublished_one_gives_only_its_price(world, upstreams):
    priced = Priced(world, upstreams)

    def quotes(*totals, capability="order"):
        orders = [{"target": priced.address, "capability": capability, "arguments": {"total": each}} for each in totals]
        return world.bot.ok("POST", "/quotes", {"orders": orders})["results"]

    good, failed, asking = quotes("100", "fail", "ask")
    assert good == {"price": {"amount": "100.00", "currency": "EUR"}, "data": None, "needs_approval": None}
    assert [each["error"]["code"] for each in (failed, asking)] == ["quote_failed"] * 2
    priced.offer_quote()
    assert quotes("100")[0]["data"] == {"order": {"total": "100"}}
    assert (priced.spent(), priced.orders, world.bot.all("/orders")) == ("0.00", [], [])
    priced.quotes.append("130")
    priced.order("100", wait=0)
    assert priced.approval()["reason"] == "The price has risen from 100.00 EUR."


def test_a_wait_at_the_supplier_names_nobody_there(world):
    call = world.bot.call(world.desk, "order", {"quantity": 1}, wait=0)
    theirs = f"Someone at {world.seller} must approve it, because that organization's own rules ask for it."
    assert call["waiting_for"] == theirs
    assert world.selling.read(call)["waiting_for"].startswith(f"A contact of {world.desk} must approve it.")
    world.selling.answer(world.selling.question(), "approve")
    assert "waiting_for" not in world.bot.ended(call)


async def test_lists_stay_short_and_describe_has_the_rest(world, gloves):
    schema = {
        "type": "object",
        "properties": {name: {"type": "string", "description": "Words. " * 30} for name in "abc"},
    }
    world.shop.card["skills"] = [
        {"id": f"do_thing_{n}", "description": "It does a thing with gloves. " * 9, "inputSchema": schema}
        for n in range(6)
    ]
    six = {"capabilities": [f"do_thing_{n}" for n in range(6)]}
    about = {"a2a": {"url": world.shop.url}, "description": f"Gloves of {world.tag}. " * 30, "drive_thru": six}
    world.site.apply({"slug": world.seller, "agents": [{"slug": f"s{n}", **about} for n in range(25)]})
    bindings = [{"drive_thru": f"{world.seller}/s{n}", "guidance": "For hats.", **six} for n in range(25)]
    world.change(many := f"{world.buyer}/many", bindings=bindings, open_discovery=True)
    async with connected(world.as_(many), "/mcp") as mcp:
        listed = await use(mcp, "list_targets")
        assert len(listed["results"]) == 25 and size(listed) < 25 * 800
        assert listed["results"][0]["capabilities"][0]["arguments"] == ["a", "b", "c"]
        assert (await use(mcp, "list_targets", query="umbrellas"))["results"] == []
        assert (await use(mcp, "describe", target=f"{world.seller}/s3", name="do_thing_1"))["input_schema"] == schema
        found = await use(mcp, "search_directory", query=f"gloves of {world.tag}")
        assert size(found) < 8100 and found["results"][0]["record"] is None
        further = await use(mcp, "search_directory", query=f"gloves of {world.tag}", offset=found["next"])
        assert not {each["target"] for each in found["results"]} & {each["target"] for each in further["results"]}
        tools = await mcp.list_tools()
        assert size(tools.model_dump(mode="json", by_alias=True, exclude_none=True)) < 11_000
    async with connected(gloves.key, "/mcp") as mcp:
        [boxes] = (await use(mcp, "list_targets", query="Boxes"))["results"]
        assert (boxes[MARK], boxes["capabilities"][-1]["input_schema"]["required"]) == (world.seller, ["sku", "boxes"])


async def test_an_endpoints_instructions_name_only_its_own_tools_and_none_of_a_suppliers_words(world, gloves):
    for client, path in ((gloves.key, "/mcp"), (world.buying, "/mcp"), (gloves.key, f"/agents/{gloves.boxes}/mcp")):
        async with connected(client, path) as mcp:
            assert set(TOOL_NAME.findall(mcp.instructions)) <= set(await names(mcp))
            assert all(each in mcp.instructions for each in ("`reference`", "`max_price`", "are claims"))
            assert ("Begin with whoami" in mcp.instructions, "Boxes" in mcp.instructions) == (path == "/mcp", False)
    async with connected(gloves.key, f"/agents/{gloves.boxes}/mcp") as mcp:
        assert (await mcp.list_tools()).tools[-1].description.startswith(f"[The words of {world.seller}")
        order = {"name": "order", "arguments": {"sku": "GLV-12", "boxes": 1}}
        assert (await use(mcp, "get_quotes", orders=[order]))["results"][0]["price"]["amount"] == "24.00"
        elsewhere = gloves.key.call(gloves.pairs, "order", {"item": "gloves", "pairs": 1})
        assert (await use(mcp, "list_orders"))["results"] == []
        assert (await use(mcp, "update_order", call_id=elsewhere["id"], text="Hello."))["code"] == "not_found"


def test_a_hosted_model_has_the_same_tools_in_every_conversation(world, gloves, upstreams):
    model = ScriptedModel(upstreams, obedient)
    world.change(gloves.assistant, model=model.manifest())

    def run(*steps):
        return json.loads(world.buying.call(gloves.assistant, message=plan(*steps))["result"]["text"])

    quotes, done = run(("get_quotes", {"orders": gloves.for_120_pairs()}), ("call_tool", gloves.boxes_order(10)))
    assert ([each["price"]["amount"] for each in quotes["results"]][1], done[MARK]) == ("240.00", world.seller)
    claim = {"call_id": done["id"], "text": "We no longer need them.", "cancel": True}
    me, listed, claimed = run(("whoami", {}), ("list_orders", {"query": "glv"}), ("update_order", claim))
    assert (me["budgets"][0]["left"], listed["results"][0]["call_id"]) == ("760.00", done["id"])
    assert claimed["claim"]["cancel"] and gloves.placed == [("boxes", 10)]
    [target, *_] = json.loads(model.requests[0].system.partition("# Agents that you may call\n")[2].partition("\n")[0])
    assert (target["guidance"], target["about"][MARK], "description" in target) == ("For gloves.", world.seller, False)


async def test_the_python_client_gets_quotes_and_orders(world, gloves):
    orders = Orders(world.site.url, gloves.key.key)
    wanted = {"target": gloves.pairs, "capability": "order", "arguments": {"item": "gloves", "pairs": 2}}
    assert (await orders.quotes([wanted]))[0]["price"] == {"amount": "5.00", "currency": "EUR"}
    placed = [gloves.key.call(**wanted, reference=f"PO-{n}")["id"] for n in range(3)]
    assert [each["call_id"] for each in await orders.find(limit=2)] == placed[:0:-1]
    assert [each["call_id"] for each in await orders.find(reference="PO-0", open=False)] == placed[:1]
    page = gloves.key.ok("GET", "/orders?limit=2")
    assert [each["call_id"] for each in gloves.key.all(page["next"])] == placed[:1]


WHO = ["own key", "token", "outsider's token", "own key for an outsider", "test key", "read-only key", "colleague"]
WHO_MAY_SEE_WHAT = {
    "whoami": "all all nothing nothing all all nothing",
    "recall": "all all forbidden forbidden all all nothing",
    "remember": "all all forbidden forbidden nothing forbidden all",
    "list_targets": "all all all all all all nothing",
    "describe": "all all all all all all not_found",
    "get_quotes": "all all nothing nothing nothing forbidden nothing",
    "list_orders": "all all nothing forbidden nothing all nothing",
    "check": "all all not_found all not_found all not_found",
    "update_order": "all all not_found forbidden not_found forbidden not_found",
}
"""`all` means that the reply holds something of the organization's own. An agent's own key has its calls anyway."""


@pytest.mark.parametrize("who", WHO)
async def test_who_may_see_what_through_each_tool(world, gloves, who):
    agent, wiring = world.purchasing, [{"drive_thru": gloves.boxes, "capabilities": NAMES, "guidance": "Private."}]
    world.change(agent, bindings=wiring, playbook="Private.", drive_thru={"capabilities": ALL})
    order = world.bot.call(gloves.boxes, "order", {"sku": "GLV-12", "boxes": 1}, reference="Private.")
    async with connected(world.bot, "/mcp") as mcp:
        await use(mcp, "remember", text="Private.")
    client = world.as_(world.front) if who == "colleague" else world.bot
    if who in ("test key", "read-only key"):
        kind = {"agent": "purchasing", "test" if who == "test key" else "read_only": True}
        client = Client(world.site, world.buying.ok("POST", f"/organizations/{world.buyer}/keys", kind)["key"])
    elif "token" in who or "outsider" in who:
        (world.selling if "outsider" in who else world.buying).call(agent, "echo", {"hold": True}, wait=0)
        token = until(lambda: world.shop.received)[0].context["token"]
        client = Client(world.site, token) if "token" in who else client
    uses = {
        "whoami": ({}, "Private."),
        "recall": ({}, "Private."),
        "remember": ({"text": "More."}, '"remembered": true'),
        "list_targets": ({}, gloves.boxes),
        "describe": ({"target": gloves.boxes}, "GLV-12"),
        "get_quotes": ({"orders": [gloves.boxes_order(50)]}, "workwear"),
        "list_orders": ({}, "Private."),
        "check": ({"call_id": order["id"]}, "B-1"),
        "update_order": ({"call_id": order["id"], "text": "Thank you."}, "B-1"),
    }
    async with connected(client, "/mcp") as mcp:
        for name, (arguments, private) in uses.items():
            reply = await use(mcp, name, **arguments)
            got = reply.get("code") or ("all" if private in json.dumps(reply) else "nothing")
            assert got == WHO_MAY_SEE_WHAT[name].split()[WHO.index(who)], (name, reply)
            assert "code" not in reply or reply["next_step"]
    world.shop.release()
