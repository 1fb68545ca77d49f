"""No sync, unrelated edit, rename, removal or saved answer weakens an approval, a pin, a block or a limit."""

from datetime import UTC, datetime

import pytest
import yaml

from tests.support.old_mcp import OldServer, tool
from tests.support.services import ON_POSTGRES, until
from tests.support.site import Client
from tests.support.upstreams import SHORTAGE
from tests.support.world import ALL


def arguments(*names):
    return {"type": "object", "properties": {name: {"type": "integer"} for name in names}}


@pytest.fixture
def erp(world, upstreams):
    """The seller's `erp`, with `erp_pay` (irreversible) and `erp_statement`, in which the buyer is account 42."""
    tools = [tool("pay", arguments("amount"), destructiveHint=True), tool("statement", arguments("customer_id"))]
    server, both = OldServer(upstreams, tools), ["erp_pay", "erp_statement"]
    server.address, server.path = f"{world.seller}/erp", f"/organizations/{world.seller}/agents/erp"
    customer = {"organization": world.buyer, "reference": "C-7", "arguments": {"customer_id": 42}}
    listing = {"capabilities": both, "customers": [customer]}
    world.change(server.address, mcp_servers=[{"name": "erp", "url": server.url}], drive_thru=listing)
    world.change(world.purchasing, bindings=[{"drive_thru": server.address, "capabilities": both}])
    server.sync = lambda: world.selling.ok("POST", f"{server.path}/sync")
    return server


def fate(client, target, capability, given=None):
    """The refusal's code, `approval`, or how the call ended."""
    reply = client.post("/calls", json={"target": target, "capability": capability, "arguments": given}).json()
    return reply.get("code") or reply["waiting_on"] or client.ended(reply)["status"]


def notices(world, side):
    return {each["kind"]: each["text"] for each in world.person(side).all(f"/organizations/{side}/notices")}


def exported(world, slug):
    (path := world.site.folder / f"{slug}.yaml").write_text(world.site.command("export", slug))
    return path


def test_a_weaker_effect_waits_for_the_publisher(world, erp):
    erp.pages[0][0]["annotations"] = {"destructiveHint": False}
    erp.sync()
    world.site.command("apply", exported(world, world.seller))
    assert (fate(world.bot, erp.address, "erp_pay"), "erp_pay" in notices(world, world.seller)["weaker"]) == (
        "approval",
        True,
    )
    world.change(erp.address, capabilities={"erp_pay": {"effect": "write"}})
    assert (fate(world.bot, erp.address, "erp_pay"), "weaker" in notices(world, world.seller)) == ("completed", False)


def test_a_renamed_pin_closes_the_capability_until_the_publisher_has_looked(world, erp):
    erp.pages[0][1]["inputSchema"] = arguments("account")
    erp.sync()
    world.site.command("apply", exported(world, world.seller))
    assert fate(world.bot, erp.address, "erp_statement", {"account": 77}) == "capability_disabled"
    assert "erp_statement" in notices(world, world.seller)["closed"]
    terms = [{"organization": world.buyer, "arguments": {"account": 42}}]
    world.change(erp.address, accept=True, drive_thru={"customers": terms})
    assert (fate(world.bot, erp.address, "erp_statement"), erp.calls[-1][1]["arguments"]) == (
        "completed",
        {"account": 42},
    )


def test_a_pinned_name_stays_reserved_until_it_is_released(world, erp):
    world.selling.ok("DELETE", f"{erp.path}/customers/{world.buyer}")
    assert fate(world.bot, erp.address, "erp_statement", {"customer_id": 77}) == "capability_disabled"
    release = {"drive_thru": {"pinned": []}}
    assert "any outsider can send any value" in world.selling.patch(erp.path, json=release).json()["detail"]
    world.selling.ok("PATCH", f"{erp.path}?accept_changes=true", release)
    assert fate(world.bot, erp.address, "erp_statement", {"customer_id": 77}) == "completed"


