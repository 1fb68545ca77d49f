"""Sorting a model provider's errors by their cause, and saying each in the provider's own words."""

from typing import Any

import httpx2
from pydantic_ai import exceptions

from delegation.backends.model_messages import ModelFailure
from drivethru.protocol.verdicts import Ending, Sent, Verdict, ending_of, judge


def _status(error: Exception) -> int:
    return getattr(error, "status_code", None) or 0


def _words(error: Exception) -> str:
    body: Any = getattr(error, "body", None) or getattr(error, "message", None) or type(error).__name__
    body = body.get("error", body) if isinstance(body, dict) else body
    return str(body.get("message", body) if isinstance(body, dict) else body)[:500]


def is_temporary(error: Exception) -> bool:
    """Whether the same request may work next time. Asking a model changes nothing, so it counts as a read."""
    if isinstance(error, exceptions.ModelQuotaExceededError | exceptions.ModelRequestRejectedError):
        return False
    ending = ending_of(_status(error)) if _status(error) else Ending.GARBLED
    is_the_providers = isinstance(error, exceptions.AgentRunError)
    return is_the_providers and judge(ending, Sent("read")) is Verdict.TRY_AGAIN


def refuses_its_shape(error: Exception) -> bool:
    """Whether a plainer request might be taken. Servers without tools refuse them under several statuses."""
    if isinstance(error, exceptions.ModelContextWindowExceededError | exceptions.ModelAuthenticationError):
        return False
    return _status(error) in (400, 422) or (_status(error) in (404, 500, 501) and "tool" in _words(error).lower())


def failure(name: str, error: Exception) -> ModelFailure:
    status, said = _status(error), f"It said: {_words(error)}"
    if isinstance(error, exceptions.ModelQuotaExceededError) or status == 402:
        return ModelFailure(f"The account at the model's provider has no credit or quota left. {said}", outage=True)
    if status == 401 or (status == 400 and isinstance(error, exceptions.ModelAuthenticationError)):
        return ModelFailure(
            f"The provider refused the API key (HTTP {status}). Set the agent's api_key. {said}", outage=True
        )
    if status == 403:
        is_lasting = isinstance(error, exceptions.ModelAuthenticationError)  # Otherwise it refused this one request.
        return ModelFailure(f"The provider does not allow this request (HTTP 403). {said}", outage=is_lasting)
    if status == 404 or isinstance(error, exceptions.ModelNotFoundError):
        words = f"The provider does not know the model '{name}'. Check the model's name, base_url and api."
        return ModelFailure(f"{words} {said}", outage=True)
    if isinstance(error, exceptions.ModelContextWindowExceededError):
        return ModelFailure(f"The conversation is too long for the context of '{name}'. Lower its context_tokens.")
    cause: BaseException = error
    while cause.__cause__ and not isinstance(cause, httpx2.HTTPError):
        cause = cause.__cause__
    if isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout):
        words = f"The model's provider could not be reached: {cause}. Check base_url."
        return ModelFailure(words, "upstream_unreachable", outage=True)
    if isinstance(error, exceptions.ModelConnectionError) and not status:
        return ModelFailure(f"The model's reply never finished, so none of it was used. {said}", "upstream_unreachable")
    if status:
        return ModelFailure(f"The model's provider replied with HTTP {status}. {said}")
    return ModelFailure(f"The model's reply could not be used. Check its name, base_url and api. {said}")
