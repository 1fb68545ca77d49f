"""Running a site: stopping it, a bad setting, a broken folder, a shared Redis, a pooler and a new key."""

import asyncio
import re
import resource
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
import yaml
from mcp.server import MCPServer
from redis import Redis
from starlette.responses import JSONResponse
from websockets.exceptions import ConnectionClosed

from drivethru.sdk import Agent
from tests.support import patient, services
from tests.support.old_mcp import OldServer, tool
from tests.support.services import until
from tests.support.site import ROOT, Client
from tests.support.world import World

pytestmark = pytest.mark.once


def command(site, *args, **env):
    """In a process of its own, which reads its settings afresh."""
    ran = subprocess.run(
        [sys.executable, "-m", "marketplace", *args], env=site.env | env, cwd=ROOT, capture_output=True, text=True
    )
    return ran.returncode, ran.stdout + ran.stderr


def test_a_stop_refuses_connections_frees_its_waiters_and_waits_only_for_an_order_that_it_must(
    new_site, shop, upstreams
):
    world, released, paying = World(site := new_site().start(), shop), asyncio.Event(), []
    bank = MCPServer("bank")

    @bank.tool()
    async def pay() -> str:
        paying.append(1)
        await released.wait()
        return "paid"

    world.change(world.desk, mcp_servers=[{"name": "bank", "url": upstreams.mcp(bank)}])
    with ThreadPoolExecutor() as pool, world.selling.socket() as socket:
        asked = (("bank_pay", {}), ("order", {"quantity": 1, "hold": True}))
        waiting = [pool.submit(world.selling.call, world.desk, *each, wait=60) for each in asked]
        until(lambda: paying and shop.orders)
        site.process.terminate()
        calls = [each.result(20) for each in waiting]
        assert [each["status"] for each in calls] == ["running"] * 2 and not services.listens(site.port)
        with pytest.raises(ConnectionClosed) as closed:
            while socket.recv(20):
                pass
    assert (closed.value.rcvd.code, site.process.poll()) == (4503, None)
    upstreams.loop.call_soon_threadsafe(released.set)
    assert site.process.wait(20) == 0  # The order with a task id is still open, and was handed over.
    site.start()
    shop.release()
    assert [world.selling.ended(each)["status"] for each in calls] == ["completed"] * 2
    assert (paying, len(shop.orders)) == ([1], 1)


def test_behind_the_shipped_proxy_each_post_during_a_restart_arrives_with_its_own_body(new_site, shop, tmp_path):
    def post_until_told(name):
        with httpx.Client(headers={"Authorization": f"Bearer {world.selling.key}"}, timeout=90) as client:
            while not is_over.wait(0.02):
                reply = client.post(f"{public}/api/v1/calls", json={name: 1})
                outcomes.add((reply.status_code, name in reply.text))

    public, is_over, outcomes = f"http://127.0.0.1:{services.free_port()}", threading.Event(), set()
    site = new_site(PUBLIC_URL=public, ALLOW_NETWORKS="127.0.0.0/8", EMAIL_URL="dummymail://").start()
    world, proxy = World(site, shop), services.Caddy(ROOT, tmp_path, public, [site.port]).process
    with ThreadPoolExecutor(6) as pool:
        posting = [pool.submit(post_until_told, f"field_{n}") for n in range(6)]
        try:
            for _ in range(2):
                until(lambda: outcomes)
                site.process.terminate()
                site.process.wait(30)
                site.start()
        finally:
            is_over.set()
            errors = [each.exception() for each in posting]
            proxy.terminate()
    assert (outcomes, errors) == ({(400, True)}, [None] * 6)


def test_a_stop_leaves_an_order_that_no_connected_agent_has_taken_for_the_next_process(new_site, shop, upstreams):
    world, laptop = World(site := new_site(OFFLINE_SECONDS=600).start(), shop), Agent("laptop")
    laptop.chat(lambda call, message: "Placed.")
    world.change(address := f"{world.seller}/laptop", connected=True)
    call = world.selling.call(address, message="Order.", wait=1)
    site.process.terminate()
    assert site.process.wait(30) == 0
    upstreams.run(laptop.connect(site.start().url, world.as_(address).key))
    assert world.selling.ended(call)["result"]["text"] == "Placed."
    upstreams.run(laptop.close())


