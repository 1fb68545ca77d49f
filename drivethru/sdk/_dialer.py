"""An `Agent`'s socket to a site. `docs/sockets.md` has the frames."""

import asyncio
import json
import logging
import random
from functools import partial
from typing import TYPE_CHECKING, Any
from uuid import uuid4

from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, InvalidHandshake, InvalidStatus, InvalidURI

from drivethru.sdk._runs import ENDED, Run
from drivethru.sdk.errors import Refused, Unauthenticated, Unreachable

if TYPE_CHECKING:
    from drivethru.sdk.agent import Agent

log = logging.getLogger("drivethru.sdk")

_KEEP_RESULTS_SECONDS = 3600
_LONGEST_PAUSE = 3
_REVOKED = 4401


class Dialer:
    def __init__(self, agent: "Agent", site_url: str, key: str) -> None:
        self._agent, self._site, self._key = agent, site_url.strip().rstrip("/"), key.strip()
        self._instance = uuid4().hex
        self._runs: dict[str, Run] = {}
        self._outbox: asyncio.Queue[dict[str, Any]] = asyncio.Queue()
        self._pause = 0.2
        self.registered: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    async def run(self) -> None:
        url = f"{self._site.replace('http', 'ws', 1)}/ws/v1/agent"
        headers = {"Authorization": f"Bearer {self._key}"}
        while True:
            try:
                async with connect(url, additional_headers=headers, max_size=None, ping_interval=10) as socket:
                    await self._serve(socket)
            except (OSError, InvalidURI, InvalidHandshake, ConnectionClosed) as error:
                refused = isinstance(error, InvalidStatus) and error.response.status_code in (401, 403)
                if refused or (isinstance(error, ConnectionClosed) and error.rcvd and error.rcvd.code == _REVOKED):
                    message = f"{self._site} refused the key. It must be the key of an agent with `connected: true`."
                    if self.registered.done():
                        log.error("%s", message)
                    raise Unauthenticated(message) from None
                if not self.registered.done():
                    raise Unreachable(f"No Drive-Thru site answers at {self._site}: {error}") from None
                if self._pause < 0.3:
                    log.warning("The connection to %s was lost. Reconnecting.", self._site)
            await asyncio.sleep(self._pause * random.uniform(0.5, 1))
            self._pause = min(self._pause * 2, _LONGEST_PAUSE)

    async def _serve(self, socket: ClientConnection) -> None:
        async def write() -> None:
            while True:
                await socket.send(json.dumps(await self._outbox.get()))

        keys = ("name", "description", "effect", "idempotent", "input_schema", "examples")
        capabilities = [{key: getattr(each, key) for key in keys} for each in self._agent._handlers.values()]
        await socket.send(json.dumps({"type": "register", "instance": self._instance, "capabilities": capabilities}))
        self._outbox = asyncio.Queue()  # What was lost with the last socket, the site asks for again.
        writer = asyncio.create_task(write())
        try:
            while True:
                text = await socket.recv()
                try:
                    self._handle(json.loads(text))
                except (ValueError, KeyError, TypeError):
                    log.warning("Ignored a frame that could not be read: %.200r", text)
        finally:
            writer.cancel()

    def _handle(self, frame: dict[str, Any]) -> None:
        match frame["type"]:
            case "registered":
                self._pause = 0.2
                if not self.registered.done():
                    self.registered.set_result(None)
            case "error" if not self.registered.done():
                raise Refused(frame["detail"], code=frame["code"])
            case "error":
                log.warning("The site refused a frame: %s", frame["detail"])
            case "call.start" | "call.check" | "call.cancel":
                id = frame["call_id"]
                if frame["type"] == "call.start" and id not in self._runs:
                    self._runs[id] = Run(self._agent, id, frame, partial(self._tell, id))
                run, answer = self._runs.get(id), frame.get("answer")
                if run and frame["type"] == "call.cancel":
                    run.cancel()
                elif run and answer and answer["turn"] == run.state.get("turn"):
                    run.answer(answer.get("answers"))
                self._outbox.put_nowait(
                    {"type": "call.state", "call_id": id, **(run.state if run else {"state": "unknown"})}
                )

    def _tell(self, id: str, news: dict[str, Any]) -> None:
        if "progress" in news:
            self._outbox.put_nowait({"type": "call.progress", "call_id": id, "text": news["progress"]})
            return
        self._outbox.put_nowait({"type": "call.state", "call_id": id, **news})
        if news["state"] in ENDED:
            asyncio.get_running_loop().call_later(_KEEP_RESULTS_SECONDS, self._runs.pop, id, None)
