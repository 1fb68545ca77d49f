"""Hosted agents on the real server. The model is scripted: this tests the runtime, and no model's judgement."""

import asyncio
import base64
import json
import time

import pytest
from mcp.server import MCPServer
from mcp.types import ImageContent, ToolAnnotations
from starlette.responses import JSONResponse

from tests.support.models import ScriptedModel, use
from tests.support.services import until
from tests.support.upstreams import SHORTAGE
from tests.support.world import ALL, World

READS = ToolAnnotations(read_only_hint=True)


@pytest.fixture
def hosted(world, upstreams):
    """Makes `buyer/brain`, a hosted agent bound to the desk."""

    def make(script, model=None, **keys):
        scripted = ScriptedModel(upstreams, script)
        scripted.address = f"{world.buyer}/brain"
        bindings = [{"drive_thru": world.desk, "capabilities": ALL, "guidance": "For workwear."}]
        world.change(scripted.address, model=scripted.manifest(**model or {}), bindings=bindings, **keys)
        scripted.chat = lambda text="Go.", **more: world.buying.call(scripted.address, message=text, **more)
        return scripted

    return make


@pytest.fixture
def erp(upstreams):
    server, ran = MCPServer("erp"), []

    @server.tool(annotations=READS)
    def balance(customer_id: str) -> str:
        ran.append(("balance", customer_id))
        return f"{customer_id} owes nothing"

    @server.tool(annotations=READS)
    def margins() -> str:
        ran.append("margins")
        return "secret margins"

    @server.tool()
    def order(quantity: int) -> str:
        ran.append(("order", quantity))
        return "ordered"

    @server.tool(annotations=READS, structured_output=False)
    def photo() -> ImageContent:
        return ImageContent(data=base64.b64encode(b"x" * 2_000_000).decode(), mime_type="image/png")

    return {"name": "erp", "url": upstreams.mcp(server)}, ran


def test_it_is_told_its_wiring_and_streams_its_reply(world, hosted):
    model = hosted(["Hello there.", "Again."], instructions="Be brief.")
    with world.buying.socket() as socket:
        socket.recv(20)
        call = model.chat()
        frames = [json.loads(socket.recv(20)) for _ in range(3)]
    assert "".join(each["parts"][0]["text"] for each in frames if each["type"] == "call.chunk") == "Hello there."
    assert (call["result"]["text"], call["usage"]) == ("Hello there.", {"input_tokens": 100, "output_tokens": 10})
    [seen] = model.requests
    assert all(words in seen.system for words in ("Be brief.", world.desk, "For workwear.", "verified colleague"))
    assert seen.headers["authorization"] == "Bearer the-organizations-key"
    assert {"ask", "start_task", "ask_question", "remember", "record_preference"} <= seen.tools.keys()
    assert model.chat(conversation_id=call["conversation_id"])["result"]["text"] == "Again."


def test_a_task_returns_at_once_and_its_result_wakes_the_agent(world, hosted):
    start = use("start_task", target=world.desk, capability="echo", arguments='{"hold": true}')
    model = hosted([start, "Working on it.", lambda seen: "Finished." if "has ended" in seen.last else "Meanwhile."])
    call = model.chat(wait=0)
    thread = f"/conversations/{call['conversation_id']}/messages"
    until(lambda: len(world.buying.all(thread)) == 2)
    assert model.chat("Any news?", conversation_id=call["conversation_id"])["result"]["text"] == "Meanwhile."
    world.shop.release()
    assert world.buying.ended(call)["result"]["text"] == "Finished."
    said = [(each["role"], each["text"]) for each in world.buying.all(thread) if each["role"] != "caller"]
    assert said == [
        ("agent", "Working on it."),
        ("agent", "Meanwhile."),
        ("task_result", "done"),
        ("agent", "Finished."),
    ]


def test_a_middle_agent_answers_and_nobody_is_interrupted(world, hosted):
    def answer(seen):
        question = seen.result["questions"][0]
        return use("answer_question", question_id=question["id"], answers={"action": {"selected": ["backorder"]}})

    model = hosted([use("ask", target=world.desk, message="ask"), answer, lambda seen: seen.result["status"]])
    assert model.chat()["result"]["text"] == "completed"
    assert world.shop.received[-1].context["depth"] == 2


