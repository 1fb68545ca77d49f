"""Every REST route meets the same cast. A route that is missing from the table fails the last test."""

import json
import re
from collections import defaultdict

import pytest

from tests.support.site import Client
from tests.support.world import World

CAST = ["owner", "member", "colleague", "bound", "discovering", "stranger", "anonymous"]
ORG = "/organizations/{org}"
AGENT = f"{ORG}/agents/{{agent}}"
ANYONE = "200 200 200 200 200 200 401"
MEMBERS = "200 200 403 404 404 404 401"


def managers(status):
    return f"{status} 403 403 404 404 404 401"


# The call is the bound outsider's, and has asked it a question. A removal comes after what needs the thing.
TABLE = [
    ("GET", "/targets", None, ANYONE),
    ("GET", "/directory", None, "200 200 403 403 200 403 200"),
    ("POST", "/calls", {"target": "DESK", "capability": "echo"}, "201 201 201 201 201 404 401"),
    ("POST", "/quotes", {"orders": [{"target": "no/one", "capability": "order"}]}, ANYONE),
    ("GET", "/orders", None, ANYONE),
    ("GET", "/calls", None, ANYONE),
    ("GET", "/calls/{call}", None, "200 200 404 200 404 404 401"),
    ("GET", "/calls/{call}/tree", None, "200 200 404 200 404 404 401"),
    ("GET", "/conversations/{conversation}/messages", None, "200 200 404 200 404 404 401"),
    ("GET", "/questions", None, ANYONE),
    ("GET", "/questions/{question}", None, "200 200 404 200 404 404 401"),
    ("POST", "/questions/{question}/escalate", {}, "200 200 404 200 404 404 401"),
    ("POST", "/questions/{question}/forward", {"to": "MEMBER"}, "403 403 404 403 404 404 401"),
    ("POST", "/questions/{question}/answer", {"decline": True}, "403 403 404 200 404 404 401"),
    ("GET", "/calls/{call}/updates", None, "200 200 404 200 404 404 401"),
    ("POST", "/calls/{call}/updates", {"text": "Packed."}, "201 403 404 201 404 404 401"),
    ("POST", "/calls/{call}/settle", {"placed": True}, "400 403 404 403 404 404 401"),
    ("POST", "/calls/{call}/cancel", None, "200 403 404 200 404 404 401"),
    ("POST", "/calls/{call}/feedback", {"good": True}, "403 403 404 200 404 404 401"),
    ("PUT", "/preferences/{key}", {"value": 1}, "403 403 403 403 403 403 401"),
    ("DELETE", "/preferences/{key}", None, "403 403 403 403 403 403 401"),
    ("GET", "/targets/{org}/{agent}/preferences", None, "200 200 200 200 200 404 401"),
    ("PUT", "/targets/{org}/{agent}/preferences/{key}", {"value": 1}, "200 403 403 403 403 404 401"),
    ("DELETE", "/targets/{org}/{agent}/preferences/{key}", None, "204 403 403 403 403 404 401"),
    ("GET", "/targets/{org}/{agent}/accounts", None, ANYONE),
    ("PUT", "/targets/{org}/{agent}/accounts/{name}", {"secret": "k"}, "404 404 404 404 404 404 401"),
    ("DELETE", "/targets/{org}/{agent}/accounts/{name}", None, "404 404 404 404 404 404 401"),
    ("GET", ORG, None, managers(200)),
    ("PATCH", ORG, {"name": "Renamed"}, managers(200)),
    ("POST", f"{ORG}/preview", {"name": "Other"}, managers(200)),
    ("DELETE", f"{ORG}/webhook", None, managers(204)),
    ("GET", f"{ORG}/members", None, MEMBERS),
    ("PATCH", f"{ORG}/members/{{email}}", {"role": "admin"}, managers(200)),
    ("DELETE", f"{ORG}/members/{{email}}", None, managers(204)),
    ("POST", f"{ORG}/invitations", {"email": "new@fictional.example"}, managers(201)),
    ("POST", f"{ORG}/access-requests", {"drive_thru": "DESK"}, managers(204)),
    ("GET", f"{ORG}/keys", None, MEMBERS),
    ("POST", f"{ORG}/keys", {"agent": "desk"}, managers(201)),
    ("DELETE", f"{ORG}/keys/{{prefix}}", None, "204 404 403 404 404 404 401"),
    ("GET", f"{ORG}/budgets", None, MEMBERS),
    ("DELETE", f"{ORG}/budgets/{{name}}", None, managers(404)),
    ("GET", f"{ORG}/approval-tiers", None, MEMBERS),
    ("DELETE", f"{ORG}/approval-tiers/{{currency}}/{{notice}}", None, managers(404)),
    ("GET", f"{ORG}/statements/{{month}}", None, managers(200)),
    ("GET", f"{ORG}/statements/{{month}}.csv", None, managers(200)),
    ("GET", f"{ORG}/audit", None, managers(200)),
    ("GET", f"{ORG}/approvals", None, managers(200)),
    ("GET", f"{ORG}/approvals.csv", None, managers(200)),
    ("GET", f"{ORG}/customers/{{customer}}/export", None, managers(200)),
    ("POST", f"{ORG}/customers/{{stranger}}/erase", None, managers(200)),
    ("GET", f"{ORG}/domain", None, managers(404)),
    ("POST", f"{ORG}/domain/check", None, managers(404)),
    ("PUT", f"{ORG}/domain", {"domain": "no domain"}, managers(400)),
    ("DELETE", f"{ORG}/domain", None, managers(204)),
    ("GET", f"{ORG}/notices", None, MEMBERS),
    ("DELETE", f"{ORG}/notices/{{notice}}", None, "204 404 403 404 404 404 401"),
    ("GET", f"{ORG}/suppliers", None, MEMBERS),
    ("POST", f"{ORG}/suppliers", {"slug": "nowhere"}, managers(400)),
    ("GET", f"{ORG}/suppliers/{{supplier}}", None, MEMBERS),
    ("PATCH", f"{ORG}/suppliers/{{supplier}}", {"name": "Renamed"}, managers(200)),
    ("DELETE", f"{ORG}/suppliers/{{supplier}}", None, managers(204)),
    ("POST", f"{ORG}/site-keys", {"drive_thru": "DESK"}, managers(400)),
    ("GET", f"{ORG}/agents", None, MEMBERS),
    ("POST", f"{ORG}/agents", {"slug": "new"}, managers(201)),
    ("GET", AGENT, None, MEMBERS),
    ("PATCH", AGENT, {"name": "Renamed"}, managers(200)),
    ("GET", f"{AGENT}/capabilities", None, MEMBERS),
    ("POST", f"{AGENT}/sync", None, managers(204)),
    ("GET", f"{AGENT}/standing-answers", None, MEMBERS),
    ("DELETE", f"{AGENT}/standing-answers/{{answer}}", None, managers(204)),
    ("GET", f"{AGENT}/standing-approvals", None, MEMBERS),
    ("DELETE", f"{AGENT}/standing-approvals/{{approval}}", None, managers(204)),
    ("GET", f"{AGENT}/customers", None, managers(200)),
    ("PUT", f"{AGENT}/customers/{{customer}}", {"reference": "C-1"}, managers(204)),
    ("GET", f"{AGENT}/customers/{{customer}}/preferences", None, managers(200)),
    ("PUT", f"{AGENT}/customers/{{customer}}/preferences/{{key}}", {"value": 1}, managers(204)),
    ("DELETE", f"{AGENT}/customers/{{customer}}/preferences/{{key}}", None, managers(204)),
    ("DELETE", f"{AGENT}/customers/{{customer}}", None, managers(204)),
    ("POST", f"{AGENT}/invitations", {"email": "new@fictional.example"}, managers(201)),
    ("DELETE", f"{AGENT}/connections/{{colleague}}", None, managers(204)),
    ("GET", f"{AGENT}/bindings/{{customer}}/{{target}}/changes", None, managers(200)),
    ("POST", f"{AGENT}/bindings/{{customer}}/{{target}}/accept-change", {}, managers(204)),
    ("DELETE", f"{AGENT}/bindings/{{customer}}/{{target}}", None, managers(204)),
    ("DELETE", f"{AGENT}/mcp-servers/{{name}}", None, managers(404)),
    ("DELETE", f"{AGENT}/apis/{{name}}", None, managers(404)),
    ("DELETE", f"{AGENT}/capabilities/{{name}}", None, managers(404)),
    ("GET", "/push", None, "200 200 200 200 200 200 200"),
    ("POST", "/push/subscriptions", {}, "400 400 403 403 403 403 401"),
    ("DELETE", "/push/subscriptions", {"endpoint": "https://push.example/a"}, "204 204 403 403 403 403 401"),
    ("GET", f"{ORG}/attention", None, MEMBERS),
    ("GET", f"{AGENT}/schedules", None, MEMBERS),
    ("POST", f"{AGENT}/schedules/{{name}}/run", None, managers(404)),
    *(("DELETE", f"{AGENT}/{key}/{{name}}", None, managers(404)) for key in ("schedules", "triggers", "hooks")),
    ("GET", f"{AGENT}/experiment", None, MEMBERS.replace("200", "404")),
    ("POST", f"{AGENT}/experiment/adopt", None, managers(404)),
    ("DELETE", f"{AGENT}/experiment", None, managers(404)),
    ("GET", f"{AGENT}/revisions", None, MEMBERS),
    ("POST", f"{AGENT}/revisions/{{notice}}/restore", None, managers(404)),
    *(("DELETE", f"{AGENT}/{key}/{{name}}", None, managers(404)) for key in ("knowledge", "skills", "subagents")),
    ("DELETE", f"{AGENT}/webhook", None, managers(204)),
    ("DELETE", f"{AGENT}/drive-thru", None, managers(204)),
    ("DELETE", f"{AGENT}/runtime", None, managers(204)),
    ("DELETE", AGENT, None, managers(204)),
    ("DELETE", ORG, None, managers(204)),
]


