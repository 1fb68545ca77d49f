"""The site's own trouble costs no order: a clock that steps, a full disk, a live migration and a failing loop."""

import asyncio
import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from mcp.server import MCPServer
from starlette.responses import Response

from tests.support import faults, patient
from tests.support.services import until
from tests.support.upstreams import SHORTAGE
from tests.support.world import World

pytestmark = pytest.mark.once


@pytest.fixture
def bank(upstreams):
    """An MCP server whose orders wait to be released. A call to it cannot be resumed, so a takeover cuts it off."""
    server, released = MCPServer("bank"), asyncio.Event()
    server.paid, server.release = [], lambda: upstreams.loop.call_soon_threadsafe(released.set)

    @server.tool()
    async def pay() -> str:
        server.paid.append(1)
        await released.wait()
        return "paid"

    server.url = upstreams.mcp(server)
    return server


def orders_in_flight(world, bank, count):
    world.change(world.desk, mcp_servers=[{"name": "bank", "url": bank.url}])
    calls = [world.selling.call(world.desk, "bank_pay", wait=0) for _ in range(count)]
    until(lambda: len(bank.paid) == count, 60)
    return calls


def test_a_limit_holds_when_the_clock_steps_back(new_site, shop):
    world = World(site := new_site(module=faults.__name__).start(), shop)
    rule = {"capability": "order", "caller": world.buyer, "limit": {"per": "month", "calls": 5}}
    world.change(world.desk, standing_approvals=[rule])
    approved = 0
    for seconds in (1200, 600, 0):
        faults.step_clock(site, seconds)
        approved += sum(
            not world.bot.call(world.desk, "order", {"quantity": n + 1}, wait=0)["waiting_on"] for n in range(3)
        )
    site.restart()
    assert (approved, world.bot.call(world.desk, "order", {"quantity": 9}, wait=0)["waiting_on"]) == (5, "approval")


def test_no_order_in_flight_is_cut_off_after_a_full_disk(cluster, shop, bank):
    scaled = cluster(workers=2, LEASE_SECONDS=4)
    scaled.wait_for_workers()
    world = World(scaled.site, shop)
    world.change(world.desk, mcp_servers=[{"name": "bank", "url": bank.url}])
    body = {"target": world.desk, "capability": "bank_pay", "wait": 0.1}  # These stay in the web process.
    calls = [world.selling.ok("POST", "/calls", body) for _ in range(6)]
    until(lambda: len(bank.paid) == 6, 60)
    with faults.full_disk(scaled.site):
        time.sleep(9)
    time.sleep(3)
    bank.release()
    assert [world.selling.ended(each)["status"] for each in calls] == ["completed"] * 6 and len(bank.paid) == 6


def test_an_outcome_is_stored_after_a_column_has_changed_its_type(cluster, shop, bank):
    scaled = cluster(workers=1)
    world = World(scaled.site, shop)
    calls = orders_in_flight(world, bank, 12)
    assert all(world.bot.call(world.desk, "echo")["status"] == "completed" for _ in range(12))
    faults.migrate_column(scaled.site)
    bank.release()
    assert all(world.bot.call(world.desk, "echo")["status"] == "completed" for _ in range(12))
    assert [world.selling.ended(each)["status"] for each in calls] == ["completed"] * 12 and len(bank.paid) == 12


def test_each_background_loop_outlives_an_error_and_the_error_shows(new_site, shop, upstreams):
    world, received = World(site := new_site(module=faults.__name__).start(), shop), []

    async def receive(scope, receive, send):
        received.append(scope["path"])
        await Response()(scope, receive, send)

    world.change(world.purchasing, webhook={"url": upstreams.mount(receive) + "/"})
    assert patient.get(f"{site.url}/readyz").json() == {"status": "ready"}
    faults.fail_each_loop(site)
    loops = {"deliveries", "revocations", "sweeps", "leases", "mail.about_notices", "firing.fire_some"}
    until(lambda: loops <= set(patient.get(f"{site.url}/readyz").json().get("failing", ())))
    doctor = site.run("doctor")
    assert doctor.code == 1 and "deliveries failed with RuntimeError" in doctor.out
    with world.bot.socket() as socket:
        world.bot.call(world.desk, "echo")
        until(lambda: received)
        site.execute("UPDATE accounts_apikey SET revoked = true")
        site.execute(
            "INSERT INTO accounts_accesschange (organization_id, at) SELECT id, datetime() FROM accounts_organization"
        )
        until(lambda: json.loads(socket.recv(30)).get("code") == "unauthenticated")
    faults.forget_injected_errors(site)


def test_a_thousand_open_questions_reach_a_socket_with_its_default_limits(new_site, shop):
    world = World(new_site(MAX_RUNNING_CALLS=2000).start(), shop)
    world.change(world.purchasing, hold_seconds=3600)
    asking = {"ask": SHORTAGE | {"facts": {"note": "x" * 600}}}
    with ThreadPoolExecutor(8) as pool:
        calls = list(pool.map(lambda _: world.bot.call(world.desk, "echo", asking), range(1010)))
    assert {each["status"] for each in calls} == {"input_required"}
    with world.bot.socket() as socket:
        seen = {each["id"] for each in json.loads(socket.recv(60))["questions"]}
        while len(seen) < 1010:
            seen.add(json.loads(socket.recv(60))["question"]["id"])
    assert seen == {each["questions"][0]["id"] for each in calls}
