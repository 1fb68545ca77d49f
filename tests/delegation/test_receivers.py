"""Webhooks and A2A pushes, to receivers that push back."""

import itertools
import time

from starlette.responses import Response

from tests.support.services import until


def receiver(upstreams, *replies):
    """Gives these replies in turn, and then 204. Returns its URL, and when and with what headers it was posted to."""
    seen = []

    async def receive(request):
        seen.append((time.monotonic(), request.headers))
        return replies[len(seen) - 1] if len(seen) <= len(replies) else Response(status_code=204)

    return upstreams.handler(receive) + "/hook", seen


def test_a_receiver_that_asks_for_a_pause_gets_it_and_loses_nothing(world, upstreams):
    url, seen = receiver(upstreams, Response(status_code=429, headers={"Retry-After": "3"}))
    world.change(world.purchasing, webhook={"url": url})
    world.bot.call(world.desk, "echo", {"sleep": 1})
    until(lambda: len(seen) == 3)
    assert seen[1][0] - seen[0][0] >= 3
    assert seen[1][1]["webhook-id"] == seen[0][1]["webhook-id"]


def test_a_receiver_that_is_gone_is_left_alone_and_its_owner_told_why(world, upstreams):
    url, seen = receiver(upstreams, Response("channel_is_archived", 410))
    world.site.apply(organization := {"slug": world.buyer, "webhook": {"url": url}})
    world.bot.call(world.desk, "echo", {"sleep": 1})
    [notice] = until(lambda: world.buying.all(f"/organizations/{world.buyer}/notices"))
    assert "channel_is_archived" in notice["text"]
    until(
        lambda: any(
            "A webhook was stopped" in each["Subject"] for each in world.site.mail(f"owner@{world.buyer}.example")
        )
    )
    assert len(seen) == 1
    world.site.apply(organization)
    world.bot.call(world.desk, "echo")
    until(lambda: len(seen) == 3)
    assert world.buying.all(f"/organizations/{world.buyer}/notices") == []


def test_two_push_configs_with_no_id_are_both_told_in_the_media_type_of_their_version(world, upstreams):
    call, receivers = (
        world.bot.call(world.desk, "echo", {"hold": True}, wait=0),
        [receiver(upstreams) for _ in range(2)],
    )
    for url, _ in receivers:
        body = {
            "jsonrpc": "2.0",
            "id": 1,
            "method": "CreateTaskPushNotificationConfig",
            "params": {"taskId": call["id"], "url": url},
        }
        assert world.bot.post(
            f"{world.site.url}/agents/{world.desk}/a2a", json=body, headers={"A2A-Version": "1.0"}
        ).json()["result"]["id"]
    world.shop.release()
    until(lambda: all(seen for _, seen in receivers))
    assert {seen[0][1]["content-type"] for _, seen in receivers} == {"application/a2a+json"}


def test_a_receiver_that_is_down_backs_off_as_a_whole_and_holds_up_no_other(world, upstreams):
    down, tries = receiver(upstreams, *[Response(status_code=503) for _ in range(1000)])
    up, seen = receiver(upstreams)
    world.change(world.purchasing, webhook={"url": down})
    world.site.apply({"slug": world.seller, "webhook": {"url": up}})
    for _ in range(15):
        world.bot.call(world.desk, "echo")
    world.selling.call(world.desk, "echo")
    until(lambda: len(seen) == 2 and len(tries) >= 2)
    assert all(later[0] - earlier[0] >= 0.9 for earlier, later in itertools.pairwise(tries))
    world.buying.ok("DELETE", f"/organizations/{world.buyer}/agents/purchasing/webhook")