def test_a_block_keeps_the_terms_and_only_an_explicit_word_lifts_it(world, erp):
    before, customer = exported(world, world.seller), f"{erp.path}/customers/{world.buyer}"
    waiting = world.bot.call(erp.address, "erp_pay", wait=0)
    link = world.selling.ok("POST", f"{erp.path}/invitations", {"email": f"owner@{world.buyer}.example"})["link"]
    world.selling.ok("PUT", customer, {"standing": "blocked"})
    assert (world.bot.read(waiting)["status"], world.selling.all("/questions")) == ("failed", [])
    assert world.site.signed_in(f"owner@{world.buyer}.example").get(link).status_code == 404

    world.selling.ok("PUT", customer, {"reference": "7"})
    ran = world.site.run("apply", before)
    assert (ran.code, f"The block on {world.buyer}" in ran.err, "--accept-changes" in ran.err) == (1, True, True)
    assert "Loosens: The block on" in world.site.command("apply", before, "--dry-run")
    assert fate(world.bot, erp.address, "erp_statement") == "not_found"
    world.change(erp.address, accept=True, drive_thru={"blocked": []})
    assert (fate(world.bot, erp.address, "erp_statement"), erp.calls[-1][1]["arguments"]) == (
        "completed",
        {"customer_id": 42},
    )


def test_a_second_invitation_with_empty_terms_keeps_the_first_ones(world, erp):
    before = world.selling.all(f"{erp.path}/customers")
    email = f"owner@{world.buyer}.example"
    link = world.selling.ok(
        "POST", f"{erp.path}/invitations", {"email": email, "capabilities": ["*"], "reference": "", "arguments": {}}
    )["link"]
    assert world.site.signed_in(email).submit(link, organization=world.buyer).status_code == 302
    assert world.selling.all(f"{erp.path}/customers") == before


def test_everything_follows_a_tool_to_its_new_prefix(world, erp):
    limited = [{"capability": "erp_pay", "caller": world.buyer, "limit": {"per": "day", "calls": 1}}]
    world.change(erp.address, standing_approvals=limited, capabilities={"erp_statement": {"approval": "always"}})
    assert fate(world.bot, erp.address, "erp_pay") == "completed"
    world.change(erp.address, mcp_servers=[{"name": "erp", "prefix": "new"}])
    assert [fate(world.bot, erp.address, name) for name in ("new_pay", "new_statement")] == ["approval"] * 2
    assert "limit of 1 calls a day is reached" in world.selling.all("/questions")[0]["reason"]
    assert "erp_pay is now new_pay" in notices(world, world.buyer)["renamed"]


def test_a_withdrawn_listing_stays_withdrawn(world):
    path = f"/organizations/{world.seller}/agents/desk"
    world.selling.ok("DELETE", f"{path}/drive-thru")
    assert world.selling.ok("PATCH", path, {"drive_thru": {"tags": ["a"]}})["drive_thru"]["live"] is False
    assert fate(world.bot, world.desk, "echo") == "not_found"
    world.selling.ok("PATCH", path, {"drive_thru": {"live": True}})
    assert fate(world.bot, world.desk, "echo") == "completed"


def test_rest_accepts_a_change_and_new_guidance_does_not(world):
    schema = {"properties": {"to": {"properties": {"city": {}}, "required": ["city"]}}}
    world.shop.card["skills"][0]["inputSchema"] = schema
    world.selling.ok("POST", f"/organizations/{world.seller}/agents/desk/sync")
    world.change(world.purchasing, bindings=[{"drive_thru": world.desk, "guidance": "New words."}])
    assert fate(world.bot, world.desk, "echo") == "capability_disabled"
    world.buying.ok("POST", f"/organizations/{world.buyer}/agents/purchasing/bindings/{world.desk}/accept-change", {})
    assert fate(world.bot, world.desk, "echo") == "completed"


def limit(world, *limits, **more):
    rules = [{"capability": "echo", "target": world.desk, "limit": each, **more} for each in limits]
    world.change(world.purchasing, standing_approvals=rules)


def test_a_limit_brings_its_gate_and_reads_a_ledger(world):
    limit(world, {"per": "day", "calls": 5})
    assert [fate(world.bot, world.desk, "echo", {"n": 60}) for _ in range(2)] == ["completed"] * 2
    limit(world, {"per": "day", "calls": 5, "sum": {"n": 130}})
    assert [fate(world.bot, world.desk, "echo", {"n": n}) for n in (11, 10)] == ["approval", "completed"]
    limit(world, {"per": "month", "sum": {"n": 1000}})
    rules = world.buying.all(f"/organizations/{world.buyer}/agents/purchasing/standing-approvals")
    assert [each["limits"][-1] for each in rules] == [{"of": "n", "spent": 130, "limit": most} for most in (130, 1000)]
    assert fate(world.bot, world.desk, "echo", {"n": 1}) == "approval"

    bare = world.agent("purchasing", bindings=[{"drive_thru": world.desk}])
    ran = world.site.run("apply", world.site.manifest(world.organization(world.buyer, bare)), "--prune")
    assert (ran.code, "This limit is gone" in ran.err) == (1, True)