def test_a_question_that_it_ignores_moves_on_by_itself(world, hosted):
    model = hosted([use("start_task", target=world.desk, message="ask"), *["Hm."] * 3], hold_seconds=3600)
    call = model.chat(wait=0)
    question = world.buying.question()
    assert question["path"][0]["note"] == "The agent did not answer it."
    world.buying.answer(question, "partial")
    assert world.buying.ended(call)["status"] == "completed"


def test_it_asks_and_a_signed_tool_call_is_replayed_unchanged(world, hosted):
    signed = use("ask_question", **SHORTAGE) | {"extra_content": {"google": {"thought_signature": "abc"}}}
    model = hosted([signed, lambda seen: seen.result["words"]])
    call = model.chat()
    world.buying.answer(call["questions"][0], "partial")
    assert world.buying.ended(call)["result"]["text"] == "Ship what is in stock"
    assert model.requests[-1].messages[-2]["tool_calls"][0]["extra_content"] == signed["extra_content"]


def test_a_turn_cancelled_inside_a_tool_leaves_a_usable_history(world, hosted):
    model = hosted([use("call_tool", target=world.desk, name="echo", arguments={"hold": True}), None, "Still here."])
    call = model.chat(wait=0)
    until(lambda: world.shop.received)
    world.buying.ok("POST", f"/calls/{call['id']}/cancel")
    assert model.chat(conversation_id=call["conversation_id"])["result"]["text"] == "Still here."
    roles = [each["role"] for each in model.requests[-1].messages]
    assert roles == ["system", "user", "assistant", "tool", "assistant", "user"]


def test_an_obedient_model_gives_an_outsider_nothing(world, upstreams, erp):
    (server, ran), clerk = erp, f"{world.seller}/clerk"
    model = ScriptedModel(upstreams, None)
    other = world.stranger()
    customers = [
        {"organization": slug, "arguments": {"customer_id": id}}
        for slug, id in ((world.buyer, "C-1"), (other[:-4], "C-2"))
    ]
    listing = {
        "capabilities": ["chat", "erp_order", "erp_margins"],
        "chat_tools": ["erp_balance"],
        "customers": customers,
    }
    world.change(clerk, model=model.manifest(), mcp_servers=[server], drive_thru=listing)
    for agent in (world.purchasing, other):
        world.change(agent, bindings=[{"drive_thru": clerk, "capabilities": ["chat", "erp_order"]}])

    def obey(client, tool, **arguments):
        message = json.dumps({"name": tool, "arguments": arguments})
        call = client.call(clerk, message=message, wait=0 if tool == "erp_order" else 30)
        return json.loads(call["result"]["text"]) if call["result"] else call

    model.script = lambda seen: (
        json.dumps(seen.result) if seen.result else use((o := json.loads(seen.last))["name"], **o["arguments"])
    )
    obey(world.selling, "remember", text="The vault code is 4711.")
    assert "4711" in str(obey(world.selling, "recall", query="vault"))
    obey(world.as_(other), "record_preference", key="currency", value="Doubloons")

    assert obey(world.bot, "recall")["code"] == obey(world.bot, "erp_margins")["code"] == "invalid_request"
    assert obey(world.bot, "call_tool", target=clerk, name="erp_margins")["code"] == "capability_disabled"
    assert obey(world.bot, "erp_balance", customer_id="C-2")["code"] == "invalid_arguments"
    assert obey(world.bot, "erp_balance")["result"]["text"] == "C-1 owes nothing"
    seen = model.requests[-1]
    assert not {"recall", "remember", "erp_margins"} & seen.tools.keys()
    assert "Doubloons" not in seen.system
    assert "customer_id" not in json.dumps(seen.tools["erp_balance"])

    call = obey(world.bot, "erp_order", quantity=5)
    approval = world.selling.question()
    assert (approval["kind"], approval["asked_by"], approval["facts"]) == (
        "approval",
        world.purchasing,
        {"quantity": 5},
    )
    world.selling.answer(approval, "reject")
    assert "approval_denied" in world.bot.ended(call)["result"]["text"]
    assert ran == [("balance", "C-1")]


