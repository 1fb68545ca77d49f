"""The public directory, read as an MCP registry."""

from urllib.parse import quote

import httpx
import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client


def get(world, path="", **query):
    return httpx.get(f"{world.site.url}/v0.1/servers{path}", params=query)


async def test_a_listing_is_found_by_name_and_its_endpoint_works(world):
    listed = get(world, search=world.seller.upper())
    [entry] = listed.json()["servers"]
    name = entry["server"]["name"]
    assert (name, listed.headers["access-control-allow-origin"]) == (f"1.0.0.127/{world.seller}.desk", "*")
    versions = f"/{quote(name, safe='')}/versions"
    assert get(world, versions).json()["servers"] == [entry]
    assert get(world, f"{versions}/latest").json() == get(world, f"{versions}/1.0.0").json() == entry
    http = httpx2.AsyncClient(headers={"Authorization": f"Bearer {world.bot.key}"})
    async with Client(streamable_http_client(entry["server"]["remotes"][0]["url"], http_client=http)) as mcp:
        assert "order" in [each.name for each in (await mcp.list_tools()).tools]


def test_pages_have_each_public_listing_once_and_nothing_else(world):
    for slug in "ab":
        world.change(
            f"{world.seller}/{slug}", **world.runtime, description="x " * 300, drive_thru={"capabilities": ["echo"]}
        )
    world.change(f"{world.seller}/private", **world.runtime)
    found, cursor = [], ""
    for _ in range(3):
        page = get(world, search=world.seller, limit=1, cursor=cursor).json()
        found, cursor = found + page["servers"], page["metadata"].get("nextCursor")
    assert ([each["server"]["name"].rpartition(".")[2] for each in found], cursor) == (["desk", "a", "b"], None)
    assert max(len(each["server"]["description"]) for each in found) <= 100
    for missing in (
        f"1.0.0.127%2F{world.seller}.private/versions",
        f"com.other%2F{world.seller}.desk/versions",
        f"1.0.0.127%2F{world.seller}.desk/versions/2.0.0",
    ):
        assert get(world, f"/{missing}").status_code == 404
    for wrong in ({"cursor": "x"}, {"limit": "-1"}, {"search": "\0"}):
        assert (get(world, **wrong).status_code, bool(get(world, **wrong).json()["error"])) == (400, True)
    assert httpx.post(f"{world.site.url}/v0.1/servers").status_code == 405
