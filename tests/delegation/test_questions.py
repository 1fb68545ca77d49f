"""A question's way, on the real server."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.services import until
from tests.support.upstreams import SHORTAGE

BACKORDER = {"action": {"selected": ["backorder"]}}


def relay(target, arguments, capability="echo", **more):
    return {"relay": {"target": target, "capability": capability, "arguments": arguments, **more}}


def through_both(world, question=SHORTAGE):
    """The buyer asks front, which asks purchasing, which asks the desk, which has a question."""
    return world.buying.call(world.front, "echo", relay(world.purchasing, relay(world.desk, {"ask": question})), wait=0)


def rule(world, **keys):
    return {"asked_by": world.desk, "topic": "stock-shortage", "answers": BACKORDER, **keys}


def hops(question):
    return [(hop["holder"]["name"], hop["outcome"]) for hop in question["path"]]


def test_it_climbs_in_its_own_words_and_the_answer_goes_straight_down(world):
    world.change(world.front, hold_seconds=0)
    root = through_both(world)
    held = world.bot.question()
    assert held["holder"] == {"kind": "agent", "name": world.purchasing}
    assert world.buying.all("/questions") == []
    world.bot.ok("POST", f"/questions/{held['id']}/escalate", {"note": "Not my call."})

    question = world.buying.question()
    assert (question["id"], question["asked_by"]) == (held["id"], world.desk)
    assert question["items"][0]["text"] == "We are 40 short. How should we go on?"
    assert hops(question) == [(world.purchasing, "escalated"), (world.front, "skipped"), (root["caller"], None)]
    assert question["path"][0]["note"] == "Not my call."
    assert [each["status"] for each in world.buying.all(f"/calls/{root['id']}/tree")] == [
        "input_required",
        "running",
        "running",
    ]

    world.buying.answer(question, "backorder")
    assert world.buying.ended(root)["status"] == "completed"
    asked, answered = world.shop.received[2:]
    assert answered.data == {"drivethru/answer": {"question_id": held["id"], "answers": BACKORDER}}
    assert answered.text == "Backorder the rest"
    assert answered.context["call_id"] == asked.context["call_id"]
    seen_by_seller = world.selling.ok("GET", f"/questions/{held['id']}")
    assert (seen_by_seller["path"], seen_by_seller["answered_by"]) == (
        [],
        {"kind": "organization", "name": world.buyer},
    )


def test_a_remembered_answer_settles_the_next_one_until_its_label_changes(world):
    for agent in (world.front, world.purchasing):
        world.change(agent, hold_seconds=0)
    first = through_both(world)
    world.buying.answer(world.buying.question(), "backorder", remember={"when": {"short_by": {"max": 100}}})
    world.buying.ended(first)
    assert world.buying.ended(through_both(world))["status"] == "completed"
    [saved] = world.buying.all(f"/organizations/{world.buyer}/agents/purchasing/standing-answers")
    assert saved["times_fired"] == 1

    through_both(world, json.loads(json.dumps(SHORTAGE).replace("Backorder the rest", "Double the order")))
    through_both(world, SHORTAGE | {"facts": {"short_by": 101}})
    through_both(world, SHORTAGE | {"facts": {}})
    assert world.buying.question(3)


def test_rules_that_disagree_or_have_expired_do_not_fire(world):
    other = rule(world, when={"short_by": {"min": 1}}, answers={"action": {"selected": ["partial"]}})
    world.change(world.purchasing, standing_answers=[rule(world), other])
    assert world.bot.call(world.desk, "echo", {"ask": SHORTAGE})["status"] == "input_required"
    world.change(world.purchasing, standing_answers=[other | {"until": "2020-01-01"}])
    assert world.bot.call(world.desk, "echo", {"ask": SHORTAGE})["result"]["data"]["answers"] == [BACKORDER]


def test_a_time_out_on_a_root_call_brings_in_the_contacts_and_leaves_the_status(world):
    world.change(world.purchasing, hold_seconds=0.2, contacts=[f"member@{world.buyer}.example"])
    call = world.bot.call(world.desk, "echo", {"ask": SHORTAGE})
    question = world.person(world.buyer, "member").question()
    assert hops(question) == [(world.purchasing, "timed_out"), (world.purchasing, None)]
    assert world.buying.all("/questions") == []
    assert world.bot.read(call)["status"] == "input_required"
    assert world.bot.ok("POST", f"/questions/{question['id']}/escalate", {})["path"] == question["path"]
    assert world.bot.answer(question, "partial")["answered_by"] == {"kind": "agent", "name": world.purchasing}


def test_an_inner_question_leaves_only_when_escalated_to_the_caller(world):
    inner = f"{world.seller}/warehouse"
    world.change(inner, **world.runtime)
    world.change(world.desk, connections=[{"agent": "warehouse"}])
    desk = world.as_(world.desk)
    call = world.bot.call(world.desk, "echo", relay(inner, {"ask": [SHORTAGE, SHORTAGE]}), wait=0)

    private = desk.question()
    desk.ok("POST", f"/questions/{private['id']}/escalate", {})
    assert world.selling.question()["id"] == private["id"]
    assert world.buying.refused("GET", f"/questions/{private['id']}") == "not_found"
    world.selling.answer(private, "partial")

    desk.ok("POST", f"/questions/{desk.question()['id']}/escalate", {"to": "caller", "note": "A secret note."})
    outside = world.bot.question()
    assert (outside["asked_by"], outside["call_id"]) == (world.desk, call["id"])
    assert "warehouse" not in json.dumps(outside)
    assert "secret" not in json.dumps(outside)


def test_a_question_for_contacts_is_not_shown_to_the_caller(world):
    call = world.bot.call(world.desk, "echo", {"ask": SHORTAGE | {"audience": "contacts"}}, wait=0)
    question = world.selling.question()
    assert [world.bot.read(call)[key] for key in ("status", "waiting_on", "questions")] == ["running", "question", []]
    assert world.bot.refused("GET", f"/questions/{question['id']}") == "not_found"


def test_asking_twice_and_in_plain_text_waits_for_each_answer(world):
    call = world.bot.call(world.desk, "echo", {"ask": ["Which size?", "Which size?"]})
    for size in ("M", "L"):
        [question] = world.bot.ok("GET", f"/calls/{call['id']}?wait=30")["questions"]
        world.bot.ok("POST", f"/questions/{question['id']}/answer", {"answers": {"reply": {"other": f" {size} "}}})
    assert world.bot.ended(call)["result"]["data"]["answers"] == ["M", "L"]
    assert len({each.message.get("taskId") for each in world.shop.received}) == 1


def test_declining_resumes_the_asker_with_no_answer(world):
    call = world.bot.call(world.desk, "echo", {"ask": SHORTAGE})
    assert (
        world.bot.ok("POST", f"/questions/{call['questions'][0]['id']}/answer", {"decline": True})["status"]
        == "declined"
    )
    assert world.bot.ended(call)["result"]["data"]["answers"] == ["declined"]


def test_at_expiry_the_default_applies_or_the_call_fails(world):
    soon = SHORTAGE | {"expires_in": 0.2}
    with_default = world.bot.call(world.desk, "echo", {"ask": soon | {"default": BACKORDER}})
    without = world.bot.call(world.desk, "echo", {"ask": soon})
    assert world.bot.ended(with_default)["result"]["data"]["answers"] == [BACKORDER]
    assert world.bot.ended(without)["error"]["code"] == "question_expired"
    until(lambda: len(world.shop.canceled) == 1)


@pytest.mark.parametrize(
    "body",
    [
        {"answers": {"action": {"selected": ["steal"]}}},
        {"answers": {"action": {"selected": ["backorder", "partial"]}}},
        {"answers": {"action": {"other": "Something else"}}},
        {"answers": {"action": {"selected": [["backorder"]]}}},
        {"answers": {"action": "backorder"}},
        {"answers": BACKORDER | {"extra": {"other": "x"}}},
        {"answers": BACKORDER, "decline": True},
        {"answers": {}},
        {"answers": []},
        {},
    ],
)
def test_a_bad_answer_leaves_the_question_open(world, body):
    [question] = world.bot.call(world.desk, "echo", {"ask": SHORTAGE})["questions"]
    assert world.bot.refused("POST", f"/questions/{question['id']}/answer", body) == "invalid_answer"
    assert world.bot.all("/questions") == [question]


def test_a_malformed_question_fails_its_call_with_the_reason(world):
    call = world.bot.call(world.desk, "echo", {"ask": {"items": []}})
    assert call["error"]["code"] == "upstream_error"
    assert "malformed question. items" in call["error"]["message"]


def test_of_twelve_racing_answers_exactly_one_wins(world):
    call = world.bot.call(world.desk, "echo", {"ask": SHORTAGE})
    path, clients = f"/questions/{call['questions'][0]['id']}/answer", [world.bot, world.buying] * 6
    with ThreadPoolExecutor(12) as pool:
        replies = list(pool.map(lambda client: client.post(path, json={"answers": BACKORDER}), clients))
    assert sorted(reply.status_code for reply in replies) == [200] + [409] * 11
    assert {reply.json().get("code") for reply in replies} == {None, "question_closed"}
    assert world.bot.ended(call)["result"]["data"]["answers"] == [BACKORDER]
    assert len(world.shop.received) == 2


def test_the_socket_starts_with_a_snapshot_and_takes_answers(world):
    earlier = world.bot.call(world.desk, "echo", {"ask": SHORTAGE})["questions"][0]
    with world.bot.socket() as socket:

        def next_of(kind):
            while (frame := json.loads(socket.recv(20)))["type"] != kind:
                pass
            return frame

        assert json.loads(socket.recv(20)) == {"type": "snapshot", "questions": [earlier]}
        call = world.bot.call(world.desk, "echo", {"ask": SHORTAGE}, wait=0)
        id = next_of("question.opened")["question"]["id"]
        socket.send(json.dumps({"type": "question.escalate", "id": id, "ref": 1}))
        assert next_of("question.updated")["question"]["holder"]["kind"] == "contacts"
        for bad in ("{", "[]", json.dumps({"type": ["x"]}), json.dumps({"type": "question.answer", "id": 5})):
            socket.send(bad)
            assert next_of("error")["code"] == "invalid_request"
        socket.send(json.dumps({"type": "question.answer", "id": id, "ref": "a", "answers": BACKORDER}))
        assert next_of("question.closed")["question"]["status"] == "answered"
        while (updated := next_of("call.updated")["call"])["status"] != "completed":
            pass
        assert updated["id"] == call["id"]


def test_someone_who_is_not_looking_is_emailed_a_link(world):
    world.change(world.purchasing, hold_seconds=0)
    world.bot.call(world.desk, "echo", {"ask": SHORTAGE}, wait=0)
    [letter] = until(lambda: world.site.mail(f"owner@{world.buyer}.example"))
    assert f"/inbox/{world.buying.question()['id']}/" in letter.get_content()


def test_a_deputy_gets_open_and_new_questions_and_forwarding_stays_inside(world):
    owner, member = f"owner@{world.buyer}.example", f"member@{world.buyer}.example"
    members, deputy = f"/organizations/{world.buyer}/members", world.person(world.buyer, "member")
    world.change(world.purchasing, hold_seconds=0)
    world.bot.call(world.desk, "echo", {"ask": SHORTAGE}, wait=0)
    first = world.buying.question()
    outsider = {"to": f"owner@{world.seller}.example"}
    assert world.buying.refused("POST", f"/questions/{first['id']}/forward", outsider) == "invalid_request"
    assert world.buying.refused("PATCH", f"{members}/{owner}", {"away_until": "2999-01-01", "deputy": outsider["to"]})

    world.buying.ok("PATCH", f"{members}/{owner}", {"away_until": "2999-01-01", "deputy": member})
    assert deputy.refused("PATCH", f"{members}/{member}", {"away_until": "2999-01-01", "deputy": owner})
    world.bot.call(world.desk, "echo", {"ask": SHORTAGE}, wait=0)
    assert deputy.question(2)["path"][-1]["note"] == f"Standing in for {owner}"
    forwarded = deputy.ok("POST", f"/questions/{first['id']}/forward", {"to": owner, "note": "One for you."})
    assert forwarded["holder"] == {"kind": "person", "name": f"{world.buyer}/{owner}"}
    assert forwarded["path"][-1]["note"] == f"{member}: One for you."
