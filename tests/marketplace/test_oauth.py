"""A person lets an MCP client act as their agent: the official client, and Chromium for the consent."""

import asyncio
import base64
import hashlib
from concurrent.futures import ThreadPoolExecutor
from queue import Queue
from urllib.parse import parse_qs, urlencode, urlsplit

import httpx2
import pytest
from mcp import Client
from mcp.client.auth import AuthorizationCodeResult, OAuthClientProvider
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.auth import OAuthClientMetadata
from playwright.sync_api import expect
from starlette.responses import Response

from tests.journeys.audit import audit
from tests.support import patient
from tests.support.oauth import Storage, allow
from tests.support.services import until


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
        call = world.buying.read(running.result(60))
    assert (call["caller"], call["operator"]) == (world.purchasing, member)
    assert "operator" not in world.selling.read(call)
    assert world.person(world.buyer, "member").question()["id"] == world.buying.question()["id"]

    def status(path, token):
        headers = {"Authorization": f"Bearer {token}", "Accept": "application/json, text/event-stream"}
        return patient.post(
            site.url + path, json={"jsonrpc": "2.0", "id": 1, "method": "ping"}, headers=headers
        ).status_code

    refresh = {
        "grant_type": "refresh_token",
        "refresh_token": storage.tokens.refresh_token,
        "client_id": storage.client.client_id,
    }
    token = patient.post(f"{site.url}/oauth/token", data=refresh).json()["access_token"]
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


def signed_in(world, *, registered=None, back="http://localhost:8447/back", encode=str, **asked):
    """Goes through the flow by hand. Returns the client's credentials and its tokens."""
    url, verifier = world.site.url, "v" * 50
    metadata = {"redirect_uris": ["http://localhost:8447/back"], "grant_types": ["authorization_code", "refresh_token"]}
    client = patient.post(f"{url}/oauth/register", json=metadata | (registered or {})).raise_for_status().json()
    challenge = base64.urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest()).decode().rstrip("=")
    query = {"client_id": client["client_id"], "response_type": "code", "redirect_uri": back}
    query |= {"code_challenge": challenge, "code_challenge_method": "S256", **asked}
    code = allow(world, f"{url}/oauth/authorize?{urlencode(query)}")["code"]
    form = {"grant_type": "authorization_code", "code": code, "redirect_uri": back, "code_verifier": verifier}
    basic = (client["client_id"], encode(client["client_secret"]))
    return basic, patient.post(f"{url}/oauth/token", data=form, auth=basic).raise_for_status().json()


def works(world, tokens, path="/mcp"):
    headers = {"Authorization": f"Bearer {tokens['access_token']}", "Accept": "application/json, text/event-stream"}
    return patient.post(
        world.site.url + path, json={"jsonrpc": "2.0", "id": 1, "method": "ping"}, headers=headers
    ).is_success


@pytest.mark.parametrize(
    "habit",
    [
        {"scope": "mcp offline_access", "registered": {"scope": "openid mcp offline_access"}},
        {"back": "http://localhost:51234/back"},
        {"encode": lambda secret: "".join(f"%{ord(each):02X}" for each in secret)},
    ],
    ids=["scopes that we lack", "another port", "an encoded secret"],
)
def test_a_client_with_a_habit_of_its_own_gets_a_token_for_the_platform(world, habit):
    _, tokens = signed_in(world, **habit)
    assert tokens["scope"] == "mcp"
    assert (works(world, tokens), works(world, tokens, f"/agents/{world.desk}/mcp")) == (True, False)


def test_one_refresh_token_sent_several_times_at_once_works_each_time(world):
    basic, tokens = signed_in(world)
    form = {"grant_type": "refresh_token", "refresh_token": tokens["refresh_token"], "scope": "mcp offline_access"}
    with ThreadPoolExecutor(3) as pool:
        replies = list(
            pool.map(lambda _: patient.post(f"{world.site.url}/oauth/token", data=form, auth=basic), range(3))
        )
    assert [works(world, each.json()) for each in replies] == [True] * 3


def test_ten_clients_register_at_once_and_any_page_may_ask(site):
    metadata = {"redirect_uris": ["https://hosted.example/back"], "token_endpoint_auth_method": "none"}
    assert {patient.post(f"{site.url}/oauth/register", json=metadata).status_code for _ in range(10)} == {201}
    headers = {"Origin": "https://inspector.example", "Access-Control-Request-Method": "POST"}
    for path in (
        "oauth/register",
        "oauth/token",
        ".well-known/oauth-authorization-server",
        ".well-known/oauth-protected-resource/mcp",
    ):
        reply = patient.options(f"{site.url}/{path}", headers=headers)
        assert (reply.status_code, reply.headers["access-control-allow-origin"]) == (204, "*")
        assert "MCP-Protocol-Version" in reply.headers["access-control-allow-headers"]


def test_changing_a_password_ends_a_persons_clients_and_tells_them(world):
    _, tokens = signed_in(world, registered={"client_name": "Fictional Desktop"})
    pages, password = world.site.signed_in(owner := f"owner@{world.buyer}.example"), "a fictional pass phrase"
    assert "Fictional Desktop" in pages.get("/clients/").text
    pages.submit("/accounts/password/set/", password1=password, password2=password)
    assert (works(world, tokens), "No clients yet" in pages.get("/clients/").text) == (False, True)
    [letter] = until(lambda: [each for each in world.site.mail(owner) if "MCP clients" in each["Subject"]])
    assert f"Fictional Desktop, which acted as {world.purchasing}" in letter.get_body().get_content()
