"""Web push, elicitation, answering several at once, and suggested rules."""

import re

import httpx2
import pytest
from mcp import Client, types
from mcp.client.streamable_http import streamable_http_client

from tests.support.oauth import access_token
from tests.support.pushes import PushService
from tests.support.services import until
from tests.support.upstreams import SHORTAGE


def ask(world, short_by=30):
    return world.bot.call(world.desk, "echo", {"ask": SHORTAGE | {"facts": {"sku": "V", "short_by": short_by}}}, wait=0)


def devices(world):
    theirs = f"SELECT id FROM accounts_user WHERE email LIKE '%@{world.buyer}.example'"
    return len(world.site.execute(f"SELECT 1 FROM delegation_device WHERE user_id IN ({theirs})"))


def test_a_question_is_pushed_and_withdrawn_and_a_device_that_is_gone_is_dropped(world, upstreams):
    world.change(world.purchasing, hold_seconds=0)
    service = PushService(upstreams, world.site)
    for slip in ({"endpoint": "https://10.0.0.1/a"}, {"keys": {"p256dh": "a", "auth": "b"}}):
        assert world.buying.refused("POST", "/push/subscriptions", service.subscription | slip) == "invalid_request"
    for _ in range(2):
        world.buying.ok("POST", "/push/subscriptions", service.subscription)
    ask(world)
    [pushed] = until(lambda: service.received)
    question = world.buying.question()
    assert (pushed["title"], pushed["body"]) == (f"{world.desk} needs your answer", SHORTAGE["items"][0]["text"])
    assert pushed["url"].startswith(f"/inbox/{question['id']}/")
    service.status = 404
    world.buying.answer(question, "partial")
    until(lambda: not devices(world))
    [closed] = service.received[1:]
    assert (closed["type"], closed["id"], closed["title"]) == ("question.closed", question["id"], "Answered")
    assert len(set(service.signatures)) == 1


def test_signing_out_leaving_and_a_revoked_key_each_end_a_devices_pushes(world, upstreams):
    owner, member, path = f"owner@{world.buyer}.example", f"member@{world.buyer}.example", "/api/v1/push/subscriptions"
    world.change(world.purchasing, hold_seconds=0, contacts=[owner, member])
    signed_out, left, revoked, stays = (PushService(upstreams, world.site) for _ in range(4))
    for service, email in ((signed_out, owner), (left, member), (stays, owner)):
        pages = world.site.signed_in(email)
        token = pages.hidden("/inbox/")["csrfmiddlewaretoken"]
        assert pages.post(path, json=service.subscription).status_code == 403
        assert pages.post(path, json=service.subscription, headers={"X-CSRFToken": token}).status_code == 201
        if service is signed_out:
            pages.post("/accounts/logout/", data={"csrfmiddlewaretoken": token})
    key = world.site.client(f"{world.buyer}/{owner}")
    key.ok("POST", "/push/subscriptions", revoked.subscription)
    world.buying.ok("DELETE", f"/organizations/{world.buyer}/keys/{key.key[:8]}")
    world.buying.ok("DELETE", f"/organizations/{world.buyer}/members/{member}")
    ask(world)
    until(lambda: stays.received)
    world.buying.answer(world.buying.question(), "partial")
    until(lambda: stays.received[1:])
    assert [each.received for each in (signed_out, left, revoked)] == [[], [], []]


async def use_tool(world, token, reply, name, arguments, wait=25):
    asked = []

    async def elicit(context, params):
        asked.append(params)
        return reply

    http = httpx2.AsyncClient(headers={"Authorization": f"Bearer {token}"}, timeout=60)
    async with Client(
        streamable_http_client(f"{world.site.url}/mcp", http_client=http), elicitation_callback=elicit
    ) as mcp:
        given = {"target": world.desk, "name": name, "arguments": arguments, "wait": wait}
        return (await mcp.call_tool("call_tool", given)).structured_content, asked


@pytest.mark.parametrize(
    ("action", "choice", "status"),
    [("accept", "backorder", "completed"), ("accept", "other", "input_required"), ("cancel", None, "input_required")],
)
async def test_a_person_answers_inside_the_official_mcp_client(world, action, choice, status):
    reply = types.ElicitResult(action=action, content=choice and {"action": choice})
    call, [asked] = await use_tool(world, access_token(world, "owner")[0], reply, "echo", {"ask": SHORTAGE})
    assert [each["const"] for each in asked.requested_schema["properties"]["action"]["oneOf"]][:2] == [
        "backorder",
        "partial",
    ]
    assert (call["status"], len(world.buying.all("/calls")), "notice" in call) == (status, 1, choice == "other")
    if status == "completed":
        assert call["result"]["data"]["answers"] == [{"action": {"selected": ["backorder"]}}]
        assert world.buying.ok("GET", f"/organizations/{world.buyer}/attention")["by_person"] == 1


