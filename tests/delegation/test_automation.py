"""Schedules, triggers and alerts, on the real server."""

import hmac
import json
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from urllib.parse import urlencode

import pytest
from standardwebhooks.webhooks import Webhook
from starlette.responses import Response

from tests.support import patient
from tests.support.models import ScriptedModel
from tests.support.services import until
from tests.support.upstreams import SHORTAGE
from tests.support.world import World

SECRET = "whsec_ZmljdGlvbmFsLXNlY3JldA=="
YEARLY = "0 6 1 1 *"


def signed(body, id="d-1", scheme="standard", secret=SECRET, age=0):
    if scheme == "github":
        return {"X-Hub-Signature-256": "sha256=" + hmac.new(secret.encode(), body, "sha256").hexdigest()}
    at = datetime.now(UTC) - timedelta(seconds=age)
    return {
        "webhook-id": id,
        "webhook-timestamp": str(int(at.timestamp())),
        "webhook-signature": Webhook(secret).sign(id, at, body),
    }


def deliver(world, value, agent=None, **how):
    body = value if isinstance(value, bytes) else json.dumps(value).encode()
    url = f"{world.site.url}/agents/{agent or world.purchasing}/triggers/low"
    return patient.post(url, content=body, headers=signed(body, **how))


def ordering(world, **keys):
    world.change(world.desk, standing_approvals=[{"capability": "order", "caller": world.buyer}])
    return {"target": world.desk, "capability": "order", **keys}


def make_due(site, agent):
    slot = (datetime.now(UTC) - timedelta(minutes=5)).strftime("%Y-%m-%d %H:%M:00")
    theirs = f"agent_id IN (SELECT id FROM accounts_agent WHERE address = '{agent}')"
    site.execute(f"UPDATE delegation_automation SET next_at = '{slot}' WHERE {theirs}")


def notices(world):
    return [each["kind"] for each in world.buying.all(f"/organizations/{world.buyer}/notices")]


def letters(world, count):
    owner = f"owner@{world.buyer}.example"
    until(lambda: world.site.mail(owner)[count - 1 :])
    return [each["Subject"] for each in world.site.mail(owner)]


def test_a_schedule_orders_as_its_agent_with_no_outsider_whatever_else_that_is_serving(world):
    world.change(
        world.purchasing,
        schedules=[ordering(world, name="restock", cron=YEARLY, arguments={"quantity": 4})],
        drive_thru={"capabilities": ["echo"]},
    )
    world.selling.call(world.purchasing, "echo", {"hold": True}, wait=1)
    make_due(world.site, world.purchasing)
    path = f"/organizations/{world.buyer}/agents/purchasing/schedules"
    schedule = until(lambda: (each := world.buying.all(path)[0])["last_call_id"] and each)
    call = world.buying.ended({"id": schedule["last_call_id"]})
    assert (call["status"], call["caller"], schedule["next_at"][4:16]) == (
        "completed",
        world.purchasing,
        "-01-01T06:00",
    )
    runs = [world.buying.post(f"{path}/restock/run", headers={"Idempotency-Key": "k"}) for _ in range(2)]
    assert [each.status_code for each in runs] == [201, 200] and runs[0].json()["id"] == runs[1].json()["id"]
    world.buying.ended(runs[0].json())
    assert [each["quantity"] for each in world.shop.orders] == [4, 4]


def test_two_beats_and_a_restart_fire_each_schedule_once(cluster, shop):
    scaled = cluster(workers=2)
    world = World(scaled.site, shop)
    each = ordering(world, cron=YEARLY)
    world.change(
        world.purchasing, schedules=[each | {"name": f"s{n}", "arguments": {"quantity": 1, "n": n}} for n in range(30)]
    )
    make_due(scaled.site, world.purchasing)
    until(lambda: shop.orders, 60)
    scaled.workers.append(scaled.site.spawn("worker", "--beat"))
    scaled.workers.pop(0).terminate()
    until(lambda: len(scaled.site.execute("SELECT 1 FROM delegation_firing WHERE outcome = 'completed'")) >= 30, 90)
    assert sorted(order["n"] for order in shop.orders) == list(range(30))
    assert len(scaled.site.execute("SELECT 1 FROM delegation_call")) == 30


