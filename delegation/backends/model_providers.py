"""Pydantic AI's model for a source, made to send only what its publisher gave."""

from typing import Any

import httpx2
from pydantic_ai.models import Model

from delegation.backends.model_messages import ModelFailure
from drivethru.kinds.base import UpstreamSettings
from drivethru.protocol.cards import origin
from marketplace.lib.http import outbound

_QUIET_SECONDS = 300
_PROVIDERS = {
    "openai": ("https://api.openai.com/v1", "authorization", "Bearer "),
    "anthropic": ("https://api.anthropic.com", "x-api-key", ""),
    "google": ("https://generativelanguage.googleapis.com", "x-goog-api-key", ""),
}
_HEADERS = {"host", "accept", "content-type", "content-length", "user-agent", "anthropic-version", "anthropic-beta"}


def model_for(source: UpstreamSettings) -> Model:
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
        from pydantic_ai.models.openai import OpenAIResponsesModel
        from pydantic_ai.providers.openai import OpenAIProvider

        from delegation.backends.model_chat import ChatModel

        client = OpenAIProvider(openai_client=AsyncOpenAI(**options, max_retries=0))
        # OpenAI's current models take tools only through Responses, which few other servers have.
        if source.config.get("api", "responses" if origin(url) == origin(default_url) else "chat") == "chat":
            return ChatModel(name, client)
        settings: Any = {"openai_store": False}
        return OpenAIResponsesModel(name, provider=client, settings=settings)
    try:
        if provider == "anthropic":
            from anthropic import AsyncAnthropic
            from pydantic_ai.models.anthropic import AnthropicModel
            from pydantic_ai.providers.anthropic import AnthropicProvider

            # These three markers work through gateways too, which the automatic kind of caching does not.
            caching: Any = {
                f"anthropic_cache_{each}": True for each in ("tool_definitions", "instructions", "messages")
            }
            anthropic = AnthropicProvider(anthropic_client=AsyncAnthropic(**options, max_retries=0))
            return AnthropicModel(name, provider=anthropic, settings=caching)
        from pydantic_ai.models.google import GoogleModel
        from pydantic_ai.providers.google import GoogleProvider

        return GoogleModel(name, provider=GoogleProvider(**options))
    except ImportError:
        raise ModelFailure(
            f"Whoever runs this site must install Drive-Thru's '{provider}' extra.", outage=True
        ) from None
