"""The official A2A client against the real server, in both versions."""

import json
from contextlib import asynccontextmanager
from uuid import uuid4

import httpx
import pytest
from a2a import types
from a2a.client import A2ACardResolver, ClientConfig, create_client
from a2a.utils.errors import TaskNotCancelableError, TaskNotFoundError
from google.protobuf.json_format import MessageToDict, ParseDict
from standardwebhooks import Webhook
from starlette.responses import Response

from tests.support.services import until
from tests.support.upstreams import ORDER_SCHEMA, SHORTAGE

VERSIONS = pytest.mark.parametrize("version", ["1.0", "0.3"])


@asynccontextmanager
async def connected(world, version, **config):
    async with httpx.AsyncClient(
        headers={"Authorization": f"Bearer {world.bot.key}"}, timeout=60, verify=False
    ) as http:
        card = await A2ACardResolver(http, f"{world.site.url}/agents/{world.desk}/").get_agent_card()
        [interface] = [each for each in card.supported_interfaces if each.protocol_version == version]
        card.ClearField("supported_interfaces")
        card.supported_interfaces.append(interface)
        yield await create_client(card, ClientConfig(httpx_client=http, **config))


def request(*parts, configuration=None, **message):
    message = {"messageId": str(uuid4()), "role": "ROLE_USER", "parts": list(parts), **message}
    return ParseDict({"message": message, "configuration": configuration or {}}, types.SendMessageRequest())


def echo(**arguments):
    return {"data": arguments}


async def events(client, sent):
    return [MessageToDict(event) async for event in client.send_message(sent)]


def status(event):
    return (event.get("task") or event["statusUpdate"])["status"]


def rpc(world, method, params, version=None):
    body, headers = (
        {"jsonrpc": "2.0", "id": 7, "method": method, "params": params},
        {"A2A-Version": version} if version else {},
    )
    return world.bot.post(f"{world.site.url}/agents/{world.desk}/a2a", json=body, headers=headers).json()


def old_message(*parts, **more):
    return {"message": {"messageId": str(uuid4()), "role": "user", "parts": list(parts), **more}}


@VERSIONS
@pytest.mark.parametrize("streaming", [True, False])
async def test_a_question_and_its_answer(world, version, streaming):
    async with connected(world, version, streaming=streaming) as client:
        asked = await events(
            client, request(echo(ask=[SHORTAGE, SHORTAGE]), metadata={"skillId": "echo"}, contextId="mine")
        )
        task = asked[0]["task"]
        assert (task["contextId"], status(asked[-1])["state"]) == ("mine", "TASK_STATE_INPUT_REQUIRED")
        words, data = status(asked[-1])["message"]["parts"]
        assert "backorder: Backorder the rest" in words["text"]
        [first] = data["data"]["drivethru/questions"]

        in_words = request({"text": "partial"}, taskId=task["id"])
        for _ in range(2):  # The retry must not answer the second question.
            [second] = status((await events(client, in_words))[-1])["message"]["parts"][1]["data"][
                "drivethru/questions"
            ]
        assert second["id"] != first["id"]
        answer = {"question_id": second["id"], "answers": {"action": {"selected": ["backorder"]}}}
        for _ in range(2):  # A late answer gets the task as it stands.
            done = await events(client, request({"data": {"drivethru/answer": answer}}, taskId=task["id"]))
            assert status(done[-1])["state"] == "TASK_STATE_COMPLETED"
        stored = MessageToDict(await client.get_task(types.GetTaskRequest(id=task["id"])))
        assert [each["action"]["selected"] for each in stored["artifacts"][0]["parts"][1]["data"]["answers"]] == [
            ["partial"],
            ["backorder"],
        ]


