"""Stand-ins for four model APIs. No model runs here. Each refuses, with HTTP 400, what its provider refuses.

A script gets the request's tool results so far, and returns text or a tool's name and arguments.
"""

import base64
import json
import re

from starlette.responses import JSONResponse, Response

PICTURES = {"image/png", "image/jpeg", "image/gif", "image/webp"}


class Refused(Exception):
    pass


def require(condition, words):
    if not condition:
        raise Refused(words)


def nested(value):
    if isinstance(value, dict):
        yield value
    for each in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from nested(each)


class Provider:
    name_rule, key_header, settings = r"[a-zA-Z0-9_-]{1,64}", "authorization", {}

    def __init__(self, upstreams, script):
        self.script, self.bodies, self.refusals, self.files = script, [], [], []
        self.url = upstreams.handler(self._respond)

    def manifest(self, **more):
        return {"base_url": self.url, "api_key": "first-key", "files": ["image/*"], **self.settings, **more}

    async def _respond(self, request):
        body, self.files = await request.json(), []
        # Reasoning is sealed for one account.
        self.seal = base64.b64encode(request.headers[self.key_header].encode()).decode()
        try:
            tools, results = self.read(body)
            for name, schema in tools:
                require(re.fullmatch(self.name_rule, name), f"Invalid function name {name}.")
                require(schema.get("type") == "object", "A tool's schema must be of type object.")
                require(not {"oneOf", "anyOf", "allOf", "enum", "not"} & set(schema), "No choice at the top level.")
                for each in nested(schema):
                    require(each.get("type") != "array" or "items" in each, "An array schema lacks items.")
            require(len(dict(tools)) == len(tools), "Tool names must be unique.")
        except Refused as refusal:
            self.refusals.append(str(refusal))
            error = {"type": "invalid_request_error", "message": str(refusal)}
            return JSONResponse({"type": "error", "error": error | {"status": "INVALID_ARGUMENT"}}, 400)
        self.bodies.append(body)
        self.tools, number = dict(tools), len(self.bodies)
        events = self.events(self.script(results) if tools else "Hello.", number)
        named = ((f"event: {each['type']}\n" if "type" in each else "", json.dumps(each)) for each in events)
        return Response("".join(f"{name}data: {data}\n\n" for name, data in named), media_type="text/event-stream")

    def take_picture(self, media_type, supported=PICTURES):
        require(media_type in supported, f"Unsupported media type {media_type}.")
        self.files.append(media_type)


class OpenAIChat(Provider):
    settings = {"name": "openai:gpt-4.1", "api": "chat"}

    def read(self, body):
        waiting, results = [], []
        for message in body["messages"]:
            if message["role"] == "tool":
                require(message["tool_call_id"] in waiting, "A tool message must follow its tool call.")
                waiting.remove(message["tool_call_id"])
                results.append(message["content"])
                continue
            require(not waiting, "Each tool call must be followed by its tool message.")
            require(message.get("tool_calls") != [], "tool_calls must not be empty.")
            waiting = [each["id"] for each in message.get("tool_calls", [])]
            require(waiting or message.get("content") is not None, "A message needs content.")
            for each in nested(message.get("content")):
                if "url" in each:
                    self.take_picture(each["url"].removeprefix("data:").partition(";")[0])
        require(not waiting, "Each tool call must be followed by its tool message.")
        require(body.get("tools") != [] and len(body.get("tools", [])) <= 128, "Give 1 to 128 tools, or none.")
        return [(each["function"]["name"], each["function"]["parameters"]) for each in body.get("tools", [])], results

    def events(self, reply, number):
        delta, ending = {"content": reply}, "stop"
        if not isinstance(reply, str):
            function = {"name": reply[0], "arguments": json.dumps(reply[1])}
            call = {"index": 0, "id": f"call_{number}", "type": "function", "function": function}
            delta, ending = {"tool_calls": [call]}, "tool_calls"
        common = {"id": "c", "object": "chat.completion.chunk", "created": 1, "model": "gpt-4.1"}
        yield common | {"choices": [{"index": 0, "delta": delta, "finish_reason": ending}]}


class OpenAIResponses(Provider):
    settings = {"name": "openai:gpt-5.6-terra", "api": "responses"}

    def read(self, body):
        waiting, results, before = [], [], {}
        require(body["store"] is False, "This stand-in stores nothing.")
        for item in body["input"]:
            if item.get("type") == "reasoning":
                require(item.get("encrypted_content") == self.seal, "The encrypted content could not be verified.")
            elif item.get("type") == "function_call":
                require("id" not in item or before.get("type") == "reasoning", "It lacks its reasoning item.")
                waiting.append(item["call_id"])
            elif item.get("type") == "function_call_output":
                require(item["call_id"] in waiting, "No tool call found for function call output.")
                waiting.remove(item["call_id"])
                results.append(item["output"])
            for each in nested(item.get("content")):
                if "image_url" in each:
                    self.take_picture(each["image_url"].removeprefix("data:").partition(";")[0])
            before = item
        require(not waiting, "No tool output found for function call.")
        require(body.get("max_output_tokens", 16) >= 16, "max_output_tokens must be at least 16.")
        return [(each["name"], each["parameters"]) for each in body.get("tools", [])], results

    def events(self, reply, number):
        response = {"id": "r", "object": "response", "created_at": 1, "model": "gpt-5.6-terra", "output": []}
        yield {"type": "response.created", "response": response | {"status": "in_progress"}}
        reasoning = {"type": "reasoning", "id": f"rs_{number}", "summary": [], "encrypted_content": self.seal}
        for stage in ("added", "done"):
            yield {"type": f"response.output_item.{stage}", "output_index": 0, "item": reasoning}
        if isinstance(reply, str):
            place = {"item_id": f"msg_{number}", "output_index": 1, "content_index": 0}
            yield {"type": "response.output_text.delta", **place, "delta": reply}
        else:
            item = {"type": "function_call", "id": f"fc_{number}", "call_id": f"call_{number}", "name": reply[0]}
            item["arguments"] = json.dumps(reply[1])
            yield {"type": "response.output_item.added", "output_index": 1, "item": item}
        yield {"type": "response.completed", "response": response | {"status": "completed"}}


