"""Secrets stay out of what is stored, exported and said, and a site trusts only whom it should."""

import stat

import pytest
from starlette.responses import Response

from tests.support import patient
from tests.support.old_mcp import OldServer, tool
from tests.support.services import free_port, until
from tests.support.site import Pages
from tests.support.world import World

SECRET, PATH_SECRET = "fictional-query-secret", "fictional-path-secret"


def test_a_secret_in_a_url_is_encrypted_masked_and_kept_by_its_placeholder(world, upstreams):
    server, site = OldServer(upstreams, [tool("look")]), world.site
    source = {"name": "m", "url": server.url + "/${PATH_SECRET}?api_key=" + SECRET}
    agent = {"slug": "erp", "mcp_servers": [source], "drive_thru": {"capabilities": ["m_look"]}}
    agent["webhook"] = {"url": f"{upstreams.url}/hook?key={SECRET}"}
    assert (
        site.run("apply", site.manifest(world.organization(world.seller, agent)), env={"PATH_SECRET": PATH_SECRET}).code
        == 0
    )
    (export := site.folder / f"{world.tag}.yaml").write_text(site.command("export", world.seller))
    assert f"{server.url}/(secret)?api_key=(secret)" in export.read_text()
    assert "Nothing would change" in site.command("apply", export, "--dry-run")

    server.result = {
        "isError": True,
        "content": [{"type": "text", "text": f"Bad key {SECRET} at {server.url}/{PATH_SECRET}"}],
    }
    said = world.buying.call(f"{world.seller}/erp", "m_look")["error"]["message"]
    assert said == f"Bad key [secret] at {upstreams.url}"
    member = world.person(world.seller, "member").ok("GET", f"/organizations/{world.seller}/agents/erp")
    assert (member["mcp_servers"][0]["url"], "webhook" in member) == (f"{upstreams.url}/(secret)", False)
    stored = b"".join(each.read_bytes() for each in (site.folder / "data").glob("db.sqlite3*"))
    assert not [each for each in (SECRET, PATH_SECRET) if each in export.read_text() or each.encode() in stored]

    export.write_text(export.read_text().replace("slug: erp", "slug: copy"))
    assert "(secret) stands for a saved value" in site.run("apply", export).err


def test_an_empty_variable_is_refused_by_name(world):
    agent = world.agent("desk", a2a={"token": "${DESK_TOKEN}"})
    ran = world.site.run("apply", world.site.manifest(world.organization(world.seller, agent)), env={"DESK_TOKEN": ""})
    assert (ran.code, "DESK_TOKEN is empty" in ran.err) == (1, True)


def test_a_webhook_that_moves_shows_its_new_secret_once_and_gets_its_own_format(world, upstreams):
    bodies = []

    async def receive(request):
        bodies.append(await request.json())
        return Response()

    path, down = f"/organizations/{world.seller}", {"url": f"http://127.0.0.1:{free_port()}/"}
    assert world.selling.ok("PATCH", path, {"webhook": down})["webhook"]["secret"].startswith("whsec_")
    assert "secret" not in world.selling.ok("PATCH", path, {"webhook": down})["webhook"]
    world.bot.call(world.desk, "order", {"quantity": 1}, wait=0)
    world.selling.ok("PATCH", path, {"webhook": {"url": upstreams.handler(receive), "format": "slack"}})
    assert "needs an approval" in until(lambda: bodies)[0]["text"]
    assert "shown only now: whsec_" in world.site.apply(
        {"slug": world.seller, "webhook": down | {"format": "standard"}}, accept=True
    )


@pytest.mark.parametrize("header", ["X-Forwarded-For", "Forwarded", "X-Forwarded-Proto"])
@pytest.mark.parametrize("path", ["/", "/api/v1/directory", "/mcp"])
def test_a_site_with_no_public_url_refuses_what_came_through_a_proxy(site, header, path):
    response = patient.get(site.url + path, headers={header: "203.0.113.9"})
    assert (response.status_code, "DRIVETHRU_PUBLIC_URL" in response.text) == (403, True)


@pytest.mark.once
def test_serve_refuses_to_listen_elsewhere_or_beside_another(new_site):
    site = new_site()
    assert site.spawn("serve", "--host", "0.0.0.0", "--port", 0).wait(60) == 1
    assert "Set DRIVETHRU_PUBLIC_URL" in site.log()
    assert site.start().spawn("serve", "--port", 0).wait(60) == 1
    assert "Another `drivethru serve` is using" in site.log()


@pytest.mark.once
def test_a_backup_brings_its_key_and_overwrites_no_other(new_site, shop, tmp_path):
    world, folder = World(new_site(), shop), tmp_path / "copy"
    folder.mkdir()
    assert "its key" in world.site.command("backup", folder / "db.sqlite3")
    assert stat.S_IMODE((folder / "secret-key").stat().st_mode) == 0o600
    assert shop.url in new_site(DATA_DIR=folder).command("export", world.seller)
    (folder / "secret-key").write_text("another")
    assert "another site's key" in world.site.run("backup", folder / "second").err
    world.site.command("backup", folder / "second", "--without-key")
    assert (folder / "secret-key").read_text() == "another"


def test_a_public_site_with_no_mail_prints_no_letter_and_sends_it_once_it_can(new_site):
    port = free_port()
    site = new_site(port=port, PUBLIC_URL=f"http://127.0.0.1:{port}")
    carrier, site.env["EMAIL_URL"] = site.env["EMAIL_URL"], ""
    site.apply({"slug": "acme", "members": [{"email": "owner@acme.example", "role": "owner"}]})
    with Pages(base_url=site.start().url, follow_redirects=True) as pages:
        page = pages.submit("/accounts/password/reset/", email="owner@acme.example").text
    assert ("Mail is off" in page, "We have sent" in page) == (True, False)
    assert ("Mail is off" in site.log(), "/reset/key/" in site.log()) == (True, False)
    site.kill()
    site.env["EMAIL_URL"] = carrier
    site.start()
    [letter] = until(lambda: [each for each in site.mail("owner@acme.example") if "/reset/key/" in each.get_content()])
    assert letter["Auto-Submitted"] == "auto-generated"
