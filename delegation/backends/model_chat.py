"""Chat completions as the many servers that imitate OpenAI really speak them."""

from collections.abc import AsyncIterator
from typing import Any

from openai.types.chat import ChatCompletionChunk
from openai.types.chat.chat_completion_chunk import ChoiceDelta
from pydantic_ai.messages import ModelResponse
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIStreamedResponse
from pydantic_ai.profiles.openai import OpenAIModelProfile
from pydantic_ai.providers.openai import OpenAIProvider

from delegation.backends.model_messages import ATTACHED

_THINKING = ("reasoning", "reasoning_content")
"""Pydantic AI replays these two by itself."""


def _merged(before: Any, more: Any) -> Any:
    """A streamed field so far. Lists and text grow, unless the server is only repeating itself."""
    if isinstance(before, dict) and isinstance(more, dict):
        return before | {key: _merged(before.get(key), value) for key, value in more.items()}
    if type(before) is type(more) in (list, str) and before != more:
        return before + more
    return before if more is None else more


def _added(part: Any) -> dict[str, Any]:
    return {key: value for key, value in (part.model_extra or {}).items() if value and key not in _THINKING}


class _Stream(OpenAIStreamedResponse):
    async def validate_chunks(self) -> AsyncIterator[ChatCompletionChunk]:
        ids: list[str] = []
        places: dict[int | None, int] = {}
        attached: dict[str, Any] = {}
        async for chunk in super().validate_chunks():
            for choice in (chunk.choices or [])[:1]:
                choice.delta = choice.delta or ChoiceDelta()
                attached = _merged(attached, {"message": _added(choice.delta)})
                for call in choice.delta.tool_calls or []:
                    # Some servers give parallel calls one index, so a new id with a name begins a new call.
                    is_new = call.id and call.id not in ids and call.function and call.function.name
                    if is_new or call.index not in places:
                        places[call.index] = len(ids)
                        ids.append(call.id or "")
                    elif call.id and call.id in ids and ids[places[call.index]] != call.id:
                        places[call.index] = ids.index(call.id)
                    call.index = places[call.index]
                    attached = _merged(attached, {str(call.index): _added(call)})
            yield chunk
        if attached := {key: value for key, value in attached.items() if value}:
            self.provider_details = (self.provider_details or {}) | {ATTACHED: attached}


class ChatModel(OpenAIChatModel):
    def __init__(self, name: str, provider: OpenAIProvider) -> None:
        quirks = OpenAIModelProfile(
            openai_chat_streaming_requires_finish_reason=True, openai_chat_streaming_repeats_usage_totals=True
        )
        super().__init__(name, provider=provider, profile=quirks)

    @property
    def streamed_response_cls(self) -> type[OpenAIStreamedResponse]:
        return _Stream

    def _map_model_response(self, message: ModelResponse) -> Any:
        mapped: Any = super()._map_model_response(message)
        attached = (message.provider_details or {}).get(ATTACHED)
        if not (mapped and attached) or message.provider_url != self.base_url:
            return mapped
        for number, call in enumerate(mapped.get("tool_calls", [])):
            call.update(attached.get(str(number), {}) | call)
        return attached.get("message", {}) | mapped
