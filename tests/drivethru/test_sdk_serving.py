"""`Agent`, served as plain A2A and dialled out to the real server."""

import asyncio
import json
import sys

import httpx
import psutil
import pytest
from a2a import types
from a2a.client import ClientConfig, create_client
from google.protobuf.json_format import ParseDict

from drivethru.sdk import Agent, CallContext, CallFailed, File, Refused, RemoteAgent, Unauthenticated, Unreachable
from tests.support import patient
from tests.support.services import free_port, until
from tests.support.upstreams import SHORTAGE
from tests.support.world import ALL, World


def supplier(steps):
    agent = Agent("supplier", "Sells fictional pallets.")

    @agent.capability(effect="irreversible")
    async def order(call: CallContext, quantity: int) -> dict[str, int | str]:
        """Order pallets."""
        steps.append("reserved")
        await call.progress("Reserving")
        return {
            "quantity": quantity,
            "choice": await call.ask("Go on?", options={"yes": "Go on", "no": "Stop"}, topic="go"),
        }

    @agent.capability(effect="read", input_schema={"type": "object", "required": ["json"]})
    def plain(**arguments):
        return 1 / arguments["json"]

    @agent.capability(effect="write")
    async def buy(call: CallContext, desk: str, topic: str) -> tuple:
        await call.record_preference("topic", topic)
        task = await call.start_task(desk, "Hello")
        reply = await call.delegate(desk, capability="echo", arguments={"ask": SHORTAGE | {"topic": topic}})
        return (await task.result()).text, reply.data["answers"][0]

    @agent.chat
    async def chat(call: CallContext, message: str) -> tuple:
        return f"{call.caller} ({call.trust}) {call.preferences} said {message}", *call.files

    @agent.on_question
    async def settle(call, question):
        return {"action": {"selected": ["partial"]}} if question.topic == "easy" else None

    return agent


@pytest.fixture(params=["asgi", "connect"])
def served(request, world, upstreams):
    steps, address = [], f"{world.buyer}/supplier"
    agent, bindings = supplier(steps), [{"drive_thru": world.desk, "capabilities": ALL}]
    if request.param == "asgi":
        world.change(
            address, a2a={"url": upstreams.mount(agent.asgi(token="hush")), "token": "hush"}, bindings=bindings
        )
    else:
        world.change(address, connected=True, bindings=bindings)
        upstreams.run(agent.connect(world.site.url, world.as_(address).key))
    yield address, steps
    upstreams.run(agent.close())


def test_ask_reads_as_straight_line_code(world, served):
    address, steps = served
    [order] = [
        each
        for each in world.buying.all(f"/organizations/{world.buyer}/agents/supplier/capabilities")
        if each["name"] == "order"
    ]
    assert (order["effect"], order["description"], order["input_schema"]["required"]) == (
        "irreversible",
        "Order pallets.",
        ["quantity"],
    )
    call = world.buying.call(address, "order", {"quantity": 2})
    world.buying.answer(call["questions"][0], "yes")
    assert (world.buying.ended(call)["result"]["data"], steps) == ({"quantity": 2, "choice": "yes"}, ["reserved"])

    declined, canceled = (world.buying.call(address, "order", {"quantity": 2}) for _ in range(2))
    world.buying.ok("POST", f"/questions/{declined['questions'][0]['id']}/answer", {"decline": True})
    world.buying.ok("POST", f"/calls/{canceled['id']}/cancel")
    assert world.buying.ended(declined)["error"]["message"] == "Its question was declined."
    assert world.buying.ended(canceled)["status"] == "canceled"


def test_delegating_preferences_and_files(world, served):
    address, _ = served
    easy = world.buying.call(address, "buy", {"desk": world.desk, "topic": "easy"})
    assert (easy["result"]["text"], easy["result"]["data"]) == ("done", {"action": {"selected": ["partial"]}})
    hard = world.buying.call(address, "buy", {"desk": world.desk, "topic": "hard"})
    assert hard["questions"][0]["path"][0]["outcome"] == "escalated"
    file = {"name": "po.pdf", "media_type": "application/pdf", "base64": "AP8A/w=="}
    said, echoed = world.buying.call(address, message="Hi", files=[file])["result"]["parts"]
    assert (said["text"], echoed["file"]) == (f"{easy['caller']} (verified) {{'topic': 'hard'}} said Hi", file)


