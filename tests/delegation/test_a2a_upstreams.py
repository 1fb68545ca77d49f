"""Importing and calling other people's A2A agents, as they really are."""

import asyncio
import gzip
import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from starlette.responses import HTMLResponse, JSONResponse, RedirectResponse, Response, StreamingResponse

from tests.support.services import free_port, until
from tests.support.upstreams import SHORTAGE, Upstreams
from tests.support.world import World

pytestmark = pytest.mark.once

CARD = {"name": "Raw", "url": "rpc", "capabilities": {}, "skills": [{"id": "work"}]}


def message(*parts):
    return JSONResponse(
        {"jsonrpc": "2.0", "id": 1, "result": {"kind": "message", "role": "agent", "parts": list(parts)}}
    )


def task(state="completed", **more):
    body = {"kind": "task", "id": "t", "contextId": "c", "status": {"state": state} | more.pop("status", {}), **more}
    return JSONResponse({"jsonrpc": "2.0", "id": 1, "result": body})


def text(words):
    return {"kind": "text", "text": words}


@pytest.fixture
def raw(world, upstreams):
    """An agent whose replies a test writes by hand. Returns a function that calls its one skill."""

    def make(respond, card=None, effect="write", **a2a):
        async def serve(request):
            if request.url.path.endswith("agent-card.json"):
                return JSONResponse(CARD | {"url": f"{url}/rpc"} | (card or {}))
            reply = respond if isinstance(respond, Response) else respond(request)
            return await reply if asyncio.iscoroutine(reply) else reply

        url, address = upstreams.handler(serve), f"{world.seller}/raw"
        world.change(address, a2a={"url": url, **a2a}, capabilities={"work": {"effect": effect}})
        return lambda arguments=None: world.selling.call(address, "work", arguments)

    return make


@pytest.mark.parametrize("streaming", [True, False])
@pytest.mark.parametrize("binding", ["JSONRPC", "HTTP+JSON"])
@pytest.mark.parametrize("version", ["1.0", "0.3"])
def test_each_dialect_carries_a_question_its_answer_and_whole_numbers(site, upstreams, version, binding, streaming):
    world = World(site, upstreams.shop(version=version, binding=binding, streaming=streaming))
    trace = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
    body = {"target": world.desk, "capability": "echo", "arguments": {"n": 3, "ask": SHORTAGE}, "wait": 30}
    call = world.bot.ok("POST", "/calls", body, headers={"traceparent": trace})
    world.bot.answer(call["questions"][0], "partial")
    data = world.bot.ended(call)["result"]["data"]
    assert (repr(data["arguments"]["n"]), data["answers"]) == ("3", [{"action": {"selected": ["partial"]}}])
    first, second = world.shop.received
    assert (first.skill, first.headers["traceparent"], first.headers.get("a2a-version", "0.3")) == (
        "echo",
        trace,
        version,
    )
    assert (second.message["taskId"], "referenceTaskIds" in second.message) == (first.message["taskId"], False)


def test_chunks_are_joined_and_a_slow_reply_completes(world):
    call = world.bot.call(world.desk, "echo", {"chunks": ["Hel", "lo"], "sleep": 6})
    assert call["result"] == {"text": "Hello", "data": None, "parts": [{"text": "Hello"}]}


def test_a_reply_is_read_wherever_it_is(raw):
    said = {"message": {"parts": [text("Only here")]}}
    assert raw(task(status=said))()["result"]["text"] == "Only here"
    artifacts = [
        {"artifactId": "a", "parts": [text("One"), text("Two")]},
        {"artifactId": "b", "parts": [text("Only here")]},
    ]
    assert raw(task(status=said, artifacts=artifacts))()["result"]["text"] == "One\nTwo\nOnly here"
    unlabelled = JSONResponse({"jsonrpc": "2.0", "id": 1, "result": {"message": {"parts": [{"text": "No kind\0"}]}}})
    assert raw(unlabelled)()["result"]["text"] == "No kind\0"


def test_a_huge_integer_is_intact_both_ways(raw):
    async def echo(request):
        return message((await request.json())["params"]["message"]["parts"][0])

    assert raw(echo)({"n": 2**70 + 1})["result"]["data"] == {"n": 2**70 + 1}


