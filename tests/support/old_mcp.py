"""An MCP server of the old era, written by hand so that a test decides each byte."""

import json

from starlette.responses import Response

ANY = {"type": "object"}


class OldServer:
    """An old-era server written by hand, with sessions. `pages` are its tool lists."""

    def __init__(self, upstreams, *pages, result=None, loops=False):
        self.pages, self.result, self.loops, self.sessions, self.issued, self.calls = pages, result, loops, set(), 0, []
        self.url = upstreams.handler(self._serve) + "/mcp"
        self.unknown_session, self.cookies, self.outages, self.headers = 404, [], 0, []

    async def _serve(self, request):
        if request.method != "POST":
            return Response(status_code=405)
        body, session, headers = await request.json(), request.headers.get("mcp-session-id"), {}
        params = body.get("params") or {}
        if body["method"] == "initialize" and self.outages:
            self.outages -= 1
            return Response(status_code=503)
        if body["method"] == "initialize":
            headers["set-cookie"] = f"replica={self.issued + 1}; Path=/"
            self.issued += 1
            self.sessions.add(headers.setdefault("mcp-session-id", str(self.issued)))
            result = {
                "protocolVersion": "2025-06-18",
                "capabilities": {"tools": {}},
                "serverInfo": {"name": "old", "version": "1"},
            }
        elif session not in self.sessions:
            return Response(status_code=self.unknown_session if session else 400)
        elif "id" not in body:
            return Response(status_code=202)
        elif body["method"] == "tools/list":
            page = int(params.get("cursor", 0))
            following = page + 1 if page + 1 < len(self.pages) else page if self.loops else None
            result = {"tools": self.pages[page]} | ({} if following is None else {"nextCursor": str(following)})
        else:
            self.calls.append((session, params))
            self.headers.append(request.headers)
            self.cookies.append(request.headers.get("cookie"))
            result = self.result or {"content": [{"type": "text", "text": params["name"]}]}
        return (
            result
            if isinstance(result, Response)
            else Response(
                json.dumps({"jsonrpc": "2.0", "id": body["id"], "result": result}), 200, headers, "application/json"
            )
        )


def tool(name, schema=ANY, **hints):
    return {"name": name, "inputSchema": schema, "annotations": hints or {"readOnlyHint": True}}