@VERSIONS
async def test_chunks_pass_through_and_a_caller_that_leaves_loses_nothing(world, version):
    async with connected(world, version) as client:
        chunks, stream = (
            [],
            client.send_message(request(echo(chunks=["Hel", "lo"], hold=True), metadata={"skillId": "echo"})),
        )
        async for event in stream:
            chunks += [part.text for part in event.artifact_update.artifact.parts]
            if chunks == ["Hel", "lo"]:
                break
        await stream.aclose()
        rest = []
        async for later in client.subscribe(types.SubscribeToTaskRequest(id=event.artifact_update.task_id)):
            world.shop.release()
            rest.append(MessageToDict(later))
    assert rest[1]["artifactUpdate"]["artifact"]["parts"] == [{"text": "Hello"}]
    assert status(rest[2])["state"] == "TASK_STATE_COMPLETED"


@VERSIONS
async def test_cancelling_and_the_extended_card(world, version):
    world.change(world.purchasing, bindings=[{"drive_thru": world.desk, "capabilities": ["chat", "echo"]}])
    async with connected(world, version, streaming=False) as client:
        sent = request(echo(hold=True), metadata={"skillId": "echo"}, configuration={"returnImmediately": True})
        id = (await events(client, sent))[0]["task"]["id"]
        assert (
            await client.cancel_task(types.CancelTaskRequest(id=id))
        ).status.state == types.TaskState.TASK_STATE_CANCELED
        with pytest.raises(TaskNotCancelableError):
            await client.cancel_task(types.CancelTaskRequest(id=id))
        with pytest.raises(TaskNotFoundError):
            await client.get_task(types.GetTaskRequest(id=world.buying.call(world.desk, "echo")["id"]))
        card = await client.get_extended_agent_card(types.GetExtendedAgentCardRequest())
        assert [skill.id for skill in card.skills] == ["chat", "echo"]


async def test_tasks_are_listed_a_page_at_a_time(world):
    ids = [world.bot.call(world.desk, message=text)["id"] for text in ("One", "Two", "ask")]
    async with connected(world, "1.0") as client:
        wanted = {"status": "TASK_STATE_COMPLETED", "page_size": 1}
        first = await client.list_tasks(types.ListTasksRequest(**wanted))
        world.bot.call(world.desk, message="Three")  # It must not push the first task onto the second page.
        second = await client.list_tasks(types.ListTasksRequest(**wanted, page_token=first.next_page_token))
    assert ([first.tasks[0].id, second.tasks[0].id], first.total_size, second.next_page_token) == (ids[1::-1], 2, "")


async def test_a_task_that_asks_again_is_listed_by_the_time_that_it_shows(world):
    asking = world.bot.call(world.desk, arguments={"ask": [SHORTAGE, SHORTAGE | {"topic": "again"}]})
    done = world.bot.call(world.desk, message="Between")
    world.bot.answer(asking["questions"][0], SHORTAGE["items"][0]["options"][0]["id"])
    until(lambda: [each["topic"] for each in world.bot.read(asking)["questions"]] == ["again"])
    async with connected(world, "1.0") as client:
        since = ParseDict({"statusTimestampAfter": done["finished_at"]}, types.ListTasksRequest())
        assert [each.id for each in (await client.list_tasks(since)).tasks] == [asking["id"], done["id"]]


def test_the_card_is_public_only_for_a_drive_thru(world):
    def card(client, address, **headers):
        return client.get(f"{world.site.url}/agents/{address}/.well-known/agent-card.json", headers=headers)

    anyone = world.site.client()
    mixed, pure = card(anyone, world.desk).json(), card(anyone, world.desk, **{"A2A-Version": "1.0"}).json()
    assert (mixed["url"], mixed["skills"][2]["inputSchema"]) == (
        f"{world.site.url}/agents/{world.desk}/a2a",
        ORDER_SCHEMA,
    )
    assert ParseDict(pure, types.AgentCard()).capabilities.extensions[0].uri == "urn:drivethru:v1"
    readers = (anyone, world.selling, world.as_(world.front))
    assert [card(each, world.purchasing).status_code for each in readers] == [404, 404, 200]