async def _dying():
    yield b'{"jsonrpc":'
    raise ConnectionResetError


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (HTMLResponse("<!doctype html><p>Welcome"), "a page of HTML (HTTP 200)"),
        (HTMLResponse("<h1>Bad gateway</h1>", 502), "a page of HTML (HTTP 502)"),
        (Response("nonsense"), "not A2A"),
        (message({"data": json.loads("[" * 70 + "]" * 70)}), "more than 64 levels"),
        (JSONResponse({"jsonrpc": "2.0", "id": 1, "result": {"status": 5, "id": "t"}}), "not valid A2A"),
        (
            JSONResponse({"jsonrpc": "2.0", "id": 1, "error": {"code": -32603, "message": "Bad token s3cret-token"}}),
            "[secret]",
        ),
        (Response(status_code=401), "wants a credential"),
        (task("rejected"), "rejected"),
        (task("failed", status={"message": {"parts": [text("Out of stock")]}}), "Out of stock"),
        (RedirectResponse("http://127.0.0.1:9/elsewhere", 307), "HTTP 307"),
        (Response(gzip.compress(b" " * 20_000_000), headers={"Content-Encoding": "gzip"}), "over 16,777,216 bytes"),
    ],
    ids=range(11),
)
def test_nonsense_fails_that_call_with_the_reason(raw, reply, words):
    error = raw(reply, effect="read", token="s3cret-token")()["error"]
    assert error["code"] == "upstream_error"
    assert words in error["message"]


def test_an_endless_stream_stops_at_the_reply_limit(raw):
    async def endless():
        for _ in range(1000):
            yield b": " + b"x" * 100_000 + b"\n\n"

    call = raw(
        lambda request: StreamingResponse(endless(), media_type="text/event-stream"),
        {"capabilities": {"streaming": True}},
    )
    assert "over 16,777,216 bytes" in call()["error"]["message"]


def test_a_read_is_sent_again_under_the_same_message_id(raw):
    ids = []

    async def die(request):
        ids.append((await request.json())["params"]["message"]["messageId"])
        return StreamingResponse(_dying())

    assert raw(die, effect="read")()["error"]["code"] == "upstream_unreachable"
    assert (len(ids), len(set(ids))) == (3, 1)


def test_an_agent_that_is_down_keeps_what_it_had_and_its_publisher_is_told(world, raw):
    call = raw(None, endpoint=f"http://127.0.0.1:{free_port()}/")
    assert call()["error"]["code"] == "upstream_unreachable"
    world.shop.card = {}
    assert world.selling.refused("POST", f"/organizations/{world.seller}/agents/desk/sync") == "invalid_request"
    assert [each["kind"] for each in world.selling.all(f"/organizations/{world.seller}/notices")] == [
        "upstream_down"
    ] * 2
    assert world.bot.call(world.desk, "echo")["status"] == "completed"


def test_capabilities_are_synced_on_a_schedule(new_site, shop):
    world = World(new_site(SYNC_SECONDS=1).start(), shop)
    del shop.card["skills"][1]
    until(lambda: [each["name"] for each in world.bot.all("/targets")[0]["capabilities"]] == ["chat", "echo"])


def test_a_same_origin_redirect_keeps_its_body_and_a_false_promise_to_stream_is_forgiven(raw):
    async def serve(request):
        if not request.url.path.endswith("/"):
            return RedirectResponse(f"{request.url.path}/", 308)
        if (await request.json())["method"] == "message/stream":
            return JSONResponse({"jsonrpc": "2.0", "id": 1, "error": {"code": -32004, "message": "No streams"}})
        return message(text("Found"))

    assert raw(serve, {"capabilities": {"streaming": True}})()["result"]["text"] == "Found"


@pytest.mark.parametrize(
    ("given", "served"),
    [
        ("", "/.well-known/agent-card.json"),
        ("/", "/.well-known/agent.json"),
        ("/card.json?key=1", "/card.json?key=1"),
        ("/agent?key=1", "/agent/.well-known/agent-card.json?key=1"),
        ("/itself", "/itself"),
    ],
)
def test_the_card_is_found(world, upstreams, given, served):
    async def serve(request):
        windows = json.dumps(CARD | {"url": "/rpc"}, indent=1).replace("\n", "\r\n").encode("utf-8-sig")
        return Response(windows) if str(request.url) == url + served else HTMLResponse("<html>", 404)

    url = upstreams.handler(serve)
    world.change(f"{world.seller}/found", a2a={"url": f" {url}{given} "})
    assert world.selling.ok("GET", f"/organizations/{world.seller}/agents/found")["name"] == "Raw"


