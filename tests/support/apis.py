"""A REST API that records what reaches it, and an OAuth server for its customers. Both are written by hand."""

import asyncio
import base64
import hashlib
from collections import Counter, namedtuple
from urllib.parse import urlencode
from uuid import uuid4

from starlette.responses import JSONResponse, RedirectResponse

Seen = namedtuple("Seen", "method target headers body")
TEXT = {"type": "string"}


def parameter(name, place, schema=TEXT, **more):
    return {"name": name, "in": place, "schema": schema, **more}


def body(properties, required=(), media="application/json"):
    schema = {"type": "object", "properties": properties, "required": list(required)}
    return {"required": True, "content": {media: {"schema": schema}}}


def document(paths, **more):
    return {
        "openapi": "3.0.3",
        "info": {"title": "ERP", "version": "1"},
        "servers": [{"url": "v1"}],
        "paths": paths,
        **more,
    }


def erp_paths():
    order = {"operationId": "place_order", "tags": ["Orders"], "summary": "Places an order."}
    return {
        "/stock/{sku}": {
            "get": {"operationId": "get_stock", "tags": ["Stock"], "parameters": [parameter("sku", "path")]}
        },
        "/orders": {
            "get": {"tags": ["Orders"], "parameters": [parameter("customer_id", "query")]},
            "post": order | {"requestBody": body({"customer_id": TEXT, "sku": TEXT}, ["customer_id", "sku"])},
        },
    }


class Api:
    def __init__(self, upstreams, paths=None, **more):
        self.document, self.seen, self.fetches = document(paths or erp_paths(), **more), [], []
        self.reply = lambda seen: JSONResponse({"ok": True})
        self.base = upstreams.handler(self._serve)
        self.url = f"{self.base}/openapi.json"

    async def _serve(self, request):
        path = "/" + request.scope["raw_path"].decode().split("/", 2)[2]
        query = request.scope["query_string"].decode()
        seen = Seen(request.method, path + (query and f"?{query}"), request.headers, await request.body())
        if path == "/openapi.json":
            self.fetches.append(seen)
            return JSONResponse(self.document) if isinstance(self.document, dict) else self.document
        self.seen.append(seen)
        reply = self.reply(seen)
        return await reply if asyncio.iscoroutine(reply) else reply


class OAuthServer:
    """It signs in whoever `user` names. Each refresh token works once, as with rotation."""

    def __init__(self, upstreams):
        self.user, self.seconds, self.is_down = "", 3600, False
        self.codes, self.access, self.refresh, self.renewals, self.asked = {}, {}, {}, Counter(), []
        self.refusal, self.callback = JSONResponse({"error": "invalid_grant"}, 400), {}
        self.url = upstreams.handler(self._serve)
        self.account = {
            "kind": "oauth",
            "client_id": "drivethru",
            "client_secret": "client-hush",
            "scope": "orders",
            "authorize_url": f"{self.url}/authorize",
            "token_url": f"{self.url}/token",
        }

    def user_of(self, headers):
        return self.access.get(headers.get("authorization", "").removeprefix("Bearer "))

    async def _serve(self, request):
        if request.url.path.endswith("/authorize"):
            asked = self.codes[code := uuid4().hex] = dict(request.query_params, user=self.user)
            self.asked.append(asked)
            said = ({"code": code} if self.user else {"error": "access_denied"}) | self.callback
            return RedirectResponse(f"{asked['redirect_uri']}?{urlencode(said | {'state': asked['state']})}", 302)
        form = await request.form()
        if self.is_down:
            return JSONResponse({}, 503)
        if request.headers.get("authorization") != "Basic " + base64.b64encode(b"drivethru:client-hush").decode():
            return JSONResponse({"error": "invalid_client"}, 401)
        if form["grant_type"] == "refresh_token":
            user = self.refresh.pop(form["refresh_token"], None)
            self.renewals[user] += 1
            await asyncio.sleep(0.3)
        else:
            asked, digest = self.codes.pop(form["code"]), hashlib.sha256(form["code_verifier"].encode()).digest()
            proof = base64.urlsafe_b64encode(digest).rstrip(b"=").decode(), form["redirect_uri"]
            user = asked["user"] if proof == (asked["code_challenge"], asked["redirect_uri"]) else None
        if user is None:
            return self.refusal
        self.access[access := uuid4().hex] = self.refresh[refresh := uuid4().hex] = user
        return JSONResponse(
            {"access_token": access, "refresh_token": refresh, "expires_in": self.seconds, "token_type": "Bearer"}
        )