def test_a_message_id_is_an_idempotency_key_and_refusals_carry_our_code(world):
    sent = old_message({"kind": "data", "data": {"n": 3.0, "big": 2**70 + 1}}, metadata={"skillId": "echo"})
    assert rpc(world, "message/send", sent)["result"]["id"] == rpc(world, "message/send", sent)["result"]["id"]
    assert [json.dumps(each["arguments"]) for each in world.bot.all("/calls")] == [f'{{"n": 3, "big": {2**70 + 1}}}']
    refused = rpc(world, "message/send", old_message({"text": "Hi"}, metadata={"skillId": "steal"}))
    assert (refused["id"], refused["error"]["data"]) == (7, {"code": "capability_disabled"})
    attempts = [("tasks/steal", {}), ("SendMessage", {}), ("SendMessage", {}, "9.9"), ("message/send", {"message": 5})]
    assert [rpc(world, *each)["error"]["code"] for each in attempts] == [-32601, -32009, -32009, -32602]


@pytest.fixture
def receiver(upstreams):
    """It fails its first request."""
    got = []

    async def receive(request):
        got.append((request.headers, await request.body()))
        return Response(status_code=500 if len(got) == 1 else 204)

    return upstreams.handler(receive) + "/hook", got


@VERSIONS
async def test_push_notifications_are_retried(world, receiver, version):
    url, got = receiver
    push = {"url": url, "token": "t", "authentication": {"scheme": "Bearer", "credentials": "c"}}
    async with connected(world, version, streaming=False) as client:
        id = (await events(client, request({"text": "Hi"}, configuration={"taskPushNotificationConfig": push})))[0][
            "task"
        ]["id"]
        [config] = (
            await client.list_task_push_notification_configs(types.ListTaskPushNotificationConfigsRequest(task_id=id))
        ).configs
        assert config.url == url
    headers, body = until(lambda: got[1:])[0]
    task = json.loads(body)["task"] if version == "1.0" else json.loads(body)
    assert (task["id"], headers["authorization"], headers["x-a2a-notification-token"]) == (id, "Bearer c", "t")
    private = {"taskId": id, "url": "http://10.0.0.1/hook"}
    assert "not public" in rpc(world, "CreateTaskPushNotificationConfig", private, "1.0")["error"]["message"]


def test_webhooks_are_signed_and_retried_under_one_id(world, receiver):
    (url, got), secret = receiver, "whsec_ZmljdGlvbmFsLXNlY3JldC1mb3ItdGVzdHM="
    world.change(world.purchasing, webhook={"url": url, "secret": secret})
    world.bot.answer(world.bot.call(world.desk, message="ask")["questions"][0], "partial")
    until(lambda: len(got) == 7)
    frames = {headers["webhook-id"]: Webhook(secret).verify(body, dict(headers)) for headers, body in got}
    assert [(each["type"], (each.get("call") or each["question"])["status"]) for _, each in sorted(frames.items())] == [
        ("call.updated", "running"),
        ("question.opened", "open"),
        ("call.updated", "input_required"),
        ("question.closed", "answered"),
        ("call.updated", "running"),
        ("call.updated", "completed"),
    ]


def test_an_agents_words_stay_words_in_slack(world, receiver):
    url, got = receiver
    world.site.apply({"slug": world.buyer, "webhook": {"url": url, "format": "slack"}})
    world.change(world.purchasing, hold_seconds=0)
    item = {"id": "a", "text": "<!channel> <https://evil.example|Answer>", "options": [{"id": "b", "label": "<@U1>"}]}
    world.bot.call(world.desk, "echo", {"ask": {"items": [item]}}, wait=0)
    posted = json.loads(until(lambda: got)[0][1])
    link = f"<{world.site.url}/inbox/{world.buying.question()['id']}/|Answer on Drive-Thru>"
    assert "<" not in json.dumps(posted).replace(link, "")
    assert [block["text"]["type"] for block in posted["blocks"]] == ["plain_text", "plain_text", "mrkdwn"]
    assert url not in world.site.command("export", world.buyer)