@pytest.fixture
def cast(world):
    colleague = f"{world.seller}/colleague"
    world.change(colleague, connections=[{"agent": "desk"}])
    people = [world.selling, world.person(world.seller, "member")]
    agents = map(world.as_, [colleague, world.purchasing, world.stranger(open_discovery=True), world.stranger()])
    return dict(zip(CAST, [*people, *agents, Client(world.site, None)], strict=True))


def test_every_route_against_the_whole_cast(world: World, cast):
    world.change(world.front, drive_thru={"capabilities": ["echo"], "access": "on_request"})
    world.change(
        world.desk,
        connections=[{"agent": "colleague"}],
        bindings=[{"drive_thru": world.front}],
        standing_answers=[{"asked_by": "a", "topic": "t", "answers": {"a": {"other": "x"}}}],
        standing_approvals=[{"capability": "order", "caller": "a"}],
    )
    world.change(f"{world.seller}/closed", drive_thru={"access": "on_request"})
    world.buying.ok("POST", f"/organizations/{world.buyer}/access-requests", {"drive_thru": f"{world.seller}/closed"})
    world.site.apply({"slug": world.seller, "members": [{"email": "third@fictional.example"}]})
    world.site.apply({"slug": world.seller, "suppliers": [{"slug": "bolts", "a2a": {"url": world.shop.url}}]})
    call, own = world.bot.call(world.desk, message="ask"), f"/organizations/{world.seller}"
    values = {
        "org": world.seller,
        "agent": "desk",
        "customer": world.buyer,
        "stranger": world.stranger().partition("/")[0],
        "target": "front",
        "supplier": "bolts",
        "colleague": "colleague",
        "call": call["id"],
        "conversation": call["conversation_id"],
        "question": call["questions"][0]["id"],
        "key": "k",
        "name": "none",
        "currency": "EUR",
        "month": "2027-03",
        "email": "third@fictional.example",
        "prefix": world.as_(world.desk).key[:8],
        "notice": world.selling.all(f"{own}/notices")[0]["id"],
        "answer": world.selling.all(f"{own}/agents/desk/standing-answers")[0]["id"],
        "approval": world.selling.all(f"{own}/agents/desk/standing-approvals")[0]["id"],
    }
    names = {"DESK": world.desk, "MEMBER": f"member@{world.seller}.example"}
    for method, path, body, expected in TABLE:
        body = body and {key: names.get(str(value), value) for key, value in body.items()}
        # The owner goes last, so that the others meet each thing before it is removed.
        got = {role: cast[role].request(method, path.format(**values), json=body).status_code for role in CAST[::-1]}
        assert " ".join(str(got[role]) for role in CAST) == expected, f"{method} {path}"


