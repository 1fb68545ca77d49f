"""Requests to a site's REST routes."""

import asyncio
from dataclasses import replace
from typing import Any

import httpx

from drivethru.protocol.errors import ConnectionLost, Refused, Unreachable
from drivethru.protocol.verdicts import MAY_HAVE_GONE_THROUGH, Ending, Sent, Verdict, ending_of, judge, may_have_arrived

_OUTAGE_SECONDS = 300


async def request(
    http: httpx.AsyncClient,
    api_url: str,
    key: str,
    method: str,
    path: str,
    body: Any = None,
    headers: dict[str, str] | None = None,
) -> Any:
    """Sends a request that is safe to repeat, and keeps trying while the site restarts."""
    headers = {"Authorization": f"Bearer {key}"} | (headers or {})
    sent, attempts = Sent("write", idempotent=True), 0
    while True:
        try:
            response = await http.request(method, api_url + path, json=body, headers=headers, timeout=70)
            if response.is_success:
                return response.json() if response.content else None
            if response.status_code < 500 and "problem+json" in response.headers.get("content-type", ""):
                raise Refused(response.json()["detail"], code=response.json()["code"])
            ending, words = ending_of(response.status_code), f"The site replied with HTTP {response.status_code}."
        except httpx.TransportError as error:
            ending = Ending.UNSENT if isinstance(error, httpx.ConnectError | httpx.ConnectTimeout) else Ending.LOST
            words = "The site has not answered for five minutes."
        verdict = judge(ending, sent, patient=attempts < _OUTAGE_SECONDS)
        if verdict is Verdict.UNKNOWN or (verdict is not Verdict.TRY_AGAIN and method == "GET"):
            raise ConnectionLost(f"{words} {MAY_HAVE_GONE_THROUGH}")  # A GET follows a call that is under way.
        if verdict is not Verdict.TRY_AGAIN:
            raise Unreachable(words) if verdict is Verdict.UNSENT else Refused(words)
        sent, attempts = replace(sent, in_doubt=may_have_arrived(ending, sent)), attempts + 1
        await asyncio.sleep(1)
