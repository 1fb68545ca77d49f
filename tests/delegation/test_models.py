"""Models' odd replies and strict servers. Each server here is a script: no model runs."""

import json
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from starlette.responses import JSONResponse, Response

from delegation.backends.model_providers import model_for
from drivethru.kinds import KINDS
from drivethru.kinds.base import UpstreamSettings
from tests.support.models import ScriptedModel, streamed, use
from tests.support.old_mcp import OldServer, tool
from tests.support.services import until


@pytest.fixture
def brain(world, upstreams):
    """Makes a hosted agent whose one MCP tool has this schema. `model.ran` has the arguments of each run."""

    def make(script, schema=None):
        model, server = (
            ScriptedModel(upstreams, script),
            OldServer(upstreams, [tool("t", schema or {"type": "object"})]),
        )
        world.change(f"{world.buyer}/brain", model=model.manifest(), mcp_servers=[{"name": "s", "url": server.url}])
        model.chat = lambda: world.buying.call(f"{world.buyer}/brain", message="Go.")
        model.ran = lambda: [params["arguments"] for _, params in server.calls]
        return model

    return make


def calling(arguments, **more):
    return {"tool_calls": [{"index": 0, **use("s_t"), "function": {"name": "s_t", "arguments": arguments}, **more}]}


@pytest.mark.parametrize(
    ("deltas", "ending", "words", "requests"),
    [
        ([calling("")], "length", "ran out of room", 1),
        ([], "length", "ran out of room", 1),
        ([{"content": "Half"}], "content_filter", "refused to reply", 1),
        ([{"refusal": "I will not."}], "stop", "I will not.", 1),
        ([calling("{}")], "MALFORMED_FUNCTION_CALL", "MALFORMED_FUNCTION_CALL", 4),
        ([calling("{}")], None, "never finished", 4),
        ([], "stop", "was empty", 4),
    ],
    ids=["cut tool call", "cut before a word", "filtered", "refusal", "malformed", "unfinished", "empty"],
)
def test_only_a_finished_reply_is_acted_on(brain, deltas, ending, words, requests):
    model = brain(lambda seen: streamed(deltas, ending))
    assert words in model.chat()["error"]["message"]
    assert (len(model.requests), model.ran()) == (requests, [])


def test_a_reply_with_no_events_is_asked_for_again(brain):
    replies = ["Hello.", Response("", media_type="text/event-stream")]
    assert brain(lambda seen: replies.pop()).chat()["result"]["text"] == "Hello."


def test_parallel_calls_under_one_index_repeated_usage_and_half_a_character(brain):
    more = {"tool_calls": [{"index": 0, "function": {"arguments": "2}"}}]}
    first = streamed([calling('{"n": 1}'), calling('{"n": '), more], "tool_calls", usage_everywhere=True)
    model = brain([first, streamed([{"content": "\ud83d"}, {"content": "\ude00 \ud83d"}], "stop")])
    call = model.chat()
    assert sorted(each["n"] for each in model.ran()) == [1, 2]
    assert (call["usage"], call["result"]["text"]) == ({"input_tokens": 200, "output_tokens": 20}, "😀 \ufffd")


def test_the_fields_that_a_server_attaches_are_replayed_unless_it_refuses_them(brain):
    details = [{"type": "reasoning.encrypted", "data": "a"}, {"type": "reasoning.encrypted", "data": "b"}]
    deltas = [{"reasoning_details": details[:1]}, {"reasoning_details": details[1:]}, calling("{}", signature="s")]

    def second(seen):
        return JSONResponse({"error": {"message": "Unknown field."}}, 400) if "signature" in str(seen.body) else "Done."

    model = brain([streamed(deltas, "tool_calls"), second])
    assert model.chat()["result"]["text"] == "Done."
    replayed = model.requests[1].messages[-2]
    assert (replayed["reasoning_details"], replayed["tool_calls"][0]["signature"]) == (details, "s")