@pytest.mark.parametrize("who", ["auditor", "read-only key"])
def test_whoever_only_reads_is_refused_every_change(world, who):
    auditor = f"auditor@{world.seller}.example"
    world.site.apply({"slug": world.seller, "members": [{"email": auditor, "role": "auditor"}]})
    made = world.selling.ok("POST", f"/organizations/{world.seller}/keys", {"read_only": True})
    reader = world.as_(f"{world.seller}/{auditor}") if who == "auditor" else Client(world.site, made["key"])
    call = world.bot.call(world.desk, "order", {"quantity": 1}, wait=0)
    values = defaultdict(lambda: 1, org=world.seller, agent="desk", call=call["id"], month="2027-03")
    values["question"] = world.selling.question()["id"]
    for method, path, body, _ in (row for row in TABLE if row[0] != "GET"):
        body = body and {key: world.desk if value == "DESK" else value for key, value in body.items()}
        assert reader.refused(method, path.format_map(values), body) == "forbidden", f"{method} {path}"
    for path in ("/calls/{call}", f"{ORG}/audit", f"{ORG}/approvals", f"{ORG}/statements/{{month}}"):
        reader.ok("GET", path.format_map(values))
    with reader.socket() as socket:
        socket.recv(10)
        socket.send(json.dumps({"type": "question.answer", "id": values["question"], "decline": True}))
        assert "forbidden" in socket.recv(10)
    message = {"messageId": "m", "role": "ROLE_USER", "parts": [{"text": "Hello"}]}
    for path, method, params in (
        ("a2a", "SendMessage", {"message": message}),
        ("mcp", "tools/call", {"name": "echo", "arguments": {}}),
    ):
        headers = {"Accept": "application/json, text/event-stream", "A2A-Version": "1.0"}
        body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        assert (
            "forbidden" in reader.post(f"{world.site.url}/agents/{world.desk}/{path}", json=body, headers=headers).text
        )
    assert [(each["id"], each["waiting_on"]) for each in world.selling.all("/calls")] == [(call["id"], "approval")]


def test_the_edges_against_the_whole_cast(world, cast):
    body = {"jsonrpc": "2.0", "id": 1, "method": "ping"}
    for path, expected in {
        f"/agents/{world.desk}/a2a": "200 200 200 200 200 404 401",
        f"/agents/{world.desk}/mcp": "200 200 200 200 200 404 401",
        "/mcp": ANYONE,
    }.items():
        got = [cast[role].post(world.site.url + path, json=body).status_code for role in CAST]
        assert " ".join(map(str, got)) == expected, path
    got = [cast[role].get(f"{world.site.url}/agents/{world.desk}/a2a/v1/card").status_code for role in CAST]
    assert got == [200] * 5 + [404, 401]


def test_the_table_has_every_documented_route(site):
    def shape(method, path):
        return method.upper(), re.sub(r"\{\w+\}", "{}", path.removeprefix("/api/v1"))

    documented = site.client().ok("GET", "/schema")["paths"]
    assert {shape(m, p) for p, methods in documented.items() for m in methods} == {shape(*row[:2]) for row in TABLE}