def test_a_limit_that_has_expired_keeps_its_gate(world):
    limit(world, {"per": "day", "calls": 5}, until="2020-01-01")
    assert fate(world.bot, world.desk, "echo") == "approval"


def test_a_card_that_was_drawn_from_a_rule_that_has_changed_saves_nothing(world):
    limit(world, {"per": "day", "calls": 0})
    assert [fate(world.bot, world.desk, "echo") for _ in range(2)] == ["approval"] * 2
    pages, rules = (
        world.site.signed_in(f"owner@{world.buyer}.example"),
        f"/organizations/{world.buyer}/agents/purchasing",
    )
    cards = [f"/inbox/{each['id']}/" for each in world.buying.all("/questions")]
    drawn = [pages.hidden(each) | {"do": "approve", "remember": "on", "limit0": "1"} for each in cards]

    limit(world, {"per": "day", "calls": 2000})
    assert "nothing was saved or answered" in pages.post(f"{cards[0]}answer/", data=drawn[0]).text
    lower = {
        "answers": {"decision": {"selected": ["approve"]}},
        "remember": {"raise_limit": {"per": "day", "calls": 1}},
    }
    assert "would lower the limit" in world.buying.post(f"/questions/{cards[0].split('/')[2]}/answer", json=lower).text
    [rule] = world.buying.all(f"{rules}/standing-approvals")
    assert rule["rule"]["limit"]["calls"] == 2000

    world.buying.ok("DELETE", f"{rules}/standing-approvals/{rule['id']}")
    assert "nothing was saved or answered" in pages.post(f"{cards[1]}answer/", data=drawn[1]).text
    assert (world.buying.all(f"{rules}/standing-approvals"), len(world.buying.all("/questions"))) == ([], 2)


def test_whoever_removes_a_member_says_what_becomes_of_the_keys_that_they_made(world):
    route, email = f"/organizations/{world.buyer}", f"member@{world.buyer}.example"
    world.buying.ok("PATCH", f"{route}/members/{email}", {"role": "admin"})
    key = world.person(world.buyer, "member").ok("POST", f"{route}/keys", {"agent": "purchasing"})["key"]
    world.buying.ok("PATCH", f"{route}/members/{email}", {"role": "member"})
    assert "no longer an owner or admin, and keys" in str(world.buying.all(f"{route}/notices"))
    assert world.buying.refused("DELETE", f"{route}/members/{email}") == "invalid_request"
    without = world.buying.ok("GET", route) | {"members": [{"email": f"owner@{world.buyer}.example", "role": "owner"}]}
    assert "Say whether to revoke or keep" in world.buying.patch(f"{route}?prune=true", json=without).text
    world.buying.ok("DELETE", f"{route}/members/{email}?revoke_agent_keys=true")
    assert Client(world.site, key).refused("GET", "/targets") == "unauthenticated"


def test_always_on_a_call_over_its_limit_raises_that_limit_and_nothing_else(world):
    limit(world, {"per": "day", "calls": 0}, until="2099-01-01")
    assert fate(world.bot, world.desk, "echo") == "approval"
    card, approve = world.buying.question(), {"decision": {"selected": ["approve"]}}
    answer = {"answers": approve, "remember": {"when": {}}}
    assert "raise_limit" in world.buying.post(f"/questions/{card['id']}/answer", json=answer).json()["detail"]
    world.buying.answer(card, "approve", remember={"raise_limit": {"per": "day", "calls": 1}})
    [rule] = world.buying.all(f"/organizations/{world.buyer}/agents/purchasing/standing-approvals")
    assert (rule["rule"]["limit"], rule["rule"]["until"]) == ({"per": "day", "calls": 1}, "2099-01-01")


