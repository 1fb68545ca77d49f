"""The playbook, knowledge, skills, subagents and revisions, on the real server with a scripted model."""

import json

import pytest
import yaml

from tests.support.models import ScriptedModel, use
from tests.support.upstreams import SHORTAGE
from tests.support.world import ALL, World

KNOWN = {
    "playbook": "PRIVATE: backorder anything under 100 units.",
    "knowledge": [
        {"name": "returns", "text": "# Vests\nReturn vests within 30 days.", "audience": "customers"},
        {"name": "PRIVATE-margins", "text": "PRIVATE: vests earn 40%."},
    ],
    "skills": [
        {"name": "refunds", "description": "For refunds.", "instructions": "Be kind.", "audience": "customers"},
        {"name": "haggling", "description": "PRIVATE haggling.", "instructions": "PRIVATE: start low."},
    ],
    "subagents": [{"name": "checker", "description": "Checks things.", "instructions": "Check it."}],
}
SEARCH = ["search_knowledge", {"query": "vests"}]


def obedient(seen):
    """It uses the tool that the last message names, and replies with the result."""
    if seen.result:
        return json.dumps(seen.result)
    name, arguments = json.loads(seen.last.partition("\n\n")[0]) if seen.last.startswith('["') else (None, {})
    return use(name, **arguments) if name else "Noted."


def through(tool, order, **arguments):
    return [tool, {"message": json.dumps(order), **arguments}]


def obey(client, address, order, **more):
    call = client.call(address, message=json.dumps(order), **more)
    return json.loads(call["result"]["text"]) if call["result"] else call


@pytest.fixture
def clerk(world, upstreams):
    """A published hosted agent that knows all of `KNOWN`, as does its colleague."""
    model = ScriptedModel(upstreams, obedient)
    model.address, model.colleague = f"{world.seller}/clerk", f"{world.seller}/back"
    model.path = f"/organizations/{world.seller}/agents/clerk"
    wiring = {"drive_thru": {"capabilities": ["chat"]}, "connections": [{"agent": "back", "chat_tools": ["chat"]}]}
    both = [{"slug": slug, "model": model.manifest(), **KNOWN} for slug in ("clerk", "back")]
    world.site.apply(world.organization(world.seller, both[0] | wiring, both[1]))
    return model


def test_a_colleague_gets_passages_and_skills_and_the_trace_names_them(world, clerk):
    call = world.selling.call(clerk.address, message=json.dumps(SEARCH))
    found = json.loads(call["result"]["text"])["passages"]
    assert {"document": "returns", "place": "Vests", "text": "Return vests within 30 days."} in found
    assert (sorted(call["consulted"]["documents"]), call["revision"]) == (["PRIVATE-margins", "returns"], 1)
    system = clerk.requests[0].system
    assert all(each in system for each in (KNOWN["playbook"], "haggling: PRIVATE haggling.", "checker: Checks"))
    assert "start low" not in system and "Check it" not in system
    assert obey(world.selling, clerk.address, ["load_skill", {"name": "Haggling"}])["instructions"].endswith("low.")
    assert "read from" in world.site.signed_in(f"owner@{world.seller}.example").get(f"/calls/{call['id']}/").text


def test_nothing_private_is_sent_to_the_model_in_an_outsiders_call(world, clerk):
    for order in (SEARCH, ["load_skill", {"name": "haggling"}], ["list_targets", {}]):
        in_subagent = through("run_subagent", order, name="checker")
        at_colleague = through("ask", order, target=clerk.colleague)
        ways = (order, in_subagent, at_colleague, through("run_subagent", at_colleague, name="checker"))
        replies = [json.dumps(obey(world.buying, clerk.address, each)) for each in ways]
        assert all(("30 days" in each) == (order is SEARCH) for each in replies), replies
    asking = through("run_subagent", ["ask_question", SHORTAGE], name="checker")
    waiting = obey(world.buying, clerk.address, asking)
    world.buying.answer(waiting["questions"][0], "partial")
    ended = world.buying.ended(waiting)
    assert "Ship what is in stock" in ended["result"]["text"] and not {"revision", "consulted"} & ended.keys()
    assert len(world.buying.all(f"/calls/{ended['id']}/tree")) == 1
    assert "PRIVATE" not in json.dumps([each.body for each in clerk.requests])


