"""What can go wrong with a conversation as a whole: a part that its provider no longer takes, or a silent cut."""

import json
import re
from dataclasses import replace
from typing import Any

from delegation.backends.model_messages import Prompt, Replied, Told

_PIECE = re.compile(r"\w+|[^\w\s]+")
_SMALLEST_CONTEXT = 1000
"""A server that reports fewer tokens than this is not counting them all, for example because of its cache."""
_LEAST_SHARE = 0.6
"""Tokenizers make about one token or more of each word, and of each run of punctuation."""
_NO_REASONING = "[Drive-Thru] Your earlier reasoning is left out, because your provider refused this conversation."


def without_files_and_reasoning(prompt: Prompt) -> Prompt:
    """Leaves out earlier turns' files, and all reasoning, which is encrypted for one account. The model is told."""
    history = [_without_files(each) if isinstance(each, Told) else _without_reasoning(each) for each in prompt.history]
    had_reasoning = any(
        isinstance(new, Replied) and new != old for new, old in zip(history, prompt.history, strict=True)
    )
    return replace(prompt, history=[Told(_NO_REASONING), *history] if had_reasoning else history)


def _without_files(told: Told) -> Told:
    if not (told.files and told.is_of_earlier_turn):
        return told
    names = json.dumps([each["name"] for each in told.files], ensure_ascii=False)
    note = f"[Drive-Thru] You cannot see {names}, because your provider refused this conversation with its files."
    return replace(told, text=f"{told.text}\n\n{note}", files=[])


def _without_reasoning(replied: Replied) -> Replied:
    def plain(reply: dict[str, Any]) -> dict[str, Any]:
        others = [each for each in reply["parts"] if each["part_kind"] != "thinking"]
        if len(others) == len(reply["parts"]) and not any(
            "thought_signature" in (each.get("provider_details") or {}) for each in others
        ):
            return reply
        # OpenAI refuses a part that has its id and lacks the reasoning that came before it.
        return reply | {"parts": [each | {"id": None, "provider_details": None} for each in others]}

    return replace(replied, raw=[plain(each) for each in replied.raw])


def why_cut_off(prompt: Prompt, reported_tokens: int) -> str:
    """Says so if the server read far less than it was sent, as Ollama does beyond its context. Empty otherwise."""
    texts = [prompt.instructions, json.dumps(prompt.tools, ensure_ascii=False)]
    for each in prompt.history:
        texts += [each.text] if isinstance(each, Told) else [result for *_, result in each.results]
    if reported_tokens < _SMALLEST_CONTEXT:
        return ""
    sent = sum(len(_PIECE.findall(each)) for each in texts)
    if reported_tokens >= sent * _LEAST_SHARE:
        return ""
    return (
        f"The model's server read only {reported_tokens:,} of about {sent:,} tokens and dropped the rest, so its reply "
        "was not used. Raise the server's context length (OLLAMA_CONTEXT_LENGTH for Ollama), or lower the model's "
        "context_tokens to what the server keeps."
    )
