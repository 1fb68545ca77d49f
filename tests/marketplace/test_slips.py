"""A request with a slip in it is refused by name, and a preview changes nothing."""

import pytest

from tests.support.world import World


def test_an_idempotency_key_counts_in_the_body_too(world):
    body = {
        "target": world.desk,
        "capability": "order",
        "arguments": {"quantity": 1},
        "wait": 30,
        "idempotency_key": "k",
    }
    first, again = (world.selling.post("/calls", json=body, headers=each) for each in ({}, {"Idempotency-Key": "k"}))
    assert (first.status_code, again.status_code, again.json()["id"]) == (201, 200, first.json()["id"])
    assert world.selling.refused("POST", "/calls", body, headers={"Idempotency-Key": "other"}) == "invalid_request"
    assert len(world.shop.orders) == 1


@pytest.mark.parametrize(
    ("method", "path", "body", "words"),
    [
        ("POST", "/calls", {"target": "a/b", "idempotencyKey": "k"}, "Did you mean 'idempotency_key'?"),
        ("POST", "/calls", {"target": "a/b", "argumnets": {}}, "Did you mean 'arguments'?"),
        ("POST", "/calls", {"target": "a/b", "files": [{"url": "a:b", "mediaType": "a/b"}]}, "'media_type'?"),
        ("POST", "/calls?wait=30", {"target": "a/b"}, "Unknown query parameter 'wait'"),
        ("POST", "/questions/1/answer", {"anwsers": {}}, "Did you mean 'answers'?"),
        ("POST", "/questions/1/escalate", {"notes": "x"}, "Did you mean 'note'?"),
        ("POST", "/calls/1/cancel", {"force": True}, "Unknown key 'force'"),
        ("PUT", "/preferences/k", {"value": 1, "values": 2}, "Did you mean 'value'?"),
        ("GET", "/calls?state=running", None, "Did you mean 'status'?"),
        ("GET", "/calls/1?wiat=3", None, "Did you mean 'wait'?"),
        ("GET", "/directory?tags=a", None, "Did you mean 'tag'?"),
    ],
)
def test_an_unknown_field_or_filter_is_refused(world, method, path, body, words):
    problem = world.bot.request(method, path, json=body).json()
    assert (problem["code"], words in problem["detail"]) == ("invalid_request", True), problem


def test_a_dry_run_names_each_change_and_no_secret_and_makes_none(world):
    front = world.agent("front", hold_seconds=5, a2a={"url": world.shop.url, "token": "fictional-secret"})
    changed = world.organization(world.buyer, front, {"slug": "new", "name": "New"})
    before = world.site.command("export", world.buyer)
    printed = world.site.command("apply", world.site.manifest(changed), "--dry-run", "--prune")
    assert printed.replace(f"organization {world.buyer}, ", "").splitlines() == [
        "Change agent front, hold_seconds: from 60 to 5",
        "Remove agent front, connection to purchasing",
        "Add agent front, token of its A2A agent",
        "Remove agent purchasing",
        'Add agent new: name "New"; hold_seconds 60; open_discovery false',
        f"Cuts off: {world.front} can no longer use chat, echo, order at {world.purchasing}.",
        "This was a dry run, so nothing was changed.",
    ]
    previewed = world.buying.ok("POST", f"/organizations/{world.buyer}/preview?prune=true", changed)["results"]
    assert [each["action"] for each in previewed] == ["change", "remove", "add", "remove", "add", "cuts_off"]
    (unchanged := world.site.folder / f"{world.tag}.yaml").write_text(world.site.command("export", world.buyer))
    assert unchanged.read_text() == before
    assert world.site.command("apply", unchanged, "--dry-run", "--prune") == "Nothing would change.\n"


def test_a_copied_cast_is_the_same_as_an_applied_one(world, upstreams):
    def stored(cast):
        exports = (world.site.command("export", each) for each in (cast.seller, cast.buyer))
        text = str([*exports, cast.bot.all("/targets"), cast.buying.all(f"/directory?q={cast.seller}")[0]])
        return text.replace(cast.tag, "").replace(cast.shop.url, "")

    assert stored(World(world.site, upstreams.shop(), may_copy=True)) == stored(World(world.site, upstreams.shop()))


def test_the_command_asks_whether_to_prune_or_keep_a_rule_that_a_file_replaces(world):
    def apply(most, *flags):
        rule = {"capability": "order", "caller": world.buyer, "when": {"quantity": {"max": most}}}
        desk = {"slug": "desk", "standing_approvals": [rule]}
        return world.site.run("apply", world.site.manifest({"slug": world.seller, "agents": [desk]}), *flags)

    assert "Loosens: " in apply(500).out
    refused = apply(50)
    assert (refused.code, [each for each in ("500", "50,", "--prune", "--keep") if each not in refused.err]) == (1, [])
    assert apply(50, "--keep").code == 0
    assert len(world.selling.all(f"/organizations/{world.seller}/agents/desk/standing-approvals")) == 2
