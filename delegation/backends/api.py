"""REST APIs' operations."""

import asyncio
from typing import Any

import httpx
from django.conf import settings

from delegation.backends import auth
from delegation.backends.api_import import inspect
from delegation.backends.base import Asked, Done, Failed, Job, Link, Outcome
from drivethru.kinds.api import server_url
from drivethru.protocol.cards import origin
from drivethru.protocol.jsontext import whole_characters
from drivethru.protocol.openapi import call_headers, replies, requests
from drivethru.protocol.openapi.styles import BadValue, escaped
from drivethru.protocol.parts import QUESTION, Part, tagged
from drivethru.protocol.questions import read_question
from drivethru.protocol.verdicts import Ending, Trouble, ending_of, retry_after
from marketplace.lib.concurrency import fair_scheduler
from marketplace.lib.http import outbound
from marketplace.lib.text import jsonio

__all__ = ["HAS_TASKS", "inspect", "run"]

HAS_TASKS = False
_BODY_SECONDS = 30
"""How long the rest of a reply may take once its status has settled how an order ended."""
_LARGE_BYTES = 100_000


async def run(job: Job, link: Link, *, retried: bool = False) -> Outcome:
    headers = await auth.headers(job.source)
    try:
        request = _request(job, headers)
    except BadValue as reason:
        return Failed(f"The arguments do not fit: {reason}. Nothing was sent.", "invalid_arguments")
    except httpx.InvalidURL:
        return Failed("The arguments make the request's URL too long. Nothing was sent.", "invalid_arguments")
    try:
        response = await outbound.client().send(request, stream=True)
    except (httpx.ConnectError, httpx.ConnectTimeout) as error:
        return Trouble(Ending.UNSENT, f"The API could not be reached: {error}.")
    except httpx.DecodingError as error:
        return Trouble(Ending.UNREADABLE, f"The API's reply was not read: {error}.")
    except httpx.TransportError as error:
        return Trouble(Ending.LOST, f"The API gave no reply: {error}.")
    unread = await _read(response, _BODY_SECONDS if job.must_confirm or not response.is_success else None)
    status = response.status_code
    if response.is_success or (status == 303 and outbound.ONCE in request.extensions):
        return await _done(job, response, unread)
    if unread is None and (asked := _question(job, link, response)):
        return asked
    if status == 401 and auth.refused(job.source, headers) and not retried:
        return await run(job, link, retried=True)
    # A REST API says 403 about one record, and not about our credential.
    ending = Ending.REFUSED if status == 403 else ending_of(status)
    if status == 409 and job.recovering and "retry-after" in response.headers:
        ending = Ending.BUSY  # It is still working on our earlier request with this idempotency key.
    words = replies.refusal(response, is_read=unread is None)
    if (
        ending is Ending.TURNED_AWAY
        and not response.is_redirect
        and "html" not in response.headers.get("content-type", "")
    ):
        ending = Ending.REFUSED
    return Trouble(ending, words, retry_after=retry_after(response.headers.get("retry-after")))


def _request(job: Job, credentials: dict[str, str]) -> httpx.Request:
    source, plan, keys = job.source, job.operation, job.source.secrets.get("query", {})
    written = requests.write(plan, job.arguments or {}, job.files, keys)
    query = "&".join([*written.query, *(f"{escaped(name)}={escaped(value)}" for name, value in keys.items())])
    headers = httpx.Headers({"Accept": "application/json, */*;q=0.8", "User-Agent": "drivethru"} | job.trace)
    headers.update(written.headers)
    for name in call_headers.NAMES:  # No argument may say who is ordering.
        headers.pop(name, None)
    headers.update(call_headers.of(job.context, _answer(job)) | credentials)
    if "Cookie" in written.headers and headers["cookie"] != written.headers["Cookie"]:
        headers["Cookie"] = f"{headers['cookie']}; {written.headers['Cookie']}"
    if changes := plan["method"] not in ("GET", "HEAD"):
        headers["Idempotency-Key"] = job.answer["question_id"] if job.answer else job.request_id
    return httpx.Request(
        plan["method"],
        server_url(source, plan) + written.path + (query and f"?{query}"),
        headers=headers,
        content=written.content,
        extensions={outbound.ONCE: True} if changes or job.must_confirm else {},
    )


def _answer(job: Job) -> dict[str, Any] | None:
    """The answer to the API's last question, with those to its `earlier` ones, so that it need remember nothing."""
    if job.answer is None:
        return None
    given = {key: value for key, value in job.answer.items() if key != "words"}
    return given | ({"earlier": job.remote["answers"]} if job.remote.get("answers") else {})


def _question(job: Job, link: Link, response: httpx.Response) -> Outcome | None:
    """An API asks a question with a 4xx status, which says that nothing was done."""
    if not response.is_client_error or (asked := tagged(replies.parts(response), QUESTION)) is None:
        return None
    try:
        question = read_question(whole_characters(asked))
    except ValueError as error:
        return Failed(f"The API asked a malformed question, and did nothing. {error}")
    if given := _answer(job):
        link.remote["answers"] = [*given.pop("earlier", []), given]
    return Asked(question)


async def _read(response: httpx.Response, seconds: float | None) -> Trouble | None:
    """Reads its body, or says why that could not be done."""
    try:
        async with asyncio.timeout(seconds):
            await response.aread()
    except httpx.DecodingError as error:
        return Trouble(Ending.UNREADABLE, f"The API's reply was not read: {error}.")
    except (httpx.TransportError, TimeoutError):
        return Trouble(Ending.LOST, "The API's reply stopped before its end.")
    finally:
        await response.aclose()
    return None


async def _done(job: Job, response: httpx.Response, unread: Trouble | None) -> Outcome:
    """Makes the result of a successful reply.

    The status alone says that an order was taken, whatever became of the body.
    """
    if unread:
        taken = f"The API carried this out (HTTP {response.status_code}). {unread.message}"
        return Done([{"text": taken}]) if job.must_confirm else unread
    if response.status_code == 303:
        return Done([{"text": f"The API carried this out, and points to {_location(job, response)}."}])
    if len(response.content) < _LARGE_BYTES:
        return Done(_parts(response))
    return Done(await asyncio.to_thread(fair_scheduler.charge_for, lambda: _parts(response)))


def _location(job: Job, response: httpx.Response) -> str:
    """The path in the reply's Location header. Its host and its query are the publisher's, and may hold keys."""
    given = response.headers.get("location", "").partition("?")[0]
    return job.source.redact(given.removeprefix(origin(given))) or "no further address"


def _parts(response: httpx.Response) -> list[Part]:
    parts = replies.parts(response)
    return [{"text": response.text}] if jsonio.depth(parts) > settings.MAX_JSON_DEPTH + 2 else parts
