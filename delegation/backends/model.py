"""One request to a model, through Pydantic AI. It is loaded on first use, since those libraries are large."""

import asyncio
import base64
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from pydantic_ai import messages
from pydantic_ai.direct import model_request_stream
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.tools import ToolDefinition

from delegation.backends import model_errors, model_history
from delegation.backends.model_chat import ChatModel
from delegation.backends.model_messages import ATTACHED, ModelFailure, Prompt, Replied, Said, Told, token_count
from delegation.backends.model_providers import model_for
from drivethru.kinds.base import UpstreamSettings
from drivethru.protocol import jsontext, verdicts

_ATTEMPTS = 4
_LONGEST_PAUSE = 60
_FINISHED = ("eos", "eos_token", "end_turn", "stop_sequence", "tool_use", "stop")
"""How some servers spell a proper end, which Pydantic AI does not know."""
_NO_REPLY = "(I have not replied yet.)"
_TRIAL = Prompt(0, "This is a test of the connection.", [Told("Reply with one word.")], [], 0)


def _messages(prompt: Prompt, *, plain: bool) -> list[messages.ModelMessage]:
    """A history that strict providers take: the user never speaks twice in a row, or straight after a tool."""
    found: list[messages.ModelMessage] = []
    pending: list[messages.ModelRequestPart] = [messages.SystemPromptPart(prompt.instructions)]
    told: list[Told] = []
    for each in (*prompt.history, None):
        if isinstance(each, Told):
            told.append(each)
            continue
        if told and pending and isinstance(pending[-1], messages.ToolReturnPart):
            found += [messages.ModelRequest(parts=pending), messages.ModelResponse([messages.TextPart(_NO_REPLY)])]
            pending = []
        if parts := pending + ([_user_part(told)] if told else []):
            found.append(messages.ModelRequest(parts=parts))
        if each:
            found += [_replayed(reply, plain) for reply in messages.ModelMessagesTypeAdapter.validate_python(each.raw)]
            pending, told = [messages.ToolReturnPart(name, result, id) for id, name, result in each.results], []
    return found


def _user_part(told: list[Told]) -> messages.UserPromptPart:
    text = "\n\n".join(each.text for each in told)
    files = [
        messages.BinaryContent(base64.b64decode(file["base64"]), media_type=file["media_type"])
        for each in told
        for file in each.files
    ]
    return messages.UserPromptPart([text, *files] if files else text)


def _replayed(reply: Any, plain: bool) -> messages.ModelResponse:
    assert isinstance(reply, messages.ModelResponse)
    parts = list(reply.parts) if reply.tool_calls or reply.text else [*reply.parts, messages.TextPart(_NO_REPLY)]
    return replace(reply, parts=parts, provider_details=None if plain else reply.provider_details)


def _shapes(prompt: Prompt) -> list[tuple[Prompt, bool]]:
    """The request, and then plainer ones for a server that refuses it.

    They lack the server's own added fields, then earlier files and reasoning, and then the tools.
    """
    replies = [reply for each in prompt.history if isinstance(each, Replied) for reply in each.raw]
    has_added = any(ATTACHED in (reply.get("provider_details") or {}) for reply in replies)
    shapes = [(prompt, False), *([(prompt, True)] if has_added else [])]
    if (bare := model_history.without_files_and_reasoning(prompt)) != prompt:
        shapes.append((bare, has_added))
    return shapes if prompt.needs_tools or not prompt.tools else [*shapes, (replace(prompt, tools=[]), has_added)]