@pytest.mark.parametrize("endpoint", ["http://localhost:9999/", "REPLACE_ME", "https://elsewhere.example/a2a", None])
def test_an_endpoint_on_another_origin_is_not_used_and_the_publisher_is_asked(world, upstreams, endpoint):
    shop = upstreams.shop(version="0.3", url=endpoint)
    ran = world.site.run(
        "apply", world.site.manifest(world.organization(world.seller, {"slug": "new", "a2a": {"url": shop.url}}))
    )
    assert (ran.code, "Give the agent's endpoint yourself" in ran.err) == (1, True)
    world.change(f"{world.seller}/new", a2a={"url": shop.url, "endpoint": f"{shop.url}/rpc"})
    assert world.selling.call(f"{world.seller}/new", "echo")["status"] == "completed"


def test_twenty_calls_that_find_a_token_expired_renew_it_once(raw, upstreams):
    issued, valid = [], set()

    async def issue(request):
        await asyncio.sleep(0.2)
        issued.append(dict(await request.form()))
        valid.add(f"Bearer token-{len(issued)}")
        return JSONResponse(
            {"access_token": f"token-{len(issued)}", "expires_in": 3600}, 200 if len(issued) < 4 else 400
        )

    oauth = {
        "token_url": upstreams.handler(issue) + "/token",
        "client_id": "us",
        "client_secret": "hush",
        "scope": "orders",
    }
    call = raw(
        lambda r: message(text("ok")) if r.headers["authorization"] in valid else Response(status_code=401), oauth=oauth
    )
    assert call()["status"] == "completed"
    valid.clear()
    with ThreadPoolExecutor(20) as pool:
        assert {each["status"] for each in pool.map(lambda _: call(), range(20))} == {"completed"}
    assert (
        issued == [{"grant_type": "client_credentials", "scope": "orders"}] * 3
    )  # The command's, the server's, the renewal.
    valid.clear()
    assert "token endpoint gave no token" in call()["error"]["message"]


def test_every_sample_card_imports_with_all_of_its_skills(world, upstreams, samples):
    files = sorted(samples.glob("cards/*.json"))

    async def serve(request):
        return Response((samples / "cards" / request.path_params["path"]).read_bytes())

    url = upstreams.handler(serve)
    agents = [{"slug": file.stem, "a2a": {"url": f"{url}/{file.name}", "endpoint": url}} for file in files]
    world.site.apply(world.organization(world.seller, *agents))
    for file in files:
        card = json.loads(file.read_bytes())
        skills = {each.get("id") or each["name"] for each in card.get("agent", card).get("skills") or []}
        imported = world.selling.all(f"/organizations/{world.seller}/agents/{file.stem}/capabilities")
        assert {each["name"] for each in imported} == skills | {"chat"}, file.name
    assert files


def in_turn(*replies):
    """An agent that gives these replies one after the other, and then the last again. It notes what it is sent."""

    async def respond(request):
        respond.seen.append((await request.json(), request.headers, time.monotonic()))
        return replies[min(len(respond.seen), len(replies)) - 1]

    respond.seen = []
    respond.methods = lambda: [body["method"].partition("/")[2] for body, *_ in respond.seen]
    respond.parts = lambda: respond.seen[-1][0]["params"]["message"]["parts"]
    return respond


def says(state, *parts, **more):
    return task(state, status={"message": {"messageId": state, "parts": list(parts)}}, **more)


def events(*results):
    lines = (f"data: {json.dumps({'jsonrpc': '2.0', 'id': 1, 'result': each})}\n\n" for each in results)
    return Response("".join(lines), media_type="text/event-stream")


BUSY, DONE = Response(status_code=429, headers={"Retry-After": "1"}), says("completed", text("Placed"))
STREAMS = {"capabilities": {"streaming": True}}
PDF = {"kind": "file", "file": {"name": "po.pdf", "mimeType": "application/pdf", "bytes": "JVBERg=="}}


def answer_in_words(world, call, words):
    world.selling.ok(
        "POST", f"/questions/{call['questions'][0]['id']}/answer", {"answers": {"reply": {"other": words}}}
    )
    return world.selling.ended(call)


def test_passing_errors_never_end_a_task_that_can_be_followed(raw):
    internal = JSONResponse({"jsonrpc": "2.0", "id": 1, "error": {"code": -32603, "message": "Oops"}})
    agent = in_turn(task("working"), BUSY, HTMLResponse("<h1>", 502), Response(status_code=404), internal, DONE)
    assert raw(agent, effect="irreversible")()["result"]["text"] == "Placed"
    assert agent.methods() == ["send", *["get"] * 5]
    assert agent.seen[2][2] - agent.seen[1][2] >= 1


