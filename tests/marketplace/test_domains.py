"""Proved domains, against a DNS server on loopback."""

import pytest

from tests.support.name_server import NameServer
from tests.support.services import until
from tests.support.world import World


@pytest.fixture
def dns():
    with NameServer() as server:
        yield server
        server.shutdown()


def prove(world, dns, organization, typed):
    owner, path = world.person(organization), f"/organizations/{organization}/domain"
    record = owner.ok("PUT", path, {"domain": typed})["record"]
    dns.records[record["name"]] = ['"drivethru-verification=another"']
    assert "not with this value" in owner.ok("POST", f"{path}/check")["problem"]
    dns.records[record["name"]] = ['"v=spf1 -all"', f'"{record["value"][:9]}" "{record["value"][9:]}"']
    assert owner.ok("POST", f"{path}/check")["proved"]


def test_a_proved_domain_is_shown_outlasts_a_time_out_and_a_miss_and_goes_on_the_third_day(new_site, shop, dns):
    world = World(new_site(DNS_SERVER=dns.address).start(), shop)
    path, directory = f"/organizations/{world.seller}/domain", world.site.client()
    for slip in (
        "localhost",
        "10.0.0.1",
        "a b.example",
        "-a.example",
        "a" * 64 + ".example",
        "http://[",
        "me@a.example",
    ):
        assert world.selling.refused("PUT", path, {"domain": slip}) == "invalid_request", slip
    assert directory.all("/directory?domain=any") == []
    prove(world, dns, world.seller, " HTTPS://Seller.Example./about ")
    prove(world, dns, world.buyer, "bücher.example")
    assert [each["publisher_domain"] for each in directory.all("/directory?domain=seller.example")] == [
        "seller.example"
    ]
    assert "seller.example" in directory.get(f"{world.site.url}/agents/{world.desk}/").text
    call = world.bot.call(world.desk, "order", {"quantity": 1}, wait=0)
    assert "xn--bcher-kva.example" in world.site.signed_in(f"owner@{world.seller}.example").get("/inbox/").text
    world.selling.answer(world.selling.question(), "approve")
    world.bot.ended(call)
    told = shop.received[-1].context
    assert (told["caller_domain"], told["trust"]) == ("xn--bcher-kva.example", "unverified")

    def next_day():
        before = world.selling.ok("GET", path)["checked_at"]
        world.site.execute("UPDATE accounts_domain SET due_at = '2020-01-01 00:00:00', missed_at = NULL")
        until(lambda: world.selling.ok("GET", path)["checked_at"] != before, 60)
        return world.selling.ok("GET", path)["proved"]

    kept, dns.records, dns.is_silent = dns.records, {}, True
    assert "did not answer" in world.selling.ok("POST", f"{path}/check")["problem"]
    dns.is_silent = False
    assert [world.selling.ok("POST", f"{path}/check")["proved"] for _ in range(4)] == [True] * 4
    assert [next_day(), next_day()] == [True, False]
    assert directory.all("/directory")[0]["publisher_domain"] is None
    until(
        lambda: any(
            "its mark is gone" in each.get_content() for each in world.site.mail(f"owner@{world.seller}.example")
        )
    )
    dns.records = kept
    assert world.selling.ok("POST", f"{path}/check")["proved"]
    assert not world.selling.ok("PUT", path, {"domain": "other.example"})["proved"]
