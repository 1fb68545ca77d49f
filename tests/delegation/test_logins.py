"""Each customer's own login, by key and by OAuth."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from tests.support import patient
from tests.support.apis import Api, OAuthServer
from tests.support.models import ScriptedModel, use
from tests.support.old_mcp import OldServer, tool
from tests.support.site import Client
from tests.support.world import World

KEY = {"kind": "key", "header": "X-Api-Key", "label": "Your portal key"}
STOCK = {"capability": "erp_get_stock", "arguments": {"sku": "a"}}


class Portal:
    """A published API, and two customers whose agents are bound to it."""

    def __init__(self, world, upstreams, account):
        self.world, self.api, self.address = world, Api(upstreams), f"{world.seller}/portal"
        own = {"token": "publishers", "headers": {"X-Api-Key": "publishers"}, "query": {"k": "publishers"}}
        self.change(url=self.api.url, account=account, **own)
        world.change(self.address, drive_thru={"capabilities": ["erp_get_stock"]})
        bindings = [{"drive_thru": self.address, "capabilities": ["erp_get_stock"]}]
        world.change(world.purchasing, bindings=bindings)
        self.bots = {world.buyer: world.bot}
        other = world.stranger(bindings=bindings)
        self.other = other.partition("/")[0]
        self.bots[self.other] = world.as_(other)
        self.accounts = f"/targets/{self.address}/accounts"

    def change(self, accept=False, **entry):
        self.world.change(self.address, accept, apis=[{"name": "erp", **entry}])

    def call(self, buyer, sku="a"):
        return self.bots[buyer].call(self.address, "erp_get_stock", {"sku": sku})

    def refusal(self, buyer):
        return self.bots[buyer].post("/calls", json={"target": self.address, **STOCK}).json()

    def notices(self, organization):
        return [each["text"] for each in self.world.person(organization).all(f"/organizations/{organization}/notices")]


def sign_in(world, server, buyer, url):
    """Returns the page that the owner comes back to."""
    pages, server.user = world.site.signed_in(f"owner@{buyer}.example"), buyer
    there = pages.submit(httpx.URL(url).path).headers["location"]
    return pages.get(patient.get(there).headers["location"], follow_redirects=True).text


def test_each_customer_is_served_with_its_own_key(world, upstreams):
    portal = Portal(world, upstreams, KEY)
    refusal = portal.refusal(world.buyer)
    assert (refusal["status"], refusal["code"], portal.api.seen) == (403, "account_required", [])
    assert "Connect yours" in portal.notices(world.buyer)[0]
    people = {
        f"owner@{world.buyer}": 200,
        f"member@{world.buyer}": 403,
        f"owner@{portal.other}": 404,
        f"owner@{world.seller}": 404,
    }
    assert {
        who: world.site.signed_in(f"{who}.example").get(refusal["connect_url"]).status_code for who in people
    } == people
    assert patient.get(refusal["connect_url"]).headers["location"].startswith("/accounts/login/")
    assert world.bot.all(portal.accounts) == [
        {"source": "erp", "kind": "key", "label": "Your portal key", "connected": False}
    ]
    for client in (world.bot, world.person(world.buyer, "member")):
        assert client.refused("PUT", f"{portal.accounts}/erp", {"secret": "k"}) == "forbidden"
    assert world.buying.refused("PUT", f"{portal.accounts}/erp", {"secret": "a\r\nb"}) == "invalid_request"

    for buyer in portal.bots:
        assert world.person(buyer).ok("PUT", f"{portal.accounts}/erp", {"secret": f" key-{buyer}\n"})["connected"]
        portal.call(buyer)
        seen = portal.api.seen[-1]
        assert (seen.headers["x-api-key"], "publishers" in str(seen)) == (f"key-{buyer}", False)
    world.selling.call(portal.address, **STOCK)
    assert portal.api.seen[-1].headers["x-api-key"] == portal.api.fetches[-1].headers["x-api-key"] == "publishers"
    assert portal.notices(world.buyer) == []
    readable = [
        world.site.execute("SELECT * FROM drivethru_account"),
        world.buying.all(f"/organizations/{world.buyer}/audit"),
    ]
    assert f"key-{world.buyer}" not in str(readable)

    portal.api.reply = lambda seen: JSONResponse({"error": f"Bad key {seen.headers['x-api-key']}"}, 401)
    message = portal.call(world.buyer)["error"]["message"]
    assert (refusal["connect_url"] in message, "key-" in message) == (True, False)
    assert ["was refused" in each for each in portal.notices(world.buyer)] == [True]
    assert portal.notices(world.seller) == portal.notices(portal.other) == []
    portal.api.reply = lambda _: JSONResponse({})
    portal.call(world.buyer)
    assert portal.notices(world.buyer) == []

    world.buying.ok("DELETE", f"{portal.accounts}/erp")
    assert (portal.refusal(world.buyer)["code"], portal.call(portal.other)["status"]) == (
        "account_required",
        "completed",
    )


def test_logins_are_cleared_when_they_would_go_elsewhere(world, upstreams):
    portal = Portal(world, upstreams, KEY)
    world.buying.ok("PUT", f"{portal.accounts}/erp", {"secret": "k"})
    portal.change(server=f"{portal.api.base}/v2", account=KEY | {"label": "Key"})
    assert portal.call(world.buyer)["status"] == "completed"
    portal.change(server=portal.api.base.replace("127.0.0.1", "localhost"))
    assert portal.refusal(world.buyer)["code"] == "account_required"
    assert "was cleared" in portal.notices(world.buyer)[0]

    ended = {"apis": [{"name": "erp", "account": {"kind": "none"}}]}
    route = f"/organizations/{world.seller}/agents/portal"
    assert "with your own credential" in world.selling.patch(route, json=ended).json()["detail"]
    world.selling.ok("PATCH", f"{route}?accept_changes=true", ended)
    assert (world.bot.all(portal.accounts), portal.notices(world.buyer)) == ([], [])
    program = {"slug": "p", "mcp_servers": [{"name": "p", "command": "true", "account": KEY}]}
    assert (
        "only with url" in world.site.run("apply", world.site.manifest(world.organization(world.seller, program))).err
    )


def test_a_colleague_on_an_errand_uses_the_outsiders_login(world, upstreams):
    portal = Portal(world, upstreams, KEY)
    world.change(portal.address, drive_thru={"live": False})
    world.change(world.desk, connections=[{"agent": "portal"}])
    errand = {"relay": {"target": portal.address, **STOCK}}
    refusal = world.bot.call(world.desk, "echo", errand)["result"]["data"]["relayed"]
    pages = world.site.signed_in(f"owner@{world.buyer}.example")
    assert pages.submit(httpx.URL(refusal["connect_url"]).path, secret="buyers").status_code == 302
    assert world.bot.call(world.desk, "echo", errand)["result"]["data"]["relayed"]["status"] == "completed"
    assert [each.headers["x-api-key"] for each in portal.api.seen] == ["buyers"]

    held = world.bot.call(world.desk, "echo", {"hold": True}, wait=0)
    assert world.as_(world.desk).refused("POST", "/calls", errand["relay"]) == "account_required"
    world.shop.release()
    assert (world.bot.ended(held)["status"], len(portal.api.seen)) == ("completed", 1)


def test_a_hosted_model_uses_the_tool_with_the_outsiders_login(world, upstreams):
    portal = Portal(world, upstreams, KEY)
    model = ScriptedModel(upstreams, [use("erp_get_stock", sku="a"), lambda seen: seen.last])
    both = ["chat", "erp_get_stock"]
    world.change(portal.address, model=model.manifest(), drive_thru={"capabilities": both})
    world.change(world.purchasing, bindings=[{"drive_thru": portal.address, "capabilities": both}])
    assert portal.refusal(world.buyer)["connect_url"] in world.bot.call(portal.address, message="Hi")["result"]["text"]
    world.buying.ok("PUT", f"{portal.accounts}/erp", {"secret": "buyers"})
    world.bot.call(portal.address, message="Hi")
    assert [each.headers["x-api-key"] for each in portal.api.seen] == ["buyers"]


def test_an_a2a_agent_gets_the_customers_key_and_keeps_it_through_a_question(world):
    world.change(world.desk, a2a={"token": "publishers", "account": {"kind": "key"}})
    world.buying.ok("PUT", f"/targets/{world.desk}/accounts/a2a", {"secret": "Bearer buyers"})
    call = world.bot.call(world.desk, message="ask")
    world.bot.answer(world.bot.question(), "backorder")
    assert world.bot.ended(call)["status"] == "completed"
    assert [each.headers["authorization"] for each in world.shop.received] == ["Bearer buyers"] * 2


def test_oauth_is_renewed_and_its_end_is_told(world, upstreams):
    server = OAuthServer(upstreams)
    portal = Portal(world, upstreams, server.account)
    portal.api.reply = lambda seen: JSONResponse(
        server.user_of(seen.headers), 200 if server.user_of(seen.headers) else 401
    )
    url = portal.refusal(world.buyer)["connect_url"]
    assert world.buying.refused("PUT", f"{portal.accounts}/erp", {"secret": "k"}) == "invalid_request"
    assert "You are signed in" in sign_in(world, server, world.buyer, url)
    assert server.asked[0].items() >= {"scope": "orders", "code_challenge_method": "S256"}.items()
    assert portal.call(world.buyer)["result"]["data"] == world.buyer
    assert "client-hush" not in json.dumps(world.selling.ok("GET", f"/organizations/{world.seller}"))

    server.access.clear()
    assert (portal.call(world.buyer)["result"]["data"], server.renewals) == (world.buyer, {world.buyer: 1})
    server.access.clear()
    server.is_down = True
    assert portal.call(world.buyer)["error"]["code"] == "upstream_unreachable"
    server.is_down = False
    assert portal.call(world.buyer)["status"] == "completed"
    server.access.clear()
    server.refresh.clear()
    assert portal.call(world.buyer)["error"]["code"] == portal.refusal(world.buyer)["code"] == "account_required"
    assert "has ended" in portal.notices(world.buyer)[-1]

    sign_in(world, server, world.buyer, url)
    portal.change(account=server.account | {"token_url": f"{server.url}/token".replace("127.0.0.1", "localhost")})
    assert portal.refusal(world.buyer)["code"] == "account_required"


def test_a_sign_in_counts_only_where_it_began(world, upstreams):
    server = OAuthServer(upstreams)
    portal = Portal(world, upstreams, server.account)
    path = httpx.URL(portal.refusal(world.buyer)["connect_url"]).path
    pages, other = (world.site.signed_in(f"owner@{each}.example") for each in portal.bots)

    def return_url():
        return patient.get(pages.submit(path).headers["location"]).headers["location"]

    assert "was declined" in pages.get(return_url(), follow_redirects=True).text
    server.user = "someone"
    back = return_url()
    assert other.get(back).status_code == 400
    assert pages.get(back.replace("/portal/", "/desk/")).status_code == 404
    portal.change(account=server.account | {"authorize_url": server.url.replace("127.0.0.1", "localhost")})
    assert "nothing was saved" in pages.get(back, follow_redirects=True).text
    assert (server.access, world.bot.all(portal.accounts)[0]["connected"]) == ({}, False)


def test_an_mcp_servers_metadata_says_where_customers_sign_in(world, upstreams):
    server, mcp = OAuthServer(upstreams), OldServer(upstreams, [tool("look")])
    account = {key: value for key, value in server.account.items() if not key.endswith("_url")}
    entry = {"mcp_servers": [{"name": "m", "url": mcp.url, "account": account}]}
    assert (
        "authorize_url and token_url"
        in world.selling.patch(f"/organizations/{world.seller}/agents/desk", json=entry).text
    )
    endpoints = {"authorization_endpoint": f"{server.url}/authorize", "token_endpoint": f"{server.url}/token"}
    for name, url, said in (
        ("oauth-protected-resource", mcp.url, {"resource": mcp.url, "authorization_servers": [server.url]}),
        ("oauth-authorization-server", server.url, endpoints),
    ):
        upstreams.app.router.routes.insert(0, Route(f"/.well-known/{name}{httpx.URL(url).path}", JSONResponse(said)))
    world.change(world.desk, **entry, drive_thru={"capabilities": ["m_look"]})
    buyers = [world.stranger(bindings=[{"drive_thru": world.desk, "capabilities": ["m_look"]}]) for _ in range(2)]
    for bot in buyers:
        refusal = world.as_(bot).post("/calls", json={"target": world.desk, "capability": "m_look"}).json()
        sign_in(world, server, bot.partition("/")[0], refusal["connect_url"])
    for bot in buyers * 2:
        assert world.as_(bot).call(world.desk, "m_look")["status"] == "completed"
        assert server.user_of(mcp.headers[-1]) == bot.partition("/")[0]
    assert server.asked[0]["resource"] == mcp.url


@pytest.mark.parametrize(("status", "error"), [(200, "bad_refresh_token"), (401, "expired"), (400, "invalid_request")])
def test_a_refused_renewal_is_that_customers_trouble_however_it_is_spelled(world, upstreams, status, error):
    server = OAuthServer(upstreams)
    portal, server.refusal = Portal(world, upstreams, server.account), JSONResponse({"error": error}, status)
    portal.api.reply = lambda seen: JSONResponse({}, 200 if server.user_of(seen.headers) else 401)
    sign_in(world, server, world.buyer, portal.refusal(world.buyer)["connect_url"])
    server.access.clear()
    server.refresh.clear()
    assert portal.call(world.buyer)["error"]["code"] == "account_required"
    assert (len(portal.notices(world.buyer)), portal.notices(world.seller)) == (1, [])
    assert world.bot.all(portal.accounts)[0]["connected"] is False


def test_an_mcp_servers_scopes_are_asked_for_and_its_issuer_is_checked(world, upstreams):
    server, mcp = OAuthServer(upstreams), OldServer(upstreams, [tool("look")])
    described = {"authorization_endpoint": f"{server.url}/authorize", "token_endpoint": f"{server.url}/token"}
    described |= {"issuer": server.url, "authorization_response_iss_parameter_supported": True}
    resource = {"resource": mcp.url, "authorization_servers": [server.url], "scopes_supported": ["read"]}
    for name, url, said in (("protected-resource", mcp.url, resource), ("authorization-server", server.url, described)):
        route = Route(f"/.well-known/oauth-{name}{httpx.URL(url).path}", JSONResponse(said))
        upstreams.app.router.routes.insert(0, route)
    account = {key: server.account[key] for key in ("kind", "client_id", "client_secret")}
    servers = [{"name": "m", "url": mcp.url, "account": account}]
    world.change(world.desk, mcp_servers=servers, drive_thru={"capabilities": ["m_look"]})
    world.change(world.purchasing, bindings=[{"drive_thru": world.desk, "capabilities": ["m_look"]}])
    url = world.bot.post("/calls", json={"target": world.desk, "capability": "m_look"}).json()["connect_url"]
    for server.callback in ({}, {"iss": "https://other.example"}):
        assert "did not come from the server" in sign_in(world, server, world.buyer, url)
    assert server.access == {}
    server.callback = {"iss": server.url}
    assert "You are signed in" in sign_in(world, server, world.buyer, url)

    mcp.result = Response(None, 403, {"WWW-Authenticate": 'Bearer error="insufficient_scope", scope="write"'})
    assert "lacks: write" in world.bot.call(world.desk, "m_look")["error"]["message"]
    mcp.result = None
    assert world.bot.call(world.desk, "m_look")["status"] == "completed"
    assert world.selling.all(f"/organizations/{world.seller}/notices") == []
    sign_in(world, server, world.buyer, url)
    assert [each["scope"] for each in server.asked[-2:]] == ["read", "read write"]


def race(world, upstreams, urls):
    server = OAuthServer(upstreams)
    portal, server.seconds = Portal(world, upstreams, server.account), 1
    for buyer in portal.bots:
        sign_in(world, server, buyer, portal.refusal(buyer)["connect_url"])
    server.seconds = 3600
    server.access.clear()
    time.sleep(1)

    def call(number):
        buyer = list(portal.bots)[number % 2]
        client = Client(type("Process", (), {"url": urls[number // 2 % len(urls)]}), portal.bots[buyer].key)
        return client.call(portal.address, "erp_get_stock", {"sku": buyer})["status"]

    with ThreadPoolExecutor(20) as pool:
        assert list(pool.map(call, range(20))) == ["completed"] * 20
    assert server.renewals == dict.fromkeys(portal.bots, 1)
    assert [each.target for each in portal.api.seen] == [
        f"/v1/stock/{server.user_of(each.headers)}" for each in portal.api.seen
    ]
    assert (len(portal.api.seen), "publishers" in str(portal.api.seen)) == (20, False)


def test_twenty_racing_calls_renew_once_for_each_customer(world, upstreams):
    race(world, upstreams, [world.site.url])


@pytest.mark.once
def test_and_also_across_processes(cluster, shop, upstreams):
    scaled = cluster()
    race(World(scaled.site, shop), upstreams, [scaled.site.url, scaled.second_url])