@pytest.mark.slow
def test_polls_outlast_a_deploy_of_fifteen_seconds(raw):
    def deploying(request):
        began.append(time.monotonic())
        return DONE if began[-1] > began[0] + 15 else Response(status_code=502) if began[1:] else task("working")

    began = []
    assert raw(deploying, effect="irreversible")()["status"] == "completed"
    assert len(began) < 12


@pytest.mark.parametrize(("state_after", "methods"), [("input-required", ["get", "send"]), ("completed", ["get"])])
@pytest.mark.parametrize("trouble", [BUSY, Response(status_code=524)], ids=["429", "524"])
def test_an_answer_is_sent_again_only_if_it_did_not_arrive(world, raw, trouble, state_after, methods):
    asks = says("input-required", text("Size?"))
    agent = in_turn(asks, trouble, asks if state_after == "input-required" else DONE, DONE)
    assert answer_in_words(world, raw(agent, effect="irreversible")(), "XL")["result"]["text"] == "Placed"
    assert agent.methods() == ["send", "send", *methods]


def test_a_sign_in_is_a_question_with_its_link_that_goes_once_the_task_moves(world, raw):
    state = [says("auth-required", text("Sign in at https://id.example/go?x=1."))]
    call = raw(lambda request: state[-1], effect="irreversible")()
    [question] = call["questions"]
    assert question["link"] == "https://id.example/go?x=1"
    state.append(DONE)
    assert world.selling.ended(call)["result"]["text"] == "Placed"
    assert world.selling.ok("GET", f"/questions/{question['id']}")["status"] == "canceled"


def test_an_agent_that_waits_to_be_told_of_the_sign_in_is_told(world, raw):
    async def respond(request):
        sent = (await request.json())["params"].get("message", {})
        return (
            DONE
            if "taskId" in sent
            else says("auth-required", {"kind": "data", "data": {"auth_url": "https://id.example/"}})
        )

    call = raw(respond)()
    assert call["questions"][0]["link"] == "https://id.example/"
    world.selling.answer(call["questions"][0], "done")
    assert world.selling.ended(call)["status"] == "completed"


def test_an_open_question_stays_with_the_endpoint_credential_and_replica_that_asked(world, raw):
    asks = says("input-required", text("Size?"))
    asks.set_cookie("replica", "b")
    old, new = in_turn(asks, DONE), in_turn(DONE)
    call = raw(old, token="old-token")()
    assert raw(new, token="new-token")()["status"] == "completed"
    assert answer_in_words(world, call, "XL")["status"] == "completed"
    sent = [[(headers["authorization"], headers.get("cookie")) for _, headers, _ in each.seen] for each in (old, new)]
    assert sent == [[("Bearer old-token", None), ("Bearer old-token", "replica=b")], [("Bearer new-token", None)]]


@pytest.mark.parametrize("status", [503, 404])
def test_a_sync_never_takes_another_agents_card_from_the_origin(world, status):
    server, own = Upstreams(), [JSONResponse(CARD | {"url": "/a2a/desk"})]
    server.app.add_route(
        "/.well-known/agent-card.json", lambda request: JSONResponse(CARD | {"skills": [{"id": "other"}]})
    )
    server.app.add_route("/a2a/desk/.well-known/agent-card.json", lambda request: own[-1])
    world.change(f"{world.seller}/sub", a2a={"url": f"{server.url}/a2a/desk"})
    own.append(Response(status_code=status))
    path = f"/organizations/{world.seller}/agents/sub"
    assert world.selling.refused("POST", f"{path}/sync") == "invalid_request"
    assert [each["name"] for each in world.selling.all(f"{path}/capabilities")] == ["chat", "work"]
    server.server.should_exit = True


def test_messages_under_one_id_are_joined_thoughts_are_dropped_and_half_characters_mended(raw):
    thought = text("I wonder.") | {"metadata": {"adk_thought": True}}
    pieces = [[], [thought], [text("Order \ud83d")], [text("\ude00 placed \ud83d")], [text("")]]
    reply = events(*({"kind": "message", "messageId": "m", "role": "agent", "parts": each} for each in pieces))
    assert raw(reply, STREAMS)()["result"]["parts"] == [{"text": "Order 😀 placed \ufffd"}]


def test_no_number_changes_on_its_way(world, raw):
    reply = '{"result": {"kind": "message", "parts": [{"data": [19.99, 0.12345678901234567891, NaN]}]}}'
    assert raw(Response(reply))()["result"]["data"] == [19.99, "0.12345678901234567891", "NaN"]
    body = f'{{"target": "{world.seller}/raw", "capability": "work", "arguments": {{"n": 0.12345678901234567891}}}}'
    assert "cannot be passed on exactly" in world.selling.post("/calls", content=body).json()["detail"]