def test_a_lost_key_costs_only_the_stored_secrets(new_site, shop, upstreams):
    world = World(site := new_site().start(), shop)
    server = OldServer(upstreams, [tool("look")])
    world.change(world.desk, mcp_servers=[{"name": "erp", "url": server.url}], webhook={"url": server.url})
    call = world.bot.call(world.desk, "echo")
    assert world.selling and "nothing was dropped" in command(site, "forget-secrets", "--yes")[1]
    site.close()
    site._commands = None
    (key := site.folder / "data" / "secret-key").unlink()
    code, said = command(site, "migrate")
    assert (code, f"{key} is missing" in said, said.count("\n"), key.exists()) == (1, True, 1, False)
    assert "4 source(s) and 1 webhook(s)" in command(site, "forget-secrets", "--yes")[1]
    site.start()
    assert world.bot.read(call) == call
    assert world.bot.call(world.desk, "echo")["error"]["code"] == "upstream_unreachable"
    pages = site.signed_in(f"owner@{world.seller}.example")
    for path in (
        "",
        "capabilities/",
        "activity/",
        "settings/",
        "settings/runtime/",
        "settings/servers/erp/",
        "listing/",
    ):
        assert pages.get(f"/agents/{world.desk}/{path}").status_code == 200, path
    assert "lost with the site" in pages.get("/notices/").text and site.command("export", world.seller)
    world.change(world.desk, a2a=world.runtime["a2a"])
    assert world.bot.call(world.desk, "echo")["status"] == "completed"


def test_a_full_disk_is_logged_and_fails_the_probe(new_site, shop):
    world = World(site := new_site().start(), shop)
    assert world.bot.call(world.desk, "echo")["status"] == "completed"
    resource.prlimit(site.process.pid, resource.RLIMIT_FSIZE, (50_000, 50_000))  # No file may grow past this.
    assert world.bot.refused("POST", "/calls", {"target": world.desk, "capability": "echo"}) == "unavailable"
    probe = patient.get(f"{site.url}/readyz")
    assert (probe.status_code, "disk" in probe.json()["detail"]) == (503, True)
    assert re.search(r"The database failed: .*disk", site.log())


def test_doctor_says_what_to_do(new_site):
    site = new_site()
    site.command("migrate")
    code, said = command(site, "doctor")
    assert (code, re.findall(r"^ok +(\w+)", said, re.MULTILINE)) == (
        0,
        ["Settings", "Database", "Migrations", "Key", "Redis", "Workers", "Background", "Mail"],
    )
    closed = f"127.0.0.1:{services.free_port()}"
    for env, words in (
        ({"DRIVETHRU_MAX_DEPTH": "deep"}, "FIX  Settings: DRIVETHRU_MAX_DEPTH is 'deep'. Set it to"),
        ({"DATABASE_URL": f"postgres://nobody@{closed}/none"}, "Check DATABASE_URL"),
        ({"DRIVETHRU_SECRET_KEY": "another", "EMAIL_URL": f"smtp://{closed}"}, "FIX  Key.*FIX  Mail.*Check EMAIL_URL"),
    ):
        code, said = command(site, "doctor", **env)
        assert code == 1 and re.search(words, said, re.DOTALL) and "Traceback" not in said, said
    site.execute("INSERT INTO django_migrations (app, name, applied) VALUES ('accounts', '9999_later', '2099-01-01')")
    assert command(site, "migrate")[1].startswith("Error: This database is from a later release")