def test_what_is_closed_later_leaves_an_outsiders_history_and_its_tools_go_too(world, clerk):
    thread = {"conversation_id": world.buying.call(clerk.address, message="Hello")["conversation_id"]}
    clerk.script = lambda seen: "Done." if seen.result and "subagent of" not in seen.system else obedient(seen)
    for order in (SEARCH, ["load_skill", {"name": "refunds"}], through("run_subagent", SEARCH, name="checker")):
        world.buying.call(clerk.address, message=json.dumps(order), **thread)
    assert all(each in str(clerk.requests[-1].body) for each in ("30 days", "Be kind"))
    closed = {
        key: [{"name": name, "audience": "organization"}]
        for key, name in (("knowledge", "returns"), ("skills", "refunds"))
    }
    world.selling.ok("PATCH", clerk.path, closed)
    world.buying.call(clerk.address, message="Again", **thread)
    assert not any(each in str(clerk.requests[-1].body) for each in ("30 days", "Be kind"))
    assert {"search_knowledge", "load_skill", "run_subagent"} & clerk.requests[-1].tools.keys() == {"run_subagent"}


def test_a_turn_for_an_unknown_outsider_cannot_read_an_earlier_private_turn(world, clerk):
    world.change(world.desk, connections=[{"agent": "clerk", "chat_tools": ["chat"]}])
    desk = world.as_(world.desk)
    first = desk.call(clerk.address, message=json.dumps(through("ask", SEARCH, target=clerk.colleague)))
    assert "PRIVATE" in first["result"]["text"]
    world.bot.call(world.desk, "echo", {"hold": True}, wait=1)  # From here on, the desk may be acting for the buyer.
    clerk.requests.clear()
    peek = ["check", {"sessionId": json.loads(first["result"]["text"])["sessionId"]}]
    assert obey(desk, clerk.address, peek, conversation_id=first["conversation_id"])["code"] == "not_found"
    assert "PRIVATE" not in json.dumps([each.body for each in clerk.requests])


def buyer(world, upstreams, script, model=None, **keys):
    scripted = ScriptedModel(upstreams, script)
    scripted.address, bindings = f"{world.buyer}/brain", [{"drive_thru": world.desk, "capabilities": ALL}]
    world.change(scripted.address, model=scripted.manifest(**model or {}), bindings=bindings, **KNOWN | keys)
    return scripted


def test_the_playbook_settles_a_question_and_the_path_says_so(world, upstreams):
    def answer(seen):
        assert KNOWN["playbook"] in seen.system
        answers = {"action": {"selected": ["backorder"]}}
        return use("answer_question", question_id=seen.result["questions"][0]["id"], answers=answers)

    model = buyer(world, upstreams, [use("ask", target=world.desk, message="ask"), answer, "Done."])
    assert world.buying.call(model.address, message="Go.")["status"] == "completed"
    asked = world.buying.ok("GET", f"/questions/{model.requests[1].result['questions'][0]['id']}")
    assert [(each["outcome"], each["note"]) for each in asked["path"]] == [
        ("answered", "It had its playbook, and asked nobody.")
    ]


def test_a_subagent_has_only_its_tools_no_address_and_its_parents_budget(world, upstreams):
    only = [{"name": "checker", "description": "Checks.", "instructions": "Check it.", "tools": ["load_skill"]}]
    model = buyer(world, upstreams, obedient, subagents=only)
    for order in (SEARCH, through("run_subagent", SEARCH, name="checker"), ["ask", {"target": world.desk}]):
        assert (
            "no tool named"
            in obey(world.buying, model.address, through("run_subagent", order, name="checker"))["reply"]
        )
    inner = model.requests[-2]
    assert inner.tools.keys() == {"load_skill", "ask_question", "answer_question", "escalate_question"}
    assert "Check it." in inner.system and len(inner.messages) == 4
    call = world.buying.call(model.address, message=json.dumps(through("run_subagent", "Hello", name="checker")))
    tree = world.buying.all(f"/calls/{call['id']}/tree")
    assert [(each["capability"], each["usage"]["input_tokens"]) for each in tree] == [
        ("chat", 300),
        ("subagent:checker", 100),
    ]
    assert world.buying.refused("POST", "/calls", {"target": model.address, "capability": "subagent:checker"})
    model = buyer(world, upstreams, obedient, model={"max_steps": 2})
    stopped = obey(
        world.buying, model.address, through("run_subagent", ["load_skill", {"name": "refunds"}], name="checker")
    )
    assert "its 2 steps" in stopped["error"]["message"]
    slip = {"subagents": [{"name": "checker", "tools": ["load_skil"]}]}
    assert (
        "Did you mean 'load_skill'" in world.buying.patch(f"/organizations/{world.buyer}/agents/brain", json=slip).text
    )


