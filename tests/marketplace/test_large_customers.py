"""What is spared, deferred or cut into pages for a large customer still gives the whole and right result."""

import json

import pytest
from django.db import OperationalError, connection, transaction

from accounts.actions import keys
from accounts.models import Notice
from accounts.principals import Principal
from benchmarks import every_route, growing_site
from benchmarks.growing_site import desk_of, organization
from delegation import policy
from delegation.models import StandingApproval
from delegation.money import approval_ledger
from delegation.rules import rule_actions
from delegation.tools import lists, targets
from delegation.tools.base import Use
from drivethru.actions import bindings, buyer_notices, listings
from drivethru.models import Capability
from marketplace.api import pagination
from marketplace.lib.http.asgi_routes import as_refusal
from tests.support.services import ON_POSTGRES


@pytest.fixture
def shop_and_buyer(db):
    seller, buyer = organization("seller"), organization("buyer")
    desk, bot = desk_of(seller), desk_of(buyer, "bot")
    bindings.bind(buyer, bot, desk.address, capabilities=["chat", "order"])
    return seller, desk, buyer, bot


def test_kept_capabilities_follow_every_kind_of_write_and_a_rollback(shop_and_buyer):

    _, desk, _, bot = shop_and_buyer
    order = Capability.objects.filter(agent=desk, name="order")
    stored = order.get()

    def granted():
        return [list(policy.grant(Principal.of_agent(bot), desk.address).capabilities) for _ in range(2)][1]

    assert granted() == ["chat", "order"]
    with transaction.atomic():
        order.update(published=False)
        assert granted() == ["chat"]
        transaction.set_rollback(True)
    assert granted() == ["chat", "order"]
    order.delete()
    assert granted() == ["chat"]
    Capability.objects.bulk_create([stored])
    assert granted() == ["chat", "order"]


def test_every_buyer_of_a_large_drive_thru_is_told_even_if_it_changes_again_meanwhile(shop_and_buyer, monkeypatch):
    seller, desk, buyer, _ = shop_and_buyer
    monkeypatch.setattr(buyer_notices, "_BATCH", 2)
    for number in range(6):
        bindings.bind(buyer, desk_of(buyer, f"bot{number}"), desk.address, capabilities=["chat"])
    told = Notice.objects.filter(kind="terms_changed")
    listings.update_agent(seller, desk, description="New words.")
    assert told.count() == 2 and buyer_notices.tell_some()
    listings.update_agent(seller, desk, name="New name")
    while buyer_notices.tell_some():
        pass
    assert ["its name, its description" in each.text for each in told] == [True] * 7


def test_a_limits_total_counts_what_was_approved_while_the_rule_was_different(shop_and_buyer):
    seller, desk, _, bot = shop_and_buyer
    limit = {"per": "month", "calls": 9}
    rule_actions.save_approval(seller, desk, capability="order", caller="buyer")
    rule_actions.save_approval(seller, desk, capability="order", caller="buyer/bot", limit=limit)
    limited = StandingApproval.objects.filter(caller="buyer/bot")
    for count, edit in enumerate([{}, {"limit": None}, {"capability": "chat"}, {"caller": "buyer/bot"}], 1):
        limited.update(**edit)
        growing_site.start(Principal.of_agent(bot), desk, capability="order")
        limited.update(limit=limit, capability="order")
        assert [each.spent for each in approval_ledger.allowances(limited.get())] == [count]


def test_pages_that_end_at_a_size_leave_no_target_out(shop_and_buyer, client, monkeypatch):
    seller, _, buyer, bot = shop_and_buyer
    for number in range(4):
        bindings.bind(buyer, bot, desk_of(seller, f"desk{number}").address, capabilities=["chat"])
    monkeypatch.setattr(pagination, "MOST_BYTES", 500)
    monkeypatch.setattr(targets, "_BYTES_OF_A_PAGE", 500)
    monkeypatch.setattr(targets, "_BYTES_LOADED", 500)
    expected = ["seller/desk", *(f"seller/desk{number}" for number in range(4))]
    for holder, path, key, wanted in [
        (bot, "/api/v1/targets", "target", expected),
        (buyer.user.memberships.get(), "/api/v1/directory", "target", ["buyer/bot", *expected]),
        (seller.user.memberships.get(), "/api/v1/organizations/seller/agents", "slug", [each[7:] for each in expected]),
    ]:
        actor = seller if "seller" in path else buyer
        headers, pages = {"Authorization": f"Bearer {keys.create_key(actor, holder, name='a')[1]}"}, []
        while path:
            pages.append(client.get(path, headers=headers).json())
            path = pages[-1]["next"] and "/api/" + pages[-1]["next"].partition("/api/")[2]
        assert len(pages) > 1 and [each[key] for page in pages for each in page["results"]] == wanted
    actor, found, offset = Principal.of_agent(bot), [], 0
    while offset is not None:
        page = next(each for each in lists.platform(actor) if each.name == "list_targets").run(
            Use(actor, "mcp"), {"offset": offset}
        )
        found, offset = [*found, [each["target"] for each in page["results"]]], page["next"]
    assert len(found) > 1 and [each for page in found for each in page] == expected


def test_a_refusal_of_a_huge_body_is_short_and_names_the_cause(world):
    route = f"/organizations/{world.seller}/agents/desk"
    schedules = [{"name": f"s{n}", "cron": "0 6 * * *", "message": "Hi"} for n in range(20_000)]
    for body, cause in [
        ({"schedules": schedules}, "at most 100 schedules, and this has 20,000"),
        ({f"k{n}": 1 for n in range(200_000)}, "Unknown key 'k0'"),
        ({"connections": [{"agent": f"missing{n}"} for n in range(300)]}, "There are more problems"),
    ]:
        reply = world.selling.patch(route, content=json.dumps(body))
        assert (reply.status_code, cause in reply.text, len(reply.text) < 6000) == (400, True, True), reply.text[:500]


@pytest.mark.django_db
def test_a_query_that_the_database_refuses_is_not_called_an_outage():
    too_much = f"SELECT {', '.join('1' * 3000)}" if ON_POSTGRES else f"SELECT {' + '.join('1' * 3000)}"
    with pytest.raises(OperationalError) as raised, connection.cursor() as cursor:
        cursor.execute(too_much)
    assert as_refusal(raised.value).code == "internal_error"


@pytest.mark.slow
@pytest.mark.once
def test_the_benchmark_provides_for_every_route_tool_and_command():
    """It raises for any that its table leaves out."""
    timed = every_route.timed_site(2)
    assert len(timed) > 350 and not [name for name, (*_, ending) in timed.items() if ending.startswith("5")]