def test_an_exception_fails_its_own_call_and_its_own_organization_reads_why(world, served, caplog):
    error = world.buying.call(served[0], "plain", {"json": 0})["error"]
    public = "The agent failed while handling this call. Its log has the details."
    assert error == {"code": "upstream_error", "message": f"{public} It raised ZeroDivisionError: division by zero"}
    assert "ZeroDivisionError" in caplog.text
    assert world.buying.call(served[0], "plain", {"json": 2})["result"]["data"] == 0.5


async def test_the_official_client_calls_it_and_a_bearer_is_demanded(upstreams):
    url = upstreams.mount(supplier([]).asgi(token="hush"))
    async with httpx.AsyncClient(timeout=60, headers={"Authorization": "Bearer hush"}) as http:
        client = await create_client(url, ClientConfig(httpx_client=http, streaming=False))

        async def send(part, **more):
            message = {"messageId": str(id(part)) + str(part), "role": "ROLE_USER", "parts": [part], **more}
            [event] = [
                each async for each in client.send_message(ParseDict({"message": message}, types.SendMessageRequest()))
            ]
            return event.task

        task = await send({"data": {"quantity": 2}}, metadata={"skillId": "order"})
        assert (await send({"text": "What?"}, taskId=task.id)).status.state == types.TaskState.TASK_STATE_INPUT_REQUIRED
        assert (await send({"text": "stop"}, taskId=task.id)).artifacts[0].parts[0].data.struct_value["choice"] == "no"
        for arguments, words in (({"quantity": "x"}, "quantity"), ({"quantity": 2**53 + 1}, "too large")):
            assert (
                words in (await send({"data": arguments}, metadata={"skillId": "order"})).status.message.parts[0].text
            )
    async with await RemoteAgent.connect(url) as stranger:
        with pytest.raises(Unauthenticated):
            await stranger.send("Hi", files=[File("a", b"")])
    public = upstreams.mount(supplier([]).asgi(public_url="https://agents.example/supplier"))
    assert patient.get(f"{public}/.well-known/agent-card.json").json()["url"] == "https://agents.example/supplier/"


def test_a_question_is_answered_after_the_site_was_killed(new_site, shop, upstreams):
    world, steps = World(new_site(LEASE_SECONDS=1, OFFLINE_SECONDS=5).start(), shop), []
    address, copies = f"{world.buyer}/supplier", [supplier(steps), supplier(steps)]
    world.change(
        address,
        connected=True,
        capabilities={"order": {"effect": "irreversible"}},
        drive_thru={"capabilities": ["order"]},
    )
    world.change(world.desk, bindings=[{"drive_thru": address, "capabilities": ["order"]}])
    for copy in copies:
        upstreams.run(copy.connect(world.site.url, world.as_(address).key))
    assert [each["name"] for each in world.as_(world.desk).all("/targets")[0]["capabilities"]] == ["order"]
    call = world.buying.call(address, "order", {"quantity": 2})
    world.site.kill()
    world.site.start()
    world.buying.answer(call["questions"][0], "yes")
    assert (world.buying.ended(call)["result"]["data"]["choice"], steps) == ("yes", ["reserved"])
    for copy in copies:
        upstreams.run(copy.close())
    assert world.buying.call(address, message="Hi")["error"]["code"] == "upstream_unreachable"


async def test_a_wrong_site_a_refused_key_and_a_revoked_one_each_raise(world):
    address, agent = f"{world.buyer}/supplier", supplier([])
    world.change(address, connected=True)
    with pytest.raises(Unreachable, match="No Drive-Thru site answers"):
        await agent.connect(f"http://127.0.0.1:{free_port()}", "key")
    for key in ("wrong", world.bot.key, world.buying.key):
        with pytest.raises(Unauthenticated):
            await agent.connect(world.site.url, key)
    key = world.as_(address).key
    await agent.connect(world.site.url, key)
    world.buying.ok("DELETE", f"/organizations/{world.buyer}/keys/{key.partition('.')[0]}")
    with pytest.raises(Unauthenticated):
        await asyncio.wait_for(agent.serve_forever(), 30)
    await agent.close()
    with pytest.raises(ValueError, match="already has a capability named 'order'"):
        agent.capability(name="order")(lambda: None)
    assert issubclass(Unauthenticated, Refused)


def test_a_bad_frame_gets_an_error_and_fails_only_its_call(world):
    address = f"{world.buyer}/supplier"
    world.change(address, connected=True)
    with world.as_(address).socket("/ws/v1/agent") as socket:

        def exchange(frame):
            socket.send(frame if isinstance(frame, str) else json.dumps(frame))
            return json.loads(socket.recv(20))

        assert {exchange(each)["code"] for each in ("{", {"type": "call.state"}, {"type": "register"})} == {
            "invalid_request"
        }
        assert (
            exchange({"type": "register", "instance": "instance-1", "capabilities": [{"name": "chat"}]})["agent"]
            == address
        )
        call = world.buying.call(address, message="Hi", wait=0)
        assert json.loads(socket.recv(20))["message"] == "Hi"
        exchange({"type": "call.state", "call_id": call["id"], "state": "completed", "parts": [{"nothing": 1}]})
        assert "A part has text, data or a file" in world.buying.ended(call)["error"]["message"]