@pytest.mark.parametrize("scheme", ["standard", "github"])
def test_a_replayed_delivery_places_one_order_and_a_bad_one_none(world, scheme):
    trigger = ordering(world, name="low", secret=SECRET, scheme=scheme, arguments={"quantity": 2})
    world.change(world.purchasing, triggers=[trigger])
    slips = [{"secret": "whsec_b3RoZXI="}, {"age": 400} if scheme == "standard" else {"scheme": "standard"}]
    assert [deliver(world, b"{", **{"scheme": scheme} | each).status_code for each in slips * 15] == [401] * 30
    assert deliver(world, b" " * (2**20 + 1), scheme=scheme).status_code == 413
    with ThreadPoolExecutor() as pool:
        replies = list(pool.map(lambda _: deliver(world, {"quantity": 900, "n": 7}, scheme=scheme), range(4)))
    [(status, call_id)] = {(each.status_code, each.json()["call_id"]) for each in replies}
    assert (status, world.buying.ended({"id": call_id})["status"]) == (202, "completed")
    world.buying.ok("DELETE", f"/organizations/{world.buyer}/agents/purchasing/triggers/low")
    assert deliver(world, {}, scheme=scheme).status_code == 404
    world.change(world.purchasing, accept=True, triggers=[trigger | {"arguments": {"quantity": 3}}])
    assert deliver(world, {"quantity": 900, "n": 7}, scheme=scheme).json() == {"call_id": call_id}
    assert [(each["quantity"], each["n"]) for each in world.shop.orders] == [(2, 7)]
    assert SECRET not in world.site.command("export", world.buyer)


def test_a_triggers_message_is_an_outsiders_and_a_question_in_such_a_call_goes_straight_to_people(world, upstreams):
    brain, model = f"{world.buyer}/brain", ScriptedModel(upstreams, ["Noted."])
    world.change(brain, model=model.manifest(), playbook="PRIVATE")
    path = f"/organizations/{world.buyer}/agents"
    made = world.buying.ok("PATCH", f"{path}/brain", {"triggers": [{"name": "low", "message": "Look."}]})["triggers"][0]
    call = world.buying.ended({"id": deliver(world, [1], brain, secret=made["secret"]).json()["call_id"]})
    assert (call["outsider"], call["arguments"], call["status"]) == ("unknown", {"body": [1]}, "completed")
    assert "PRIVATE" not in model.requests[0].system
    own = {"name": "own", "cron": YEARLY, "capability": "echo", "arguments": {"ask": SHORTAGE}}
    world.change(world.purchasing, schedules=[own], hold_seconds=3600)
    world.buying.ok("POST", f"{path}/purchasing/schedules/own/run")
    assert world.buying.question()["holder"]["kind"] == "contacts"


def test_contacts_hear_once_of_a_failing_trigger_and_once_of_its_recovery(world):
    world.change(world.purchasing, triggers=[ordering(world, name="low", secret=SECRET)])
    assert [deliver(world, each, id=str(each)).status_code for each in ({"quantity": "many"}, [])] == [400, 400]
    assert notices(world) == ["trigger_failing"]
    for id in "ab":
        world.buying.ended({"id": deliver(world, {"quantity": 1}, id=id).json()["call_id"]})
    until(lambda: notices(world) == ["recovered"])
    assert letters(world, 2) == ["A trigger is failing", "Something that needed a look is in order again"]


def test_they_hear_likewise_of_a_webhook_and_of_a_budget(world, upstreams):
    statuses = [500]

    async def receiver(request):
        return Response(status_code=statuses[-1])

    budget = {"name": "all", "amount": "100", "currency": "EUR", "per": "month"}
    world.site.apply({"slug": world.buyer, "budgets": [budget], "webhook": {"url": upstreams.handler(receiver)}})
    world.change(world.desk, capabilities={"echo": {"price": {"fixed": "41", "currency": "EUR"}}})
    letters(world, 1)
    world.accept_changes()
    for _ in range(2):
        world.bot.call(world.desk, "echo")
    told = [
        "A budget is nearly spent",
        "A webhook is not working",
        "Calls are held up until you accept a supplier's change",
    ]
    assert sorted(letters(world, 3)) == told
    statuses.append(204)
    world.site.apply({"slug": world.buyer, "budgets": [budget | {"amount": "1000"}]})
    until(lambda: notices(world) == ["recovered", "recovered"], 40)
    assert len(letters(world, 5)) == 5


def test_githubs_default_form_is_read_and_its_event_is_passed_on(world, upstreams):
    brain, model = f"{world.buyer}/brain", ScriptedModel(upstreams, ["Noted."])
    trigger = {"name": "low", "message": "Look.", "scheme": "github", "secret": SECRET}
    world.change(brain, model=model.manifest(), triggers=[trigger])
    body = urlencode({"payload": json.dumps({"title": "a+b & café 100%"}, ensure_ascii=False)}).encode()
    headers = {"Content-Type": "application/x-www-form-urlencoded", "X-GitHub-Event": "issues"}
    url = f"{world.site.url}/agents/{brain}/triggers/low"
    reply = patient.post(url, content=body, headers=headers | signed(body, scheme="github"))
    call = world.buying.ended({"id": reply.json()["call_id"]})
    assert call["arguments"] == {"title": "a+b & café 100%", "github_event": "issues"}
