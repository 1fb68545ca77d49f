"""Whole conversations through each provider's API. The providers are stand-ins that keep their rules: no model runs."""

import json

import pytest

from tests.support.old_mcp import OldServer, tool
from tests.support.providers import PROVIDERS, Anthropic, OpenAIChat, nested
from tests.support.upstreams import SHORTAGE

pytestmark = pytest.mark.once
SCHEMA = {
    "type": "object",
    "properties": {"$top": {"type": "integer"}, "tags": {"type": "array"}},
    "anyOf": [{"required": ["$top"]}, {"required": ["tags"]}],
}
STEPS = [("_3pl_track", {"_top": 2}), ("ask_question", SHORTAGE)]


def picture(kind):
    return {"name": f"a.{kind}", "media_type": f"image/{kind}", "base64": "aGk="}


def start(world, upstreams, provider, script):
    model, server = provider(upstreams, script), OldServer(upstreams, [tool("track", SCHEMA)])
    model.address, model.server = f"{world.buyer}/brain", server
    world.change(model.address, model=model.manifest(), mcp_servers=[{"name": "3pl", "url": server.url}])
    return model


def reply_to(world, model, earlier):
    call = world.buying.call(model.address, message="And now?", conversation_id=earlier["conversation_id"])
    assert call["status"] == "completed", (call["error"], model.refusals)
    return call["result"]["text"]


@pytest.mark.parametrize("provider", PROVIDERS)
def test_a_conversation_with_a_tool_a_file_and_a_question_goes_on_under_another_accounts_key(
    world, upstreams, provider
):
    model = start(world, upstreams, provider, lambda results: [*STEPS, " ".join(results)][len(results)])
    call = world.buying.call(model.address, message="Go.", files=[picture("png")])
    assert call["status"] == "input_required", (call["error"], model.refusals)
    world.buying.answer(call["questions"][0], "partial")
    told = world.buying.ended(call)["result"]["text"]
    assert ("track" in told, "partial" in told) == (True, True)
    assert [params["arguments"] for _, params in model.server.calls] == [{"$top": 2}]
    assert (reply_to(world, model, call), model.files, model.refusals) == (told, ["image/png"], [])

    world.change(model.address, model={"api_key": "another-accounts-key"})
    assert (reply_to(world, model, call), len(model.server.calls)) == (told, 1)
    has_reasoning = provider is not OpenAIChat
    assert (len(model.refusals), "reasoning is left out" in json.dumps(model.bodies[-1])) == (has_reasoning,) * 2


@pytest.mark.parametrize("provider", PROVIDERS)
def test_a_file_that_the_provider_refuses_fails_only_its_own_turn(world, upstreams, provider):
    model = start(world, upstreams, provider, lambda results: "Hello.")
    refused = "gif" if provider.__name__ == "Gemini" else "heic"
    call = world.buying.call(model.address, message="Look.", files=[picture(refused)])
    assert f"image/{refused}" in call["error"]["message"]
    assert reply_to(world, model, call) == "Hello."
    assert f'You cannot see [\\"a.{refused}\\"]' in json.dumps(model.bodies[-1])


def test_anthropics_prompt_cache_is_used_and_its_tokens_count(world, upstreams):
    model = start(world, upstreams, Anthropic, lambda results: "Done." if results else STEPS[0])
    call = world.buying.call(model.address, message="Go.")
    first, second = model.bodies[-2:]
    marked = [any("cache_control" in each for each in nested(second[key])) for key in ("tools", "system", "messages")]
    assert (marked, call["usage"]["input_tokens"]) == ([True] * 3, 200)
    assert (first["tools"], first["system"]) == (second["tools"], second["system"])
