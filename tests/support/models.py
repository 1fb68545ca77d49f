"""A scripted chat-completions server. No model runs here: a function of the request says what it replies."""

import inspect
import json
from uuid import uuid4

from starlette.responses import JSONResponse, Response


def use(tool, /, **arguments):
    """A tool call for a script to return, alone or in a list."""
    return {
        "id": f"call_{uuid4().hex[:8]}",
        "type": "function",
        "function": {"name": tool, "arguments": json.dumps(arguments)},
    }


class Seen:
    """One request, as a script sees it."""

    def __init__(self, body, headers):
        self.body, self.headers, self.messages = body, headers, body["messages"]
        self.tools = {each["function"]["name"]: each["function"] for each in body.get("tools", [])}
        self.system = self.messages[0]["content"]
        self.last = self.messages[-1]["content"]
        self.replies = sum(each["role"] == "assistant" for each in self.messages)

    @property
    def result(self):
        """The last tool's result, if that is the last message."""
        return json.loads(self.last) if self.messages[-1]["role"] == "tool" else None


class ScriptedModel:
    """`script` is a function of `Seen`, or a list with an entry for each reply in a conversation.

    A reply is text, `use(...)`, a list of those, or a `Response`. Use `.manifest()` as an agent's `model`.
    """

    def __init__(self, upstreams, script):
        self.script, self.requests, self.trials = script, [], []
        self.url = upstreams.handler(self._respond)

    def manifest(self, **more):
        return {"name": "openai:scripted", "base_url": f"{self.url}/v1", "api_key": "the-organizations-key", **more}

    async def _respond(self, request):
        seen = Seen(await request.json(), request.headers)
        is_trial = seen.system == "This is a test of the connection."
        (self.trials if is_trial else self.requests).append(seen)
        reply = "Hello." if is_trial else self.script if callable(self.script) else self.script[seen.replies]
        reply = reply(seen) if inspect.isfunction(reply) else reply
        reply = await reply if inspect.isawaitable(reply) else reply
        if isinstance(reply, Response):
            return reply
        if isinstance(reply, str):
            deltas, ending = [{"content": reply[:3]}, {"content": reply[3:]}], "stop"
        else:
            calls = reply if isinstance(reply, list) else [reply]
            deltas, ending = [{"tool_calls": [{"index": n, **call}]} for n, call in enumerate(calls)], "tool_calls"
        if not seen.body.get("stream"):
            message = {"role": "assistant"} | ({"content": reply} if ending == "stop" else {"tool_calls": calls})
            choice = {"index": 0, "message": message, "finish_reason": ending}
            return JSONResponse(_COMMON | {"object": "chat.completion", "choices": [choice]})
        return streamed(deltas, ending)


_COMMON = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1, "model": "scripted"}


def streamed(deltas, ending, *, usage_everywhere=False):
    """A reply made of these deltas. With no `ending` it never finishes."""
    choices = [{"index": 0, "delta": delta} for delta in deltas]
    choices += [{"index": 0, "delta": {}, "finish_reason": ending}] if ending else []
    usage = {"usage": {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}}
    chunks = [*({"choices": [each]} | (usage if usage_everywhere else {}) for each in choices), {"choices": []} | usage]
    text = "".join(f"data: {json.dumps(_COMMON | each)}\n\n" for each in chunks) + "data: [DONE]\n\n"
    return Response(text, media_type="text/event-stream")


def plan(*steps):
    """A message for `obedient`. Each step is a tool's name and its arguments."""
    return json.dumps([{"tool": tool, "arguments": arguments} for tool, arguments in steps])


def obedient(seen):
    """A script that does what the latest message's `plan` says, one step at a time. It replies with all the results."""
    start = max(index for index, each in enumerate(seen.messages) if each["role"] == "user")
    steps, _ = json.JSONDecoder().raw_decode(seen.messages[start]["content"])
    results = [json.loads(each["content"]) for each in seen.messages[start:] if each["role"] == "tool"]
    if left := steps[len(results) :]:
        return use(left[0]["tool"], **left[0]["arguments"])
    return json.dumps(results)
