"""A person lets an MCP client act as their agent: the official client, and Chromium for the consent."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from queue import Queue
from urllib.parse import parse_qs, urlencode, urlsplit

import httpx
import httpx2
from mcp import Client
from mcp.client.auth import AuthorizationCodeResult, OAuthClientProvider
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.auth import OAuthClientMetadata
from playwright.sync_api import expect
from starlette.responses import Response

from tests.journeys.audit import audit


class Storage:
    tokens = client = None

    async def get_tokens(self):
        return self.tokens

    async def set_tokens(self, tokens):
        self.tokens = tokens

    async def get_client_info(self):
        return self.client

    async def set_client_info(self, client):
        self.client = client


def test_the_whole_flow_then_audience_refresh_and_revoking(world, upstreams, new_page):
    site, member = world.site, f"member@{world.buyer}.example"
    world.change(world.purchasing, operators=[member], hold_seconds=0)
    to_open, returned, storage = Queue(), Queue(), Storage()

    async def callback(request):
        returned.put(AuthorizationCodeResult(**request.query_params))
        return Response("Done")

    async def redirect(url):
        to_open.put(url)

    async def wait_for_code():
        return await asyncio.to_thread(returned.get, timeout=60)

    back = upstreams.handler(callback) + "/back"

    async def as_a_desktop_client():
        metadata = OAuthClientMetadata(
            client_name="Fictional Desktop", redirect_uris=[back], token_endpoint_auth_method="none"
        )
        auth = OAuthClientProvider(f"{site.url}/mcp", metadata, storage, redirect, wait_for_code)
        async with Client(
            streamable_http_client(f"{site.url}/mcp", http_client=httpx2.AsyncClient(auth=auth, timeout=60))
        ) as mcp:
            return (await mcp.call_tool("start_task", {"target": world.desk, "message": "ask"})).structured_content

    page = new_page(site.login_url(member))
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(asyncio.run, as_a_desktop_client())
        page.goto(asked := to_open.get(timeout=60))
        expect(page.get_by_role("heading", level=1)).to_contain_text("Fictional Desktop")
        expect(page.get_by_role("radio")).to_have_count(1)
        audit(page)
        page.get_by_role("button", name="Allow").click()
        call = running.result(60)
    assert (call["caller"], call["operator"]) == (world.purchasing, member)
    assert "operator" not in world.selling.read(call)
    assert world.person(world.buyer, "member").question()["id"] == world.buying.question()["id"]

    def status(path, token):
        headers = {"Authorization": f"Bearer {token}", "Accept": "application/json, text/event-stream"}
        return httpx.post(
            site.url + path, json={"jsonrpc": "2.0", "id": 1, "method": "ping"}, headers=headers
        ).status_code

    refresh = {
        "grant_type": "refresh_token",
        "refresh_token": storage.tokens.refresh_token,
        "client_id": storage.client.client_id,
    }
    token = httpx.post(f"{site.url}/oauth/token", data=refresh).json()["access_token"]
    assert [status(path, token) for path in ("/mcp", f"/agents/{world.desk}/mcp", "/api/v1/calls")] == [200, 401, 401]

    def consent_status(**changes):
        query = {key: value[0] for key, value in parse_qs(urlsplit(asked).query).items()} | changes
        return (
            page.request.get(f"{site.url}/oauth/authorize?{urlencode(query)}", max_redirects=0)
            .text()
            .count('value="grant"')
        )

    assert consent_status(redirect_uri=back.replace(upstreams.url, "http://127.0.0.1:5")) == 1
    refused = [
        {"redirect_uri": f"{back}x"},
        {"code_challenge_method": "plain"},
        {"resource": "https://other.example/mcp"},
    ]
    assert [consent_status(**each) for each in refused] == [0, 0, 0]

    page.goto(f"{site.url}/clients/")
    audit(page)
    page.get_by_role("button", name="Revoke").click()
    expect(page.get_by_text("No clients yet")).to_be_visible()
    assert status("/mcp", token) == 401