async def request(source: UpstreamSettings, prompt: Prompt, chunk: Callable[..., None]) -> Said:
    """Sends one request to the model, and returns its reply if the provider finished it. Raises `ModelFailure`."""
    model, shapes, attempts, wasted = model_for(source), _shapes(prompt), 0, 0
    while True:
        attempts, wait = attempts + 1, 0.0
        try:
            response = await _once(model, *shapes[0], chunk)
        except Exception as error:
            if shapes[1:] and model_errors.refuses_its_shape(error):
                shapes, attempts = shapes[1:], attempts - 1
                continue
            failure, is_passing = model_errors.failure(source.config["name"], error), model_errors.is_temporary(error)
            wait = getattr(error, "retry_after", None) or 0
        else:
            # After its tools have run, a model that insists on saying nothing has still done its work.
            flaw = _flaw(response, may_be_empty=prompt.step > 0 and attempts > 1)
            said = _said(response, prompt)
            if isinstance(model, ChatModel) and (
                words := model_history.why_cut_off(shapes[0][0], response.usage.input_tokens)
            ):
                flaw = words, False
            if flaw is None:
                return replace(said, input_tokens=said.input_tokens + wasted)
            wasted += said.input_tokens + said.output_tokens
            failure, is_passing = ModelFailure(flaw[0]), flaw[1]
        if not is_passing or attempts == _ATTEMPTS or wait > _LONGEST_PAUSE:
            failure.tokens = wasted
            raise failure
        await asyncio.sleep(wait or verdicts.pause(attempts + 1))


async def trial(source: UpstreamSettings) -> str:
    """Sends the model a few words. Returns what keeps it from working, if anything does."""
    try:
        await _once(model_for(source), _TRIAL, False, lambda *_, **__: None, {"max_tokens": 16})
    except ModelFailure as failure:
        return str(failure)
    except Exception as error:
        found = model_errors.failure(source.config["name"], error)
        return str(found) if found.outage else ""
    return ""


async def _once(
    model: Model, prompt: Prompt, plain: bool, chunk: Callable[..., None], settings: Any = None
) -> messages.ModelResponse:
    tools = [
        ToolDefinition(name=name, description=description, parameters_json_schema=schema, strict=False)
        for name, description, schema in prompt.tools
    ]
    parameters, begun = ModelRequestParameters(function_tools=tools), False
    history = _messages(prompt, plain=plain)
    async with model_request_stream(
        model, history, model_settings=settings, model_request_parameters=parameters
    ) as stream:
        async for event in stream:
            match event:
                case messages.PartStartEvent(part=messages.TextPart(content=text)):
                    pass
                case messages.PartDeltaEvent(delta=messages.TextPartDelta(content_delta=text)):
                    pass
                case _:
                    continue
            chunk("reply", [{"text": text}], append=begun)
            begun = True
        return stream.get()


def _flaw(response: messages.ModelResponse, *, may_be_empty: bool) -> tuple[str, bool] | None:
    """Why the reply cannot be acted on, and whether another try might do better."""
    details = response.provider_details or {}
    stated = str(details.get("finish_reason") or details.get("block_reason") or response.finish_reason or "")
    if response.finish_reason == "length":
        return "The model ran out of room for its reply (length), so none of it was used. Ask for less at once.", False
    if response.finish_reason == "content_filter":
        return f"The model or its provider refused to reply: {str(details.get('refusal') or stated)[:500]}", False
    if response.finish_reason not in ("stop", "tool_call") and stated.lower() not in _FINISHED:
        return f"The model's reply never finished{stated and f' ({stated})'}, so none of it was used.", True
    if not (response.tool_calls or (response.text or "").strip() or may_be_empty):
        return "The model's reply was empty.", True
    return None


def _said(response: messages.ModelResponse, prompt: Prompt) -> Said:
    for part in response.parts:
        vars(part).update(jsontext.whole_characters(vars(part)))
    response.provider_details = jsontext.whole_characters(response.provider_details)
    text = "".join(part.content for part in response.parts if isinstance(part, messages.TextPart))
    calls = [(each.tool_call_id, each.tool_name, _arguments(each.args)) for each in response.tool_calls]
    raw = messages.ModelMessagesTypeAdapter.dump_python([response], mode="json")
    usage = response.usage
    return Said(
        text, calls, raw, usage.input_tokens or prompt.estimate, usage.output_tokens or token_count([text, calls])
    )


def _arguments(given: Any) -> Any:
    try:
        return (
            jsontext.whole_characters(jsontext.loads(given))
            if isinstance(given, str) and given.strip()
            else given or {}
        )
    except (ValueError, RecursionError):
        return given