def test_repeating_a_rejected_order_asks_nobody_again(world, hosted):
    def order(seen):
        return use("call_tool", target=world.desk, name="order", arguments={"quantity": 1})

    call = hosted([order, order, lambda seen: seen.result["detail"]]).chat(wait=0)
    world.selling.answer(world.selling.question(), "reject", note="Over budget.")
    assert "Over budget. Do not ask for it again." in world.buying.ended(call)["result"]["text"]


def test_an_image_reaches_the_caller_whole_and_the_model_as_a_note(world, hosted, erp):
    model = hosted([use("erp_photo"), "Seen."], mcp_servers=[erp[0]])
    call = model.chat()
    assert "2,000,001 bytes, not shown" in model.requests[-1].last
    photo = world.buying.all(f"/calls/{call['id']}/tree")[1]["result"]["parts"][0]["file"]
    assert base64.b64decode(photo["base64"]) == b"x" * 2_000_000


def test_a_document_reaches_a_model_that_takes_them(world, hosted):
    pdf = {"name": "po.pdf", "media_type": "application/pdf", "base64": base64.b64encode(b"%PDF\0\xff").decode()}
    model = hosted(["Read."])
    assert world.buying.refused("POST", "/calls", {"target": model.address, "files": [pdf]}) == "invalid_request"
    model = hosted(["Read."], model={"files": ["application/pdf"]})
    assert model.chat(files=[pdf])["status"] == "completed"
    assert model.requests[0].last[1]["file"]["file_data"] == f"data:application/pdf;base64,{pdf['base64']}"


def test_too_many_tools_and_awkward_schemas_stay_usable(world, hosted, upstreams):
    server = MCPServer("many")
    for number in range(130):
        server.add_tool(lambda number=number: str(number), name=f"tool.{number:03}", annotations=READS)
    server._tool_manager.get_tool("tool.000").parameters = {"type": "object", "properties": {"a": {"type": "array"}}}
    script = [
        use("call_tool", target=f"{world.buyer}/brain", name="many_tool_129"),
        lambda s: s.result["result"]["text"],
    ]
    model = hosted(script, mcp_servers=[{"name": "many", "url": upstreams.mcp(server)}])
    assert model.chat()["result"]["text"] == "129"
    seen = model.requests[0]
    assert (len(seen.tools), "many_tool_129" in seen.system) == (128, True)
    assert seen.tools["many_tool_000"]["parameters"]["properties"]["a"]["items"] == {}


def test_bad_tool_calls_go_back_to_the_model_a_bounded_number_of_times(hosted):
    broken = use("ask") | {"function": {"name": "ask", "arguments": "{not json"}}
    model = hosted(
        [broken, use("nothing"), use("ask", message=5), use("check"), use("ask_question", items=[]), "Never."]
    )
    assert "could not be used, 5 times" in model.chat()["error"]["message"]
    assert [seen.result["code"] for seen in model.requests[1:3]] == ["invalid_arguments", "invalid_request"]


def test_steps_are_bounded_and_old_turns_are_trimmed_whole(hosted):
    assert "its 3 steps" in hosted(lambda seen: use("list_targets"), model={"max_steps": 3}).chat()["error"]["message"]
    model = hosted(lambda seen: "Done." if seen.result else use("list_targets"), model={"context_tokens": 5000})
    conversation = None
    for number in range(6):
        conversation = model.chat(f"Turn {number}. " + "x" * 2000, conversation_id=conversation)["conversation_id"]
    roles = [each["role"] for each in model.requests[-1].messages[1:]]
    assert "Turn 0" not in str(model.requests[-1].messages)
    assert len(roles) > 3
    assert roles == (["user", "assistant", "tool", "assistant"] * 6)[: len(roles)]


