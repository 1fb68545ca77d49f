"""An `Agent`'s socket to a site. `docs/sockets.md` has the frames."""

import asyncio
import json
import logging
from functools import partial
from typing import Any
from uuid import uuid4

from tenacity import retry, retry_if_exception_type, wait_random_exponential
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, InvalidHandshake, InvalidStatus, InvalidURI

from drivethru.protocol.errors import Refused, Unauthenticated, Unreachable
from drivethru.sdk._runs import ENDED, Host, Run

log = logging.getLogger("drivethru.sdk")

_KEEP_RESULTS_SECONDS = 3600
_LAST_WORDS_SECONDS = 30
_REVOKED = 4401
_WHICH_KEY = "Check that it is a Drive-Thru site, and that the agent is a connected process (`connected: true`)."
_patiently = retry(retry=retry_if_exception_type(Unreachable), wait=wait_random_exponential(0.2, max=3))


class Dialer:
    def __init__(self, agent: Host, site_url: str, key: str) -> None:
        self._agent, self._site, self._key = agent, site_url.strip().rstrip("/"), key.strip()
        self._instance = uuid4().hex
        self._runs: dict[str, Run] = {}
        self._outbox: asyncio.Queue[dict[str, Any]] = asyncio.Queue()
        self._is_draining = self._is_connected = False
        self._drained = asyncio.Event()
        self.registered: asyncio.Future[str] = asyncio.get_running_loop().create_future()

    async def run(self) -> None:
        while True:
            socket = await (_patiently(self._dial) if self.registered.done() else self._dial)()
            try:
                async with socket:
                    await self._serve(socket)
            except ConnectionClosed as error:
                if error.rcvd and error.rcvd.code == _REVOKED:
                    raise self._refused() from None
                if not self.registered.done():
                    raise Unreachable(f"No Drive-Thru site answers at {self._site}: {error}") from None
                log.warning("The connection to %s was lost. Reconnecting.", self._site)
                await asyncio.sleep(0.1)

    async def drain(self) -> None:
        """Returns once the site has stored the outcome of every call here, or has long been out of reach."""
        self._is_draining, clock = True, asyncio.get_running_loop().time
        give_up_at = clock() + _LAST_WORDS_SECONDS
        while not self._drained.is_set() or self._agent._runs:
            if self._agent._runs:
                give_up_at = clock() + _LAST_WORDS_SECONDS
            elif clock() > give_up_at or not (self._runs or self._is_connected):
                return
            self._outbox.put_nowait({"type": "drain"})
            await asyncio.sleep(0.5 if self._agent._runs else 0.1)

    async def _dial(self) -> ClientConnection:
        url, headers = f"{self._site.replace('http', 'ws', 1)}/ws/v1/agent", {"Authorization": f"Bearer {self._key}"}
        try:
            return await connect(url, additional_headers=headers, max_size=None, ping_interval=10)
        except (OSError, InvalidURI, InvalidHandshake) as error:
            if isinstance(error, InvalidStatus) and error.response.status_code in (401, 403):
                raise self._refused() from None
            raise Unreachable(f"No Drive-Thru site answers at {self._site}: {error}") from None

    def _refused(self) -> Unauthenticated:
        message = f"{self._site} refused the key. {_WHICH_KEY}"
        if self.registered.done():
            log.error("%s", message)
        return Unauthenticated(message)

    async def _serve(self, socket: ClientConnection) -> None:
        async def write() -> None:
            while True:
                await socket.send(json.dumps(await self._outbox.get()))

        keys = ("name", "description", "effect", "idempotent", "input_schema", "output_schema", "examples")
        capabilities = [{key: getattr(each, key) for key in keys} for each in self._agent._handlers.values()]
        about = {"instance": self._instance, "capabilities": capabilities, "draining": self._is_draining}
        await socket.send(json.dumps({"type": "register", **about, "serves_api": self._agent._serves_api}))
        self._outbox = asyncio.Queue()  # What was lost with the last socket, the site asks for again.
        writer, self._is_connected = asyncio.create_task(write()), True
        try:
            while True:
                text = await socket.recv()
                try:
                    self._handle(json.loads(text))
                except (ValueError, KeyError, TypeError):
                    log.warning("Ignored a frame that could not be read: %.200r", text)
        finally:
            writer.cancel()
            self._is_connected = False

    def _handle(self, frame: dict[str, Any]) -> None:
        match frame["type"]:
            case "registered" if self.registered.done():
                log.info("Connected to %s again.", self._site)
            case "registered":
                self.registered.set_result(frame["agent"])
            case "draining" if not frame["open"]:
                self._drained.set()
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