def test_smtps_on_its_own_port_speaks_tls_from_the_start(site):
    script = (
        "from marketplace import settings as s; print(getattr(s, 'EMAIL_USE_SSL', 0), getattr(s, 'EMAIL_USE_TLS', 0))"
    )
    for url, expected in (("smtps://mail.example:465", "True 0"), ("smtps://mail.example:587", "0 True")):
        assert (
            subprocess.check_output(
                [sys.executable, "-c", script], env=site.env | {"EMAIL_URL": url}, cwd=ROOT, text=True
            ).strip()
            == expected
        )


def test_compose_passes_on_every_setting_and_outlasts_a_drain():
    source, site = (
        (ROOT / "marketplace/settings.py").read_text(),
        yaml.safe_load((ROOT / "compose.yaml").read_text())["x-site"],
    )
    named = set(re.findall(r'(?:_number\("|_choice\("|"DRIVETHRU_)([A-Z_]+)"', source))
    assert named - {each.removeprefix("DRIVETHRU_") for each in site["environment"]} == {
        "DEMO",
        "LOCAL_URL",
        "KEY_IS_LOST",
    }
    assert int(site["stop_grace_period"].removesuffix("s")) > float(re.search(r'"DRAIN_SECONDS", ([\d.]+)', source)[1])


def test_redis_over_tls_must_have_a_certificate_for_its_name(new_site, tmp_path):
    key, certificate, port = tmp_path / "key.pem", tmp_path / "certificate.pem", services.free_port()
    named = ["-subj", "/CN=localhost", "-addext", "subjectAltName=DNS:localhost"]
    make = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-keyout", key, "-out", certificate, *named]
    subprocess.run(make, check=True, capture_output=True)
    site = new_site(DATABASE_URL=services.shared_postgres().new_database(), SECRET_KEY="fictional")
    tls = [
        "--port",
        0,
        "--tls-port",
        port,
        "--tls-cert-file",
        certificate,
        "--tls-key-file",
        key,
        "--tls-auth-clients",
        "no",
    ]
    program = services.need(shutil.which("redis-server"), "Install Redis.")
    site.others.append(
        subprocess.Popen([program, "--bind", "127.0.0.1", "--save", "", *map(str, tls)], stdout=subprocess.DEVNULL)
    )
    until(lambda: services.listens(port))
    for host, words in (("localhost", "ok   Redis"), ("127.0.0.1", "FIX  Redis")):
        said = command(site, "doctor", REDIS_URL=f"rediss://{host}:{port}/0?ssl_ca_certs={certificate}")[1]
        assert words in said and "FIX  Workers: No worker is running" in said, said


def test_with_no_worker_a_call_is_queued_and_another_sites_worker_leaves_it_alone(cluster, new_site, shop):
    scaled = cluster(workers=0, LEASE_SECONDS=1.5, METRICS_TOKEN="hush")
    world, site = World(scaled.site, shop), scaled.site
    neighbour = new_site(DATABASE_URL=scaled.postgres.new_database(), REDIS_URL=scaled.redis.url, SECRET_KEY="other")
    neighbour.spawn("worker", "--beat")
    redis = Redis.from_url(scaled.redis.url)
    until(lambda: len(redis.pubsub_channels()) == 2, 60)
    call = world.bot.call(world.desk, "echo", wait=0)
    site.command("staff", owner := f"owner@{world.buyer}.example")
    page = site.signed_in(owner).get(f"/calls/{call['id']}/").text
    assert "Queued" in page and "No worker is running" in page
    until(lambda: "No worker is running" in site.log() and redis.keys("*kombu*"))
    metrics = patient.get(f"{site.url}/metrics", headers={"Authorization": "Bearer hush"}).text
    assert all(f"drivethru_{each}" in metrics for each in ("live_workers 0.0", "redis_up 1.0", "oldest_letter_seconds"))
    assert len({re.search(rb"drivethru-\w+-0", each)[0] for each in redis.keys("*")}) == 2 and not shop.received
    site.spawn("worker", "--beat")
    assert world.bot.ended(call)["status"] == "completed"
    world.buying.ok("POST", f"/organizations/{world.buyer}/invitations", {"email": "new@guests.example"})
    until(lambda: site.mail("new@guests.example"), 60)  # Celery sent it.

    scaled.postgres.stop()
    assert world.bot.get("/calls").status_code == 503
    scaled.postgres.start()
    until(lambda: world.bot.get("/calls").is_success)
    replies = [
        world.bot.request(*each, json={"target": world.desk, "message": "Hi"} if "POST" in each else None)
        for each in [("POST", "/calls"), ("GET", "/calls")] * 10
    ]
    assert all(each.is_success for each in replies)


