"""Importing and calling other people's A2A agents, as they really are."""

import asyncio
import gzip
import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from starlette.responses import HTMLResponse, JSONResponse, RedirectResponse, Response, StreamingResponse

from tests.support.services import free_port, until
from tests.support.upstreams import SHORTAGE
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
        (task("auth-required"), "wants authentication"),
        (task("failed", status={"message": {"parts": [text("Out of stock")]}}), "Out of stock"),
        (RedirectResponse("http://127.0.0.1:9/elsewhere", 307), "HTTP 307"),
        (Response(gzip.compress(b" " * 20_000_000), headers={"Content-Encoding": "gzip"}), "over 16,777,216 bytes"),
    ],
    ids=range(12),
)
def test_nonsense_fails_that_call_with_the_reason(raw, reply, words):
    error = raw(reply, token="s3cret-token")()["error"]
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


@pytest.mark.parametrize(
    ("effect", "code", "sent"), [("irreversible", "outcome_unknown", 1), ("read", "upstream_unreachable", 3)]
)
def test_a_server_that_dies_mid_call_is_sent_again_only_what_is_safe(raw, effect, code, sent):
    ids = []

    async def die(request):
        ids.append((await request.json())["params"]["message"]["messageId"])
        return StreamingResponse(_dying())

    assert raw(die, effect=effect)()["error"]["code"] == code
    assert (len(ids), len(set(ids))) == (sent, 1)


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