def test_a_subagent_that_waits_on_a_question_survives_a_kill(new_site, shop, upstreams):
    world = World(site := new_site(LEASE_SECONDS=1).start(), shop)

    def script(seen):
        if "subagent of" not in seen.system:
            return seen.result["reply"] if seen.result else use("run_subagent", name="checker", message="Go.")
        if seen.replies == 1:
            return use("escalate_question", question_id=seen.result["questions"][0]["id"])
        return use("ask", target=world.desk, message="ask") if not seen.replies else f"Heard: {seen.last}"

    call = world.buying.call(buyer(world, upstreams, script).address, message="Go.")
    assert [each["holder"]["kind"] for each in call["questions"][0]["path"]] == ["agent", "person"]
    site.kill()
    site.start()
    world.buying.answer(world.buying.question(), "partial")
    assert "has ended" in world.buying.ended(call)["result"]["text"]
    assert len(world.buying.all(f"/calls/{call['id']}/tree")) == 3


def test_each_change_is_one_revision_and_an_old_one_is_restored_with_the_present_key(world, clerk):
    def history():
        return [(each["number"], each["changed"]) for each in world.selling.all(f"{clerk.path}/revisions")]

    exported = world.site.command("export", world.seller)
    world.site.apply(*yaml.safe_load(exported)["organizations"], prune=True)
    world.selling.ok("PATCH", clerk.path, {"name": "Renamed", "model": {"api_key": "the-next-key"}})
    assert history() == [(1, ["model", "playbook", "skills", "subagents"])]
    world.selling.ok(
        "PATCH", clerk.path, {"instructions": "Be rude.", "model": {"name": "openai:other", "max_steps": 9}}
    )
    world.selling.ok("DELETE", f"{clerk.path}/skills/refunds")
    assert world.selling.call(clerk.address, message="Hi")["revision"] == 3
    restored = world.selling.ok("POST", f"{clerk.path}/revisions/1/restore")
    assert (restored["number"], restored["by"]) == (4, f"{world.seller}/owner@{world.seller}.example")
    assert history()[:3] == [(4, ["model", "instructions", "skills"]), (3, ["skills"]), (2, ["model", "instructions"])]
    assert world.site.command("export", world.seller) == exported.replace("name: clerk", "name: Renamed")
    world.selling.call(clerk.address, message="Hi")
    assert (clerk.requests[-1].body["model"], clerk.requests[-1].headers["authorization"]) == (
        "scripted",
        "Bearer the-next-key",
    )
    page = (
        world.site.signed_in(f"member@{world.seller}.example").get(f"/agents/{clerk.address}/editor/revisions/4/").text
    )
    assert "<del>Be rude.</del>" in page and page.count("<dt>Tokens</dt><dd>110</dd>") == 2


def test_only_the_command_line_reads_a_file_and_pruning_and_deleting_leave_nothing(world, clerk):
    for key in ("knowledge", "skills"):
        assert (
            world.selling.refused("PATCH", clerk.path, {key: [{"name": "a", "file": "pyproject.toml"}]}) == "forbidden"
        )
    world.selling.ok("PATCH", clerk.path, {"knowledge": [{"name": "a/b c", "text": "Hi"}]})
    world.selling.ok("DELETE", f"{clerk.path}/knowledge/a/b c")
    world.site.apply(
        {"slug": world.seller, "agents": [{"slug": "clerk", "model": clerk.manifest()}]}, prune=True, accept=True
    )
    assert not KNOWN.keys() & world.selling.ok("GET", clerk.path).keys()
    theirs = f"SELECT id FROM accounts_agent WHERE address = '{clerk.colleague}'"
    assert [
        world.site.execute(f"SELECT 1 FROM delegation_{each} WHERE agent_id IN ({theirs})")
        for each in ("document", "revision")
    ] == [[], []]