def test_behind_a_pooler_and_while_processes_differ_in_their_keys_nobody_is_refused(new_site, shop):
    postgres = services.shared_postgres()
    pooler, redis = services.Pooler(postgres), services.Redis()
    url = postgres.new_database().replace(f":{postgres.port}/", f":{pooler.port}/")
    # Halfway through the second step of a rotation, one process has the new key first and the other the old.
    old, new = (
        new_site(DATABASE_URL=url, REDIS_URL=redis.url, SECRET_KEY=first, OLD_SECRET_KEYS=second)
        for first, second in (("old", "new"), ("new", "old"))
    )
    old.others += [pooler.process, redis.process]
    world = World(old.start(), shop)
    pages, owner = old.signed_in(f"owner@{world.seller}.example"), Client(new.start(), world.selling.key)
    owner.ok("PATCH", f"/organizations/{world.seller}/agents/desk", {"a2a": {"token": "fictional-token"}})
    with ThreadPoolExecutor(6) as pool:
        sheets = pool.map(pages.get, [f"{each.url}/settings/audit.csv" for each in (old, new)] * 10)
        assert {each.status_code for each in sheets} == {200}
    old.spawn("worker")
    held = world.bot.call(world.desk, "echo", {"hold": True}, wait=1)
    token = until(lambda: shop.received)[0].context["token"]
    assert Client(new, token).get("/targets").is_success
    shop.release()
    assert world.bot.ended(held)["status"] == "completed"
    old.kill()
    new.command("rotate-key")
    new.kill()
    del new.env["DRIVETHRU_OLD_SECRET_KEYS"]
    assert pages.get(f"{new.start().url}/settings/").status_code == 200
    assert owner.call(world.desk, "echo")["status"] == "completed"
    assert shop.received[-1].headers["authorization"] == "Bearer fictional-token"


def test_slow_imports_are_bounded_and_leave_the_database_to_others(new_site, shop, upstreams):
    world = World(new_site(DATABASE_URL=services.shared_postgres().new_database()).start(), shop)
    is_slow, released, waiting = threading.Event(), asyncio.Event(), []

    async def card(request):
        if is_slow.is_set():
            waiting.append(1)
            await released.wait()
        return JSONResponse(shop.card)

    world.change(f"{world.seller}/slow", a2a={"url": upstreams.handler(card)})
    seller, bot = world.selling, world.bot
    is_slow.set()
    with ThreadPoolExecutor(16) as pool:
        syncs = [pool.submit(seller.post, f"/organizations/{world.seller}/agents/slow/sync") for _ in range(16)]
        until(lambda: sum(each.done() for each in syncs) == 12)
        assert (len(waiting), bot.call(world.desk, "echo")["status"], bot.get("/calls").status_code) == (
            4,
            "completed",
            200,
        )
        upstreams.loop.call_soon_threadsafe(released.set)
        assert sorted(each.result().status_code for each in syncs) == [204] * 4 + [429] * 12


def test_a_public_url_loses_its_usual_port_as_clients_write_it(new_site):
    site = new_site(PUBLIC_URL="https://agents.example:443", SECRET_KEY="fictional").start()
    described = patient.get(
        f"{site.url}/.well-known/oauth-protected-resource/mcp",
        headers={"Host": "agents.example", "X-Forwarded-Proto": "https"},
    ).json()
    assert described["resource"] == "https://agents.example/mcp"