def test_refused_names_are_changed_and_changed_back_and_root_branches_are_merged(brain):
    nested = {"type": "object", "properties": {"a[b]": {"type": "string"}}}
    schema = {
        "type": "object",
        "allOf": [{"properties": {"$top": {"type": "integer"}, "where": nested}, "required": ["$top"]}],
        "oneOf": [{"properties": {"id": {}}, "required": ["id"]}, {"properties": {"name": {}}, "required": ["name"]}],
    }
    model = brain([use("s_t", _top=3, id=1, where={"a_b_": "x"}), "Done."], schema)
    model.chat()
    offered = model.requests[0].tools["s_t"]["parameters"]
    assert (list(offered["properties"]), offered["required"]) == (["_top", "where", "id", "name"], ["_top"])
    assert model.ran() == [{"$top": 3, "id": 1, "where": {"a[b]": "x"}}]


def test_a_server_without_tools_serves_an_agent_that_has_none(world, upstreams, brain):
    def no_tools(seen):
        return JSONResponse({"error": {"message": "It does not support tools."}}, 400) if seen.tools else "Hello."

    world.change(f"{world.buyer}/plain", model=ScriptedModel(upstreams, no_tools).manifest())
    assert world.buying.call(f"{world.buyer}/plain", message="Hi")["result"]["text"] == "Hello."
    assert "does not support tools" in brain(no_tools).chat()["error"]["message"]


@pytest.mark.parametrize(
    ("status", "code", "words"),
    [
        (429, "insufficient_quota", "no credit"),
        (403, "unsupported_country_region_territory", "does not allow"),
        (401, "invalid_api_key", "api_key"),
    ],
)
def test_a_lasting_refusal_is_sent_once_quoted_and_noticed_until_a_call_works(world, brain, status, code, words):
    replies = ["Hello.", JSONResponse({"error": {"message": "Their own words.", "code": code}}, status)]
    model, notices = brain(lambda seen: replies.pop()), f"/organizations/{world.buyer}/notices"
    message = model.chat()["error"]["message"]
    assert (words in message, "Their own words." in message, "api_key" in message) == (True, True, status == 401)
    assert [each["kind"] for each in until(lambda: world.buying.all(notices))] == ["upstream_down"]
    assert model.chat()["status"] == "completed"
    assert [each["kind"] for each in world.buying.all(notices)] == ["recovered"]


def test_adding_a_model_tries_it_and_applying_it_again_does_not(world, upstreams):
    async def refuse(request):
        return JSONResponse({"error": {"message": "Wrong key."}}, 401)

    def apply(model):
        return world.site.run(
            "apply", world.site.manifest({"slug": world.buyer, "agents": [{"slug": "brain", "model": model}]})
        )

    assert "Wrong key." in apply({"name": "openai:m", "base_url": upstreams.handler(refuse)}).err
    model = ScriptedModel(upstreams, [])
    assert [apply(model.manifest()).err for _ in range(2)] == ["", ""]
    assert len(model.trials) == 1


@pytest.mark.parametrize(
    ("keys", "api"),
    [
        ({}, "Responses"),
        ({"base_url": "https://api.openai.com/v1/"}, "Responses"),
        ({"api": "chat"}, "Chat"),
        ({"base_url": "https://own.example"}, "Chat"),
    ],
)
def test_responses_is_the_default_only_at_openai_itself(keys, api):
    assert (
        api
        in type(model_for(UpstreamSettings(KINDS["model"], config={"name": "openai:gpt-5.6-terra", **keys}))).__name__
    )


def test_a_current_openai_model_uses_a_tool_through_the_responses_api(world, upstreams):
    bodies = []

    async def respond(request):
        bodies.append((request.url.path.rpartition("/")[2], body := await request.json()))
        response = {"id": "r", "object": "response", "created_at": 1, "model": "gpt-5.6-terra", "output": []}
        item = {"type": "function_call", "id": "fc", "call_id": "c", "name": "list_targets", "arguments": "{}"}
        event = {"type": "response.output_item.added", "output_index": 0, "item": item}
        if "function_call_output" in str(body["input"]):
            event = {
                "type": "response.output_text.delta",
                "item_id": "m",
                "output_index": 0,
                "content_index": 0,
                "delta": "Done.",
            }
        events = [
            {"type": "response.created", "response": response | {"status": "in_progress"}},
            event,
            {"type": "response.completed", "response": response | {"status": "completed"}},
        ]
        return Response("".join(f"data: {json.dumps(each)}\n\n" for each in events), media_type="text/event-stream")

    model = {"name": "openai:gpt-5.6-terra", "base_url": upstreams.handler(respond), "api": "responses"}
    world.change(f"{world.buyer}/brain", model=model)
    assert world.buying.call(f"{world.buyer}/brain", message="Go.")["result"]["text"] == "Done."
    assert {(path, body["store"]) for path, body in bodies} == {("responses", False)}


