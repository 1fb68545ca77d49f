"""What stands between the site and its upstreams in the fault tests."""

import asyncio
import itertools
import json
import re
from collections import Counter
from contextlib import suppress

from starlette.requests import Request
from starlette.responses import JSONResponse, Response


class Cutter:
    """A proxy in front of the upstreams, whose connections can be cut."""

    def __init__(self, upstreams):
        self.loop, self.port, self.open = upstreams.loop, int(upstreams.url.rpartition(":")[2]), set()
        self.server = upstreams.run(asyncio.start_server(self.join, "127.0.0.1"))
        upstreams.url = f"http://127.0.0.1:{self.server.sockets[0].getsockname()[1]}"

    async def join(self, reader, writer):
        async def copy(source, sink):
            with suppress(OSError):
                while data := await source.read(65536):
                    sink.write(data)
            sink.close()

        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self.port)
        self.open.add(writer)
        await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer))
        self.open.discard(writer)

    def cut(self):
        self.loop.call_soon_threadsafe(lambda: [each.transport.abort() for each in list(self.open)])


class Flaky:
    """A proxy that answers some requests with an error, before or after passing them on, and some polls with 429.

    It spoils no request twice, so whatever may be sent again must get through.
    """

    FAULTS = list(itertools.product((502, 503, 504, 524), ("before", "after")))

    def __init__(self, upstreams, every):
        self.app, self.every, self.faults = upstreams.app.router.middleware_stack, every, itertools.cycle(self.FAULTS)
        self.counts, self.injected, self.spoiled, self.numbers = Counter(), Counter(), set(), set()
        self.passing = []
        upstreams.app.router.middleware_stack = self

    async def __call__(self, scope, receive, send):
        if scope.get("method") != "POST":
            return await self.app(scope, receive, send)
        unread = [body := await Request(scope, receive).body()]
        request = json.loads(body)
        params = request.get("params") or {}
        kind = {"GetTask": "poll", "SendMessage": "send", "SendStreamingMessage": "send", "tools/call": "send"}.get(
            request.get("method")
        )
        identity = params.get("message", {}).get("messageId") or params.get("id") or body

        async def replay(then=receive):
            return {"type": "http.request", "body": unread.pop()} if unread else await then()

        self.counts[kind] += 1
        if not kind or self.counts[kind] % (2 if kind == "poll" else self.every) or identity in self.spoiled:
            return await self.app(scope, replay, send)
        self.spoiled.add(identity)
        if kind == "poll":
            self.injected[429] += 1
            return await Response(status_code=429, headers={"Retry-After": "1"})(scope, receive, send)
        self.injected[fault := next(self.faults)] += 1
        self.numbers |= set(map(int, re.findall(rb'"n": ?(\d+)', body)))
        if fault[1] == "after":
            unheard = self.app(dict(scope), lambda: replay(asyncio.Event().wait), lambda message: asyncio.sleep(0))
            self.passing.append(asyncio.create_task(unheard))
            await asyncio.wait(self.passing[-1:], timeout=2)
        await JSONResponse({"error": {"message": "The proxy gave up."}}, fault[0])(scope, receive, send)