class Anthropic(Provider):
    name_rule, key_header = r"[a-zA-Z0-9_-]{1,128}", "x-api-key"
    settings = {"name": "anthropic:claude-sonnet-4-5"}

    def read(self, body):
        waiting, results = [], []
        require(body.get("max_tokens"), "max_tokens is required.")
        require(sum("cache_control" in each for each in nested(body)) <= 4, "At most 4 blocks with cache_control.")
        for message in body["messages"]:
            blocks = message["content"]
            require(message["role"] in ("user", "assistant") and blocks, "A message needs a role and content.")
            answered = [each.get("tool_use_id") for each in blocks[: len(waiting)]]
            require(sorted(answered, key=str) == sorted(waiting), "tool_use ids lack their tool_result blocks.")
            require(sum(each["type"] == "tool_result" for each in blocks) == len(waiting), "Unexpected tool_use_id.")
            waiting = [each["id"] for each in blocks if each["type"] == "tool_use"]
            for block in blocks:
                require(block["type"] != "text" or block["text"].strip(), "A text block must not be blank.")
                require(block["type"] != "thinking" or block["signature"] == self.seal, "Invalid signature.")
                if block["type"] == "image":
                    self.take_picture(block["source"]["media_type"])
                if block["type"] == "tool_result":
                    content = block["content"]
                    results.append(content if isinstance(content, str) else content[0]["text"])
        require(not waiting, "tool_use ids lack their tool_result blocks.")
        tools = [(each["name"], each["input_schema"]) for each in body.get("tools", [])]
        for name in (name for _, schema in tools for name in schema.get("properties", {})):
            require(re.fullmatch(r"[a-zA-Z0-9_.-]{1,64}", name), f"The property key {name} is invalid.")
        return tools, results

    def events(self, reply, number):
        usage = {"input_tokens": 5, "cache_read_input_tokens": 95, "output_tokens": 1}
        message = {"id": "m", "type": "message", "role": "assistant", "model": "claude-sonnet-4-5", "content": []}
        yield {"type": "message_start", "message": message | {"usage": usage}}
        blocks = [
            (
                {"type": "thinking", "thinking": "Hm.", "signature": ""},
                {"type": "signature_delta", "signature": self.seal},
            )
        ]
        if isinstance(reply, str):
            blocks.append(({"type": "text", "text": ""}, {"type": "text_delta", "text": reply}))
        else:
            use = {"type": "tool_use", "id": f"toolu_{number}", "name": reply[0], "input": {}}
            blocks.append((use, {"type": "input_json_delta", "partial_json": json.dumps(reply[1])}))
        for index, (block, delta) in enumerate(blocks):
            yield {"type": "content_block_start", "index": index, "content_block": block}
            yield {"type": "content_block_delta", "index": index, "delta": delta}
            yield {"type": "content_block_stop", "index": index}
        ending = {"stop_reason": "end_turn" if isinstance(reply, str) else "tool_use"}
        yield {"type": "message_delta", "delta": ending, "usage": {"output_tokens": 10}}
        yield {"type": "message_stop"}


class Gemini(Provider):
    name_rule, key_header = r"[a-zA-Z_][a-zA-Z0-9_.:-]{0,63}", "x-goog-api-key"
    settings = {"name": "google:gemini-3-pro-preview"}
    PLACEHOLDERS = (b"skip_thought_signature_validator", b"context_engineering_is_the_way_to_go")
    """Google documents these for a call that its model did not make."""

    def read(self, body):
        waiting, results = 0, []
        for content in body["contents"]:
            parts = content["parts"]
            require(parts, "contents.parts must not be empty.")
            responses = [each["functionResponse"] for each in parts if "functionResponse" in each]
            require(len(responses) == waiting, "As many function responses as function calls are needed.")
            results += [json.dumps(each["response"]) for each in responses]
            calls = [each for each in parts if "functionCall" in each]
            waiting = len(calls)
            for call in calls[:1]:
                require("thoughtSignature" in call, "Function call is missing a thought_signature.")
                signature = base64.urlsafe_b64decode(call["thoughtSignature"])
                require(signature in (base64.b64decode(self.seal), *self.PLACEHOLDERS), "Corrupted thought signature.")
            for data in (each["inlineData"] for each in parts if "inlineData" in each):
                media_type = data.get("mimeType") or data["mime_type"]
                self.take_picture(media_type, PICTURES - {"image/gif"} | {"image/heic", "image/heif"})
        require(not waiting and body["contents"][-1]["role"] == "user", "A request must end with a user's turn.")
        declared = [each for tool in body.get("tools", []) for each in tool["functionDeclarations"]]
        schemas = (each.get("parametersJsonSchema") or each["parameters_json_schema"] for each in declared)
        return list(zip((each["name"] for each in declared), schemas, strict=True)), results

    def events(self, reply, number):
        part = {"text": reply}
        if not isinstance(reply, str):
            part = {"functionCall": {"name": reply[0], "args": reply[1]}, "thoughtSignature": self.seal}
        yield {"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}


PROVIDERS = [OpenAIChat, OpenAIResponses, Anthropic, Gemini]