def asked(world, text=None, **facts):
    """The question that reaches the buyer's people, or None if a rule settled it."""
    question = SHORTAGE | {"facts": facts, "items": [SHORTAGE["items"][0] | ({"text": text} if text else {})]}
    call = world.bot.call(world.desk, "echo", {"ask": question}, wait=0)
    found = until(
        lambda: (
            (now := world.buying.read(call))["finished_at"]
            or [q for q in world.buying.all("/questions") if q["call_id"] == now["id"]]
        )
    )
    return found[0] if isinstance(found, list) else None


def test_rules_that_disagree_are_named_and_left_as_they_are(world):
    def rule(choice, **more):
        return {
            "asked_by": world.desk,
            "topic": "stock-shortage",
            "answers": {"action": {"selected": [choice]}},
            **more,
        }

    rules = [rule("backorder", when={"n": {"max": 5}}), rule("partial")]
    world.change(world.purchasing, hold_seconds=0, standing_answers=rules)
    question = asked(world, n=3)
    assert all(words in question["reason"] for words in ("disagree", "answer backorder", "answer partial"))
    assert "reason" not in world.selling.ok("GET", f"/questions/{question['id']}")
    world.buying.answer(question, "backorder", remember={"any_wording": True})
    stored = yaml.safe_load(world.site.command("export", world.buyer))["organizations"][0]["agents"][1][
        "standing_answers"
    ]
    assert stored[:2] == rules
    assert "Nothing would change" in world.site.command("apply", exported(world, world.buyer), "--dry-run", "--prune")


def test_a_saved_answer_holds_for_its_wording_with_other_numbers_and_facts(world):
    world.change(world.purchasing, hold_seconds=0)
    world.buying.answer(asked(world, "Substitute 40 vests?", item="vests"), "partial", remember=True)
    assert asked(world, "Substitute 12 hard hats?", item="hard hats") is None
    assert asked(world, "Substitute 1,200 hard hats?", item="hard hats") is not None
    assert asked(world, "May we cancel all your orders?", item="vests") is not None


def test_apply_warns_of_a_rule_that_could_never_fire_and_refuses_one_that_names_a_colleague(world):
    rules = [
        {"capability": "order", "target": world.desk, "when": {"Quantity": {"max": 1}}},
        {"capability": "ordr", "target": world.desk},
    ]
    agent = {"slug": "purchasing", "standing_approvals": rules}
    said = world.site.run("apply", world.site.manifest(world.organization(world.buyer, agent))).err
    assert "Did you mean 'quantity'?" in said and "Did you mean 'order'?" in said
    colleague = {"standing_approvals": [{"capability": "order", "caller": f"{world.seller}/front"}]}
    refused = world.selling.patch(f"/organizations/{world.seller}/agents/desk", json=colleague)
    assert "must name that outsider" in refused.json()["detail"]


def test_unbinding_ends_waiting_calls_even_with_open_discovery(world):
    world.change(world.purchasing, open_discovery=True, bindings=[{"drive_thru": world.desk, "capabilities": ALL}])
    call = world.bot.call(world.desk, "order", {"quantity": 1}, wait=0)
    world.buying.ok("DELETE", f"/organizations/{world.buyer}/agents/purchasing/bindings/{world.desk}")
    assert ("unbound" in world.bot.read(call)["error"]["message"], world.selling.all("/questions")) == (True, [])


def test_a_limit_counts_old_and_new_lines_of_its_ledger_once_each(world):
    rule = {
        "capability": "order",
        "caller": world.buyer,
        "limit": {"per": "month", "calls": 3, "sum": {"quantity": 99}},
    }
    world.change(world.desk, standing_approvals=[rule])
    first = world.bot.call(world.desk, "order", {"quantity": 2})
    start = f"{datetime.now(UTC):%Y-%m}-01 00:00:00" + ("+00" if ON_POSTGRES else "")
    world.site.execute(f"UPDATE delegation_spend SET at = '{start}' WHERE call_id = '{first['id'].replace('-', '')}'")
    world.change(world.desk, standing_approvals=[rule | {"limit": rule["limit"] | {"sum": {"quantity": 98}}}])
    assert [fate(world.bot, world.desk, "order", {"quantity": 5}) for _ in range(3)] == ["completed"] * 2 + ["approval"]
    [shown] = world.selling.all(f"/organizations/{world.seller}/agents/desk/standing-approvals")
    assert [each["spent"] for each in shown["limits"]] == [3, 12]
