"""One request to a model. This is the only module that uses Pydantic AI, and it is loaded on first use."""

import asyncio
import base64
import json
from collections.abc import Callable
from typing import Any

import httpx2
from pydantic_ai import exceptions, messages
from pydantic_ai.direct import model_request_stream
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.tools import ToolDefinition

from delegation.backends.base import Link
from delegation.backends.dialogue import ModelFailure, Prompt, Replied, Said, Told
from drivethru.sources import Source
from marketplace.lib import outbound

_ATTEMPTS = 4
_LONGEST_PAUSE = 60
_QUIET_SECONDS = 300
_PROVIDERS = {
    "openai": ("https://api.openai.com/v1", "authorization", "Bearer "),
    "anthropic": ("https://api.anthropic.com", "x-api-key", ""),
    "google": ("https://generativelanguage.googleapis.com", "x-goog-api-key", ""),
}
_HEADERS = {"host", "accept", "content-type", "content-length", "user-agent", "anthropic-version", "anthropic-beta"}


def _model(source: Source) -> Model:
    provider, _, name = source.config["name"].partition(":")
    default_url, header, prefix = _PROVIDERS[provider]
    url, key = source.config.get("base_url", default_url), source.secrets.get("api_key")

    async def sign(request: httpx2.Request) -> None:
        # The providers' clients add keys and headers from the server's environment. None of those may leave.
        for each in set(request.headers) - _HEADERS:
            del request.headers[each]
        if key:
            request.headers[header] = prefix + key

    transport = outbound.transport_for(httpx2)
    http = httpx2.AsyncClient(
        transport=transport, timeout=_QUIET_SECONDS, trust_env=False, event_hooks={"request": [sign]}
    )
    options: dict[str, Any] = {"api_key": "set-by-sign", "base_url": url, "http_client": http}
    if provider == "openai":
        from openai import AsyncOpenAI
        from pydantic_ai.models.openai import OpenAIChatModel
        from pydantic_ai.providers.openai import OpenAIProvider

        return OpenAIChatModel(name, provider=OpenAIProvider(openai_client=AsyncOpenAI(**options, max_retries=0)))
    try:
        if provider == "anthropic":
            from anthropic import AsyncAnthropic
            from pydantic_ai.models.anthropic import AnthropicModel
            from pydantic_ai.providers.anthropic import AnthropicProvider

            return AnthropicModel(
                name, provider=AnthropicProvider(anthropic_client=AsyncAnthropic(**options, max_retries=0))
            )
        from pydantic_ai.models.google import GoogleModel
        from pydantic_ai.providers.google import GoogleProvider

        return GoogleModel(name, provider=GoogleProvider(**options))
    except ImportError:
        raise ModelFailure(f"Whoever runs this site must install Drive-Thru's '{provider}' extra.") from None


def _messages(prompt: Prompt) -> list[messages.ModelMessage]:
    found: list[messages.ModelMessage] = []

    def tell(part: messages.ModelRequestPart) -> None:
        earlier = found.pop().parts if found and isinstance(found[-1], messages.ModelRequest) else []
        found.append(messages.ModelRequest(parts=[*earlier, part]))

    tell(messages.SystemPromptPart(prompt.instructions))
    for each in prompt.history:
        match each:
            case Told():
                files = [
                    messages.BinaryContent(base64.b64decode(f["base64"]), media_type=f["media_type"])
                    for f in each.files
                ]
                tell(messages.UserPromptPart([each.text, *files] if files else each.text))
            case Replied():
                found += messages.ModelMessagesTypeAdapter.validate_python(each.raw)
                for id, name, result in each.results:
                    tell(messages.ToolReturnPart(name, result, id))
    return found


async def request(source: Source, prompt: Prompt, link: Link) -> Said:
    model = _model(source)
    for attempt in range(1, _ATTEMPTS + 1):
        try:
            return await _once(model, prompt, link.chunk)
        except Exception as error:
            status = getattr(error, "status_code", None) or 0
            passing = status in (408, 429) or status >= 500 or isinstance(error, exceptions.ModelConnectionError)
            pause = getattr(error, "retry_after", None) or 0.25 * 2**attempt
            if not passing or attempt == _ATTEMPTS or pause > _LONGEST_PAUSE:
                raise _failure(source, error, status) from error
        await asyncio.sleep(pause)
    raise AssertionError("The last attempt returns or raises.")


async def _once(model: Model, prompt: Prompt, chunk: Callable[..., None]) -> Said:
    tools = [
        ToolDefinition(name=name, description=description, parameters_json_schema=schema, strict=False)
        for name, description, schema in prompt.tools
    ]
    parameters, begun = ModelRequestParameters(function_tools=tools), False
    async with model_request_stream(model, _messages(prompt), model_request_parameters=parameters) as stream:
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
        response = stream.get()
    text = "".join(part.content for part in response.parts if isinstance(part, messages.TextPart))
    calls = [(each.tool_call_id, each.tool_name, _arguments(each.args)) for each in response.tool_calls]
    raw = messages.ModelMessagesTypeAdapter.dump_python([response], mode="json")
    return Said(text, calls, raw, response.usage.input_tokens, response.usage.output_tokens)


def _arguments(given: Any) -> Any:
    try:
        return json.loads(given, parse_constant=str) if isinstance(given, str) and given.strip() else given or {}
    except (ValueError, RecursionError):
        return given


def _failure(source: Source, error: Exception, status: int) -> ModelFailure:
    name = source.config["name"]
    if status in (401, 403):
        return ModelFailure(f"The provider refused the API key (HTTP {status}). Set the agent's api_key.")
    if status == 404 or isinstance(error, exceptions.ModelNotFoundError):
        return ModelFailure(f"The provider does not know the model '{name}'. Check the model's name and base_url.")
    if isinstance(error, exceptions.ModelContextWindowExceededError):
        return ModelFailure(f"The conversation is too long for the context of '{name}'. Lower its context_tokens.")
    if isinstance(error, exceptions.ModelConnectionError):
        cause: BaseException = error
        while cause.__cause__ and not isinstance(cause, httpx2.HTTPError):
            cause = cause.__cause__
        return ModelFailure(
            f"The model's provider could not be reached: {cause}. Check base_url.", "upstream_unreachable"
        )
    if status:
        return ModelFailure(f"The model's provider replied with HTTP {status}: {str(getattr(error, 'body', ''))[:500]}")
    return ModelFailure(f"The model's reply could not be used ({type(error).__name__}). Check its name and base_url.")