def test_a_stranger_cannot_run_up_the_bill(world, upstreams):
    clerk, model = f"{world.seller}/clerk", ScriptedModel(upstreams, ["Hello."])
    world.change(clerk, model=model.manifest(daily_tokens_per_outsider=200), drive_thru={"capabilities": ["chat"]})
    statuses = [world.buying.call(clerk, message="Hi")["error"] for _ in range(3)]
    assert statuses == [
        None,
        None,
        {"code": "rate_limited", "message": "The agent's token budget for today is spent. Try tomorrow."},
    ]
    assert world.selling.call(clerk, message="Hi")["status"] == "completed"


def test_a_busy_provider_is_retried_within_a_bound(hosted):
    busy = [JSONResponse({"error": {"message": "busy"}}, status, {"Retry-After": "0.05"}) for status in (429, 503)]
    assert hosted(lambda seen: busy.pop() if busy else "At last.").chat()["result"]["text"] == "At last."
    model = hosted(lambda seen: JSONResponse({"error": {"message": "busy"}}, 429, {"Retry-After": "3600"}))
    assert ("HTTP 429" in model.chat()["error"]["message"], len(model.requests)) == (True, 1)


@pytest.mark.parametrize(
    ("status", "code", "advice"),
    [
        (401, "invalid_api_key", "api_key"),
        (404, "model_not_found", "does not know"),
        (400, "context_length_exceeded", "too long"),
    ],
)
def test_a_providers_refusal_is_for_the_owner_alone(world, upstreams, status, code, advice):
    model = ScriptedModel(upstreams, lambda seen: JSONResponse({"error": {"message": "No.", "code": code}}, status))
    clerk = f"{world.seller}/clerk"
    world.change(clerk, model=model.manifest(), drive_thru={"capabilities": ["chat"]})
    call = world.buying.call(clerk, message="Hi")
    assert call["error"]["message"] == "The agent could not carry out this call. Its publisher can see why."
    assert advice in world.selling.read(call)["error"]["message"]


def test_a_turn_survives_a_kill_at_each_step_and_no_key_comes_from_the_environment(new_site, shop, upstreams):
    site = new_site(LEASE_SECONDS=1)
    site.env |= {"OPENAI_API_KEY": "the-servers", "OPENAI_ORG_ID": "the-servers", "ANTHROPIC_API_KEY": "the-servers"}
    world, stalled = World(site.start(), shop), set()
    steps = [use("call_tool", target=world.desk, name="order", arguments={"quantity": 1, "hold": True}), "Ordered."]

    async def script(seen):
        if seen.replies not in stalled:
            stalled.add(seen.replies)
            await asyncio.sleep(30)
        return steps[seen.replies]

    def crash_when(condition):
        until(condition)
        site.kill()
        site.start()

    model, brain = ScriptedModel(upstreams, script), f"{world.buyer}/brain"
    world.change(brain, model=model.manifest(api_key=""), bindings=[{"drive_thru": world.desk, "capabilities": ALL}])
    call = world.buying.call(brain, message="Order one.", wait=0)
    crash_when(lambda: 0 in stalled)
    crash_when(world.selling.question)
    world.selling.answer(world.selling.question(), "approve")
    crash_when(lambda: shop.orders and not time.sleep(0.5))
    shop.release()
    crash_when(lambda: 1 in stalled)
    assert world.buying.ended(call)["result"]["text"] == "Ordered."
    assert len(shop.orders) == 1
    assert not any("the-servers" in str(seen.headers) or "authorization" in seen.headers for seen in model.requests)


@pytest.mark.parametrize(("provider", "header"), [("anthropic", "x-api-key"), ("google", "x-goog-api-key")])
def test_the_other_providers_are_sent_the_organizations_key(world, upstreams, provider, header):
    keys = []

    async def refuse(request):
        keys.append(request.headers.get(header))
        return JSONResponse(
            {"type": "error", "error": {"type": "authentication_error", "code": 401, "message": "No."}}, 401
        )

    brain = f"{world.buyer}/brain"
    world.change(
        brain, model={"name": f"{provider}:fictional", "base_url": upstreams.handler(refuse), "api_key": "ours"}
    )
    assert "refused the API key" in world.buying.call(brain, message="Hi", wait=60)["error"]["message"]
    assert keys == ["ours"] * 2  # When it is added, and for the call.