async def test_an_agents_key_is_never_elicited_and_an_approval_is_only_a_link(world):
    reply = types.ElicitResult(action="accept", content={"decision": "approve"})
    call, asked = await use_tool(world, world.bot.key, reply, "echo", {"ask": SHORTAGE})
    assert (call["status"], asked) == ("input_required", [])
    world.change(world.purchasing, bindings=[{"drive_thru": world.desk, "confirm": ["order"]}])
    call, [asked] = await use_tool(world, access_token(world, "owner")[0], reply, "order", {"quantity": 1}, wait=1)
    approval = next(each for each in world.buying.all("/questions") if each["kind"] == "approval")
    assert asked.url == call["approval_url"] == f"{world.site.url}/inbox/{approval['id']}/"
    assert (call["waiting_on"], world.shop.orders) == ("approval", [])


def test_like_questions_are_answered_together_and_then_offered_as_a_rule(world):
    world.change(world.purchasing, hold_seconds=0)
    calls = [ask(world, each) for each in (10, 30, 20, 500)]
    world.buying.question(4)
    ids = {each["facts"]["short_by"]: each["id"] for each in world.buying.all("/questions")}
    pages, attention = world.site.signed_in(f"owner@{world.buyer}.example"), f"/organizations/{world.buyer}/attention"
    assert pages.submit("/inbox/together/", do="answer", question=[ids[10]]).status_code == 400
    pages.submit("/inbox/together/", do="answer", choice0="0", question=[ids[10], ids[20], ids[30]])
    assert [world.bot.ended(each)["status"] for each in calls[:3]] == ["completed"] * 3
    assert [each["id"] for each in world.buying.all("/questions")] == [ids[500]]
    [suggested] = world.buying.ok("GET", attention)["suggestions"]
    assert (suggested["agent"], suggested["standing_answer"]["when"]) == (
        "purchasing",
        {"sku": {"equals": "V"}, "short_by": {"min": 10, "max": 30}, "$number1": {"max": 40}},
    )
    pages.post(
        re.search(r'action="(/inbox/suggestions/\w+/)"', pages.get("/inbox/suggestions/").text)[1],
        data=pages.hidden("/inbox/"),
    )
    assert world.bot.ended(ask(world, 15))["result"]["data"]["answers"] == [{"action": {"selected": ["backorder"]}}]
    assert world.buying.ok("GET", attention) == {
        "asked": 5,
        "by_rule": 1,
        "by_agent": 0,
        "by_person": 3,
        "expired": 0,
        "suggestions": [],
    }


def test_approvals_are_listed_with_their_total_and_only_those_ticked_are_given(world):
    world.set_price("order", "12.50")
    for quantity in (1, 2, 3):
        world.bot.call(world.desk, "order", {"quantity": quantity}, wait=0)
    ids, pages = (
        [each["id"] for each in world.selling.all("/questions")],
        world.site.signed_in(f"owner@{world.seller}.example"),
    )
    assert "3 ticked, for 37.50 EUR in all" in pages.get("/inbox/together/").text
    assert "2 ticked, for 25.00 EUR in all" in pages.submit("/inbox/together/", do="count", question=ids[:2]).text
    pages.submit("/inbox/together/", do="approve", question=ids[:2])
    until(lambda: sorted(each["quantity"] for each in world.shop.orders) == [1, 2])
    assert [each["id"] for each in world.selling.all("/questions")] == ids[2:]


def test_approvals_that_pass_a_budget_only_together_need_a_second_press(world):
    budget = {"name": "all", "amount": "30", "per_call": "10", "currency": "EUR", "per": "month"}
    world.site.apply({"slug": world.buyer, "budgets": [budget]})
    world.set_price("echo", "12.50")
    calls = [world.bot.call(world.desk, "echo", wait=0) for _ in range(3)]
    ids, pages = (
        [each["id"] for each in world.buying.all("/questions")],
        world.site.signed_in(f"owner@{world.buyer}.example"),
    )
    assert "0 ticked" in pages.get("/inbox/together/").text
    warned = pages.submit("/inbox/together/", do="approve", question=ids).text
    assert "take the budget all 7.50 EUR over" in warned and len(world.buying.all("/questions")) == 3
    pages.submit(
        "/inbox/together/", do="approve", question=ids, warned=re.search(r'name="warned" value="(.*?)"', warned)[1]
    )
    assert [world.bot.ended(each)["status"] for each in calls] == ["completed"] * 3