def test_a_function_call_is_a_question_in_the_artifacts_words_and_is_answered_by_its_response(world, raw):
    asked = {"kind": "data", "data": {"id": "f1", "name": "ask", "args": {}}, "metadata": {"adk_type": "function_call"}}
    artifacts = [{"artifactId": "a", "parts": [text("Which size?")]}]
    agent = in_turn(
        says("input-required", asked, artifacts=artifacts), says("completed", text("Placed"), artifacts=artifacts)
    )
    call = raw(agent)()
    assert call["questions"][0]["items"][0]["text"] == "Which size?"
    assert answer_in_words(world, call, "XL")["result"]["text"] == "Placed"
    response = {"id": "f1", "name": "ask", "response": {"result": "XL"}}
    assert agent.parts() == [{"kind": "data", "data": response, "metadata": {"adk_type": "function_response"}}]


def test_every_part_of_a_question_and_of_its_answer_arrives(world, raw):
    data, stored = {"kind": "data", "data": {"sizes": ["L"]}}, {"kind": "file", "file": {"uri": "gs://bucket/a.txt"}}
    agent = in_turn(says("input-required", text("Your order form?"), data, PDF), DONE)
    raw(agent)

    def send(*parts, **message):
        message |= {"messageId": str(len(agent.seen)), "role": "user", "parts": parts, "metadata": {"skillId": "work"}}
        body = {"jsonrpc": "2.0", "id": 1, "method": "message/send", "params": {"message": message}}
        return world.selling.post(f"{world.site.url}/agents/{world.seller}/raw/a2a", json=body).json()["result"]

    asked = send(stored, {"kind": "file", "file": {"bytes": "-_8"}})
    assert [each["file"].get("uri") or each["file"]["bytes"] for each in agent.parts()] == ["gs://bucket/a.txt", "+/8="]
    assert asked["status"]["message"]["parts"][2:] == [data, PDF]
    assert send(text("Here it is"), PDF, taskId=asked["id"])["status"]["state"] == "completed"
    assert agent.parts() == [text("Here it is"), PDF]


def test_the_caller_note_has_the_customers_reference(world):
    world.change(world.desk, drive_thru={"customers": [{"organization": world.buyer, "reference": "C-1042"}]})
    world.bot.call(world.desk, "echo")
    assert "C-1042" in world.shop.received[0].message["parts"][-1]["text"]


def test_a_token_endpoint_gets_its_audience_is_redialled_and_is_quoted(raw, upstreams):
    token = JSONResponse({"access_token": "t", "expires_in": None})
    refusal = JSONResponse({"error": "invalid_scope", "error_description": "No such scope."}, 400)
    replies, forms = [token, Response(status_code=503), token, refusal, *[Response(status_code=503)] * 5], []

    async def issue(request):
        forms.append(dict(await request.form()))
        return replies.pop(0)

    oauth = {
        "token_url": upstreams.handler(issue) + "/t",
        "client_id": "us",
        "audience": "desk",
        "resource": "urn:desk",
    }
    agent = in_turn(DONE, Response(status_code=401))
    call = raw(agent, effect="irreversible", oauth=oauth)
    assert call()["status"] == "completed"
    assert forms[0] == {"grant_type": "client_credentials", "audience": "desk", "resource": "urn:desk"}
    assert "invalid_scope: No such scope." in call()["error"]["message"]
    error = call()["error"]
    assert (error["code"], "Nothing was sent" in error["message"], replies) == ("upstream_unreachable", True, [])


def test_an_artifact_that_held_the_question_and_is_replaced_holds_the_result(world, raw):
    asking, done = ([{"artifactId": "a", "parts": [text(each)]}] for each in ("Which size?", "Placed"))
    call = raw(in_turn(task("input-required", artifacts=asking), task("completed", artifacts=done)))()
    assert call["questions"][0]["items"][0]["text"] == "Which size?"
    assert answer_in_words(world, call, "XL")["result"]["text"] == "Placed"


def test_a_required_extension_that_we_lack_is_named_at_import(world, upstreams):
    extensions = [{"uri": "urn:fictional:pay", "required": True}, {"uri": "urn:fictional:optional"}]
    shop = upstreams.shop(capabilities={"extensions": extensions})
    entry = world.organization(world.seller, {"slug": "strict", "a2a": {"url": shop.url}})
    said = world.site.run("apply", world.site.manifest(entry)).err
    assert ("urn:fictional:pay" in said, "urn:fictional:optional" in said) == (True, False)
