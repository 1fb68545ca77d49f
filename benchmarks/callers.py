"""A caller that checks every reply."""

import asyncio
import json
import time
from collections.abc import Awaitable, Callable
from typing import Any
from uuid import uuid4

import aiohttp

from benchmarks.gateways import Gateway


def session() -> aiohttp.ClientSession:
    connector = aiohttp.TCPConnector(limit=0, keepalive_timeout=3)  # The peers close an idle connection after 5 s.
    return aiohttp.ClientSession(connector=connector, timeout=aiohttp.ClientTimeout(total=180))


class Caller:
    def __init__(self, http: aiohttp.ClientSession, gateway: Gateway, key: str = "") -> None:
        self._http, self._gateway, self._has_session = http, gateway, False
        self.headers = {
            "Authorization": f"Bearer {key or gateway.key}",
            "Accept": "application/json, text/event-stream",
        }

    async def _rpc(self, path: str, method: str, params: Any, *, notify: bool = False) -> Any:
        body = {"jsonrpc": "2.0", "method": method, "params": params} | ({} if notify else {"id": uuid4().hex})
        async with self._http.post(self._gateway.url + path, json=body, headers=self.headers) as response:
            text = await response.text()
        if "mcp-session-id" in response.headers:
            self.headers["mcp-session-id"] = response.headers["mcp-session-id"]
        if "event-stream" in response.content_type:
            text = [line for line in text.splitlines() if line.startswith("data:")][-1][5:]
        if not notify and (not response.ok or "result" not in json.loads(text)):
            raise RuntimeError(f"{path} replied {response.status}: {text[:300]}")
        return None if notify else json.loads(text)["result"]

    async def a2a(self, text: str = "") -> None:
        text = text or uuid4().hex
        message = {
            "kind": "message",
            "messageId": uuid4().hex,
            "role": "user",
            "parts": [{"kind": "text", "text": text}],
        }
        result = await self._rpc(self._gateway.a2a, "message/send", {"message": message})
        _check((result.get("artifacts") or [result])[0]["parts"][0]["text"] == text, result)

    async def mcp(self, result: str = "") -> None:
        """`result` is the key under which a REST API's reply stands."""
        path, text = self._gateway.mcp, uuid4().hex
        if not self._has_session:
            hello = {
                "protocolVersion": "2025-06-18",
                "capabilities": {},
                "clientInfo": {"name": "bench", "version": "1"},
            }
            self.headers["mcp-protocol-version"] = (await self._rpc(path, "initialize", hello))["protocolVersion"]
            await self._rpc(path, "notifications/initialized", {}, notify=True)
            self._has_session = True
        reply = await self._rpc(path, "tools/call", {"name": self._gateway.tool, "arguments": {"text": text}})
        ours = (reply.get("structuredContent") or {}).get("result")
        _check((ours.get(result, ours) if isinstance(ours, dict) else reply["content"][0])["text"] == text, reply)

    async def rest(self, path: str, body: Any = None, *, status: str = "") -> Any:
        url, method = f"{self._gateway.url}/api/v1{path}", "GET" if body is None else "POST"
        async with self._http.request(method, url, json=body, headers=self.headers) as response:
            reply = await response.json()
        _check(response.ok and (not status or reply["status"] == status), reply)
        return reply


def _check(is_right: bool, reply: Any) -> None:
    if not is_right:
        raise RuntimeError(f"A wrong reply: {str(reply)[:300]}")


async def timed(work: Callable[[], Awaitable[Any]], times: int) -> list[float]:
    """Milliseconds for each run, one after another, from the least."""
    taken = []
    for _ in range(times):
        began = time.perf_counter()
        await work()
        taken.append((time.perf_counter() - began) * 1000)
    return sorted(taken)


async def together(works: list[Callable[[], Awaitable[Any]]], times: int = 1) -> None:
    await asyncio.gather(*(timed(work, times) for work in works))


def percentile(ordered: list[float], share: float) -> float:
    return ordered[min(len(ordered) - 1, int(len(ordered) * share))]