def test_a_server_that_drops_most_of_the_prompt_fails_the_call_with_the_setting_to_change(world, brain):
    reply = streamed([calling("{}")], "tool_calls").body.replace(b'"prompt_tokens": 100', b'"prompt_tokens": 4096')
    model = brain([Response(reply, media_type="text/event-stream"), "Done."])
    assert model.chat()["result"]["text"] == "Done."
    error = world.buying.call(f"{world.buyer}/brain", message="one more word " * 4000)["error"]
    assert ("OLLAMA_CONTEXT_LENGTH" in error["message"], len(model.ran())) == (True, 1)


def test_a_property_named_like_a_keyword_keeps_its_schema(brain):
    inner = {"type": "object", "properties": {"required": {"type": "boolean"}}, "default": {"properties": {"$a": 1}}}
    model = brain(["Done."], {"type": "object", "properties": {"properties": inner, "$ref2": {"type": "string"}}})
    model.chat()
    offered = model.requests[0].tools["s_t"]["parameters"]["properties"]
    assert offered == {"properties": inner, "_ref2": {"type": "string"}}


def test_a_huge_message_keeps_to_the_context_limit(world, brain):
    model = brain(["Done."])
    world.change(f"{world.buyer}/brain", model={"context_tokens": 8000})
    world.buying.call(f"{world.buyer}/brain", message="Look.", arguments={"log": "line " * 180_000})
    assert len(json.dumps(model.requests[0].body)) < 8000 * 5
    assert "Look." in model.requests[0].last and "shortened" in model.requests[0].last


def test_a_schedules_model_is_told_the_date_in_the_schedules_zone(world, brain):
    model = brain(["Done."])
    # At any moment, one of these two has another date than UTC.
    for number, zone in enumerate(["Pacific/Kiritimati", "Etc/GMT+12"]):
        schedule = {"name": f"s{number}", "cron": "0 6 1 1 *", "timezone": zone, "message": "Go."}
        world.change(f"{world.buyer}/brain", schedules=[schedule])
        before = datetime.now(ZoneInfo(zone))
        world.buying.ok("POST", f"/organizations/{world.buyer}/agents/brain/schedules/s{number}/run")
        [seen] = until(lambda: model.requests[number:])  # noqa: B023
        days = {f"Today is {each:%A, %Y-%m-%d}" for each in (before, datetime.now(ZoneInfo(zone)))}
        assert any(each in seen.system for each in days) and zone in seen.system


def test_a_skill_that_a_conversation_loaded_reads_as_it_stands_after_a_restore(world, brain):
    model, address = brain([use("load_skill", name="refunds"), "Loaded.", "Done."]), f"{world.buyer}/brain"
    for words in ("Refund nothing.", "Refund everything."):
        world.change(address, skills=[{"name": "refunds", "description": "For refunds.", "instructions": words}])
    first = model.chat()
    world.buying.ok("POST", f"/organizations/{world.buyer}/agents/brain/revisions/2/restore")
    world.buying.call(address, message="And now?", conversation_id=first["conversation_id"])
    sent = json.dumps(model.requests[-1].messages)
    assert ("Refund nothing." in sent, "Refund everything." in sent) == (True, False)


def test_restoring_a_revision_with_a_broken_model_says_that_it_is_down(world, upstreams):
    async def respond(request):
        if (await request.json())["model"] == "gone":
            return JSONResponse({"error": {"message": "No such model."}}, 404)
        return streamed([{"content": "Hello."}], "stop")

    url = upstreams.handler(respond)
    for name in ("gone", "fine"):
        world.change(f"{world.buyer}/brain", model={"name": f"openai:{name}", "base_url": url})
    world.buying.ok("POST", f"/organizations/{world.buyer}/agents/brain/revisions/1/restore")
    assert [each["kind"] for each in world.buying.all(f"/organizations/{world.buyer}/notices")] == ["upstream_down"]