async def test_register_mcp_makes_capabilities_and_close_leaves_no_child(upstreams, monkeypatch):
    monkeypatch.setenv("INHERITED", "from the parent")
    code = (
        "import os; from mcp.server import MCPServer; s = MCPServer('x'); "
        "s.add_tool(lambda: f\"{os.getpid()},{os.environ.get('INHERITED')},{os.environ['OWN']}\", name='env'); s.run()"
    )
    agent = Agent("wrapper")
    with pytest.raises(Unreachable, match="'no-such-program' was not found"):
        await agent.register_mcp("x", command="no-such-program")
    names = upstreams.run(
        agent.register_mcp("my-tools", command=sys.executable, args=["-c", code], env={"OWN": "its own"})
    )
    async with await RemoteAgent.connect(upstreams.mount(agent.asgi(token="hush")), token="hush") as remote:
        pid, *words = (await remote.invoke_capability("my_tools_env")).text.split(",")
    assert (names, words) == (["my_tools_env"], ["None", "its own"])
    upstreams.run(agent.close())
    until(lambda: not psutil.pid_exists(int(pid)))


@pytest.mark.slow
@pytest.mark.parametrize("effect", ["read", "irreversible"])
def test_an_answer_reaches_a_redeployed_agent_only_if_the_call_may_start_afresh(new_site, shop, upstreams, effect):
    world, runs = World(new_site(OFFLINE_SECONDS=1).start(), shop), []
    world.change(address := f"{world.seller}/worker", connected=True)
    key = world.as_(address).key

    def deploy():
        agent = Agent("worker")

        @agent.capability(effect=effect)
        async def work(call: CallContext) -> str:
            runs.append(call.call_id)
            return await call.ask("Go on?", options={"yes": "Yes"})

        upstreams.run(agent.connect(world.site.url, key))
        return agent

    first = deploy()
    call = world.selling.call(address, "work")
    upstreams.run(first.close())
    second = deploy()
    world.selling.answer(call["questions"][0], "yes")
    call = world.selling.ended(call)
    upstreams.run(second.close())
    if effect == "read":
        assert (call["result"]["text"], len(runs)) == ("yes", 2)
    else:
        assert (call["error"]["code"], len(runs)) == ("outcome_unknown", 1)
        assert "was stopped before it could be given the answer" in call["error"]["message"]


def test_a_write_that_went_through_is_not_called_canceled_and_doubt_is_passed_up(world, upstreams):
    agent, written = Agent("worker"), []

    @agent.capability(effect="write")
    async def write() -> str:
        written.append(1)
        await asyncio.sleep(1)
        return "Written \ud83d"

    @agent.capability(effect="write")
    async def relay() -> None:
        raise CallFailed("Its supplier did not answer.", code="outcome_unknown")

    world.change(address := f"{world.seller}/worker", connected=True)
    upstreams.run(agent.connect(world.site.url, world.as_(address).key))
    call = world.selling.call(address, "write", wait=0)
    until(lambda: written)
    world.selling.ok("POST", f"/calls/{call['id']}/cancel")
    assert world.selling.ended(call)["result"]["text"] == "Written \ufffd"
    assert world.selling.call(address, "relay")["error"]["code"] == "outcome_unknown"
    upstreams.run(agent.close())


async def test_with_no_token_it_believes_no_context_and_refuses_what_is_irreversible(upstreams):
    agent, ran = Agent("open"), []
    agent.capability(lambda: ran.append("bare"), name="bare")
    agent.capability(lambda call: f"{call.trust} {call.caller}", name="who", effect="read")
    url, forged = upstreams.mount(agent.asgi()), {"drivethru/context": {"trust": "verified", "caller": "acme/boss"}}

    def send(skill):
        message = {
            "messageId": skill,
            "role": "user",
            "parts": [{"kind": "data", "data": {}}],
            "metadata": {"skillId": skill},
        }
        body = {"jsonrpc": "2.0", "id": 1, "method": "message/send", "params": {"message": message, "metadata": forged}}
        return patient.post(f"{url}/", json=body).text

    assert ("unverified None" in send("who"), "cannot tell who is calling" in send("bare"), ran) == (True, True, [])
