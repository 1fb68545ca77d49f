"""Narrow capabilities over broad tools."""

import json

import pytest

from tests.support.old_mcp import OldServer, tool
from tests.support.priced import Priced

TEXT = {"type": "string"}
READ = {"type": "object", "properties": {"path": TEXT, "options": {}, "tenant": TEXT}, "required": ["path"]}
INVOICE = {
    "from": "fs_read",
    "description": "One of your invoices",
    "input_schema": {"type": "object", "properties": {"name": {}, "options": {}}, "required": ["name"]},
    "arguments": {"path": "/docs/{customer_reference}/{name}", "options": ["{options}", "{ id } {{id}}"]},
}


@pytest.fixture
def files(world, upstreams):
    server = OldServer(upstreams, [tool("read", READ)])
    server.address, server.route = f"{world.seller}/files", f"/organizations/{world.seller}/agents/files"
    listing = {"capabilities": ["invoice"], "customers": [{"organization": world.buyer, "reference": "C-7"}]}
    world.change(
        server.address,
        mcp_servers=[{"name": "fs", "url": server.url}],
        capabilities={"invoice": INVOICE},
        drive_thru=listing,
    )
    world.change(world.purchasing, bindings=[{"drive_thru": server.address, "capabilities": ["invoice"]}])
    return server


def refused(client, files, arguments, name="invoice"):
    return client.refused("POST", "/calls", {"target": files.address, "capability": name, "arguments": arguments})


def sent(files):
    return files.calls[-1][1]["arguments"]


def test_a_buyer_reaches_only_its_own_slice(world, files):
    call = world.bot.call(files.address, "invoice", {"name": "2027-03_ü.pdf", "options": {"a/b": [1]}})
    assert sent(files) == {"path": "/docs/C-7/2027-03_ü.pdf", "options": [{"a/b": [1]}, "{ id } {id}"]}
    world.bot.call(files.address, "invoice", {"name": 7})
    assert sent(files) == {"path": "/docs/C-7/7", "options": ["{ id } {id}"]}
    for name in ("../C-8/a", "a/b", "a..b", ".a", "a ", "a\n", "", "a'--", "{name}", "½", ["a"], True, None):
        assert refused(world.bot, files, {"name": name}) == "invalid_arguments", name
    assert refused(world.bot, files, {"name": "a", "customer_reference": "C-8"}) == "invalid_arguments"
    assert refused(world.bot, files, {"path": "/"}, "fs_read") == "capability_disabled"
    assert len(files.calls) == 2

    listing = world.site.signed_in(f"owner@{world.buyer}.example").get(f"/agents/{files.address}/").text
    seen = [world.bot.all("/targets"), world.bot.ok("GET", f"/calls/{call['id']}/tree"), listing]
    assert "One of your invoices" in listing
    assert not any(secret in json.dumps(seen) for secret in ("/docs/", "fs_read"))
    stranger = world.as_(world.stranger(bindings=[{"drive_thru": files.address, "capabilities": ["invoice"]}]))
    assert (
        refused(stranger, files, {"name": "a"}) == refused(world.selling, files, {"name": "a"}) == "capability_disabled"
    )


def test_pins_fill_slots_and_still_hold_in_the_broad_tool(world, files):
    schema = {"properties": {"who": TEXT}}
    entry = {"from": "fs_read", "input_schema": schema, "arguments": {"path": "/{region}", "tenant": "{who}"}}
    pins = {"organization": world.buyer, "arguments": {"region": "eu", "tenant": "t7"}}
    world.change(files.address, capabilities={"invoice": entry}, drive_thru={"customers": [pins]})
    world.bot.call(files.address, "invoice", {"who": "t8"})
    assert sent(files) == {"path": "/eu", "tenant": "t7"}
    assert refused(world.bot, files, {"region": "us"}) == "invalid_arguments"
    world.change(files.address, accept=True, drive_thru={"customers": [pins | {"arguments": {"tenant": "t7"}}]})
    assert refused(world.bot, files, {}) == "capability_disabled"


def test_it_follows_its_source_and_survives_an_export(world, files):
    def invoice():
        return next(each for each in world.selling.all(f"{files.route}/capabilities") if each["name"] == "invoice")

    world.change(files.address, mcp_servers=[{"name": "fs", "prefix": "disk"}])
    exported = world.selling.ok("GET", files.route)
    assert exported["capabilities"] == {"invoice": INVOICE | {"from": "disk_read"}}
    assert world.selling.ok("POST", f"/organizations/{world.seller}/preview", {"agents": [exported]})["results"] == []
    assert (invoice()["effect"], world.bot.call(files.address, "invoice", {"name": "a"})["status"]) == (
        "read",
        "completed",
    )

    tools, files.pages[0][:] = files.pages[0][:], []
    world.selling.ok("POST", f"{files.route}/sync")
    assert invoice()["gone"]
    files.pages[0][:] = [tools[0] | {"annotations": {}}]
    world.selling.ok("POST", f"{files.route}/sync")
    assert (invoice()["gone"], invoice()["effect"]) == (False, "irreversible")
    assert refused(world.bot, files, {"name": "a"}) == "capability_disabled"  # It is paused until the buyer accepts.

    assert world.selling.refused("DELETE", f"{files.route}/capabilities/disk_read") == "invalid_request"
    del exported["capabilities"], exported["drive_thru"]
    world.selling.ok("PATCH", f"/organizations/{world.seller}?prune=true", {"agents": [exported, {"slug": "desk"}]})
    assert [each["name"] for each in world.selling.all(f"{files.route}/capabilities")] == ["disk_read"]


def test_an_approval_covers_the_template_that_it_was_given_under(world, files):
    world.change(files.address, capabilities={"invoice": {"approval": "outsiders"}})
    call = world.bot.call(files.address, "invoice", {"name": "a"}, wait=0)
    first = world.selling.question()
    world.change(
        files.address, capabilities={"invoice": {"arguments": {"path": "/all/{name}", "options": "{options}"}}}
    )
    world.selling.answer(first, "approve")
    second = world.selling.question()
    assert second["id"] != first["id"]
    world.selling.answer(second, "approve")
    assert (world.bot.ended(call)["status"], sent(files)) == ("completed", {"path": "/all/a"})


def test_the_publisher_hears_of_a_reference_that_cannot_be_filled_in(world, files):
    for reference, kinds in (("C 7", ["unfit"]), ("C7", [])):
        world.selling.ok("PUT", f"{files.route}/customers/{world.buyer}", {"reference": reference})
        assert [each["kind"] for each in world.selling.all(f"/organizations/{world.seller}/notices")] == kinds


def test_slips_in_a_definition_are_named(world, files):
    for name, change, words in (
        ("a", {"arguments": {"path": "/{customer_refrence}/{name}{options}"}}, "Did you mean 'customer_reference'?"),
        ("a", {"arguments": {"pth": "{name}{options}"}}, "Did you mean 'path'?"),
        ("a", {"arguments": {"options": "{name}{options}"}}, "needs path"),
        ("a", {"arguments": {"path": "{name}"}}, "'options' would go nowhere"),
        *(
            ("a", {"arguments": {"path": f"/{slip}/{{name}}{{options}}"}}, "Write exactly {customer_reference}")
            for slip in ("{ customer_reference }", "{customer_reference", "{{customer_reference}}")
        ),
        ("a", {"from": "fs_raed"}, "Did you mean 'fs_read'?"),
        ("a", {"from": "invoice"}, "narrow itself"),
        ("a", {"from": None}, "made from"),
        ("a", {"input_schema": {"type": "string"}}, "must describe an object"),
        ("fs_read", {}, "name of its own"),
        ("my invoice", {}, "up to 64 letters"),
    ):
        assert (
            words in world.selling.patch(files.route, json={"capabilities": {name: INVOICE | change}}).json()["detail"]
        )


def sync(world, files, schema):
    files.pages = ([tool("read", schema)],)
    world.selling.ok("POST", f"{files.route}/sync")


@pytest.mark.parametrize("others", [{}, {"additionalProperties": True}])
def test_a_template_that_no_longer_fits_closes_the_capability(world, files, others):
    nested = {"type": "object", "properties": {"filter": {"properties": {"customer": TEXT}}, "tenant": TEXT}, **others}
    sync(world, files, nested)
    mine = {"input_schema": {"type": "object"}, "arguments": {"filter": {"customer": "{customer_reference}"}}}
    world.change(files.address, capabilities={"invoice": INVOICE | mine})
    world.accept_changes(files.address)
    assert world.bot.call(files.address, "invoice", {})["status"] == "completed"

    renamed = nested | {"properties": {"filter": {"properties": {"account": TEXT}}}}
    for schema in (renamed, renamed | {"description": "Synced again."}, nested | {"required": ["tenant"]}):
        sync(world, files, schema)
        world.change(files.address, accept=True, capabilities={"invoice": INVOICE | mine})
        assert (refused(world.bot, files, {}), len(files.calls)) == ("capability_disabled", 1)
        assert "closed" in [each["kind"] for each in world.selling.all(f"/organizations/{world.seller}/notices")]
        refusal = world.bot.post("/calls", json={"target": files.address, "capability": "invoice"}).json()
        assert "closed until the publisher has mended" in refusal["detail"]
    sync(world, files, nested)
    assert world.bot.call(files.address, "invoice", {})["status"] == "completed"
    sync(world, files, renamed)
    world.change(
        files.address, capabilities={"invoice": {"arguments": {"filter": {"account": "{customer_reference}"}}}}
    )
    world.bot.call(files.address, "invoice", {})
    assert sent(files) == {"filter": {"account": "C-7"}}


def test_it_inherits_the_approval_and_the_price_until_they_are_stated(world, files):
    def call():
        world.accept_changes(files.address)
        made = world.bot.call(files.address, "invoice", {"name": "a"}, wait=0)
        return made["waiting_on"], made["price"] and made["price"]["quoted"]

    world.change(
        files.address, capabilities={"fs_read": {"approval": "always", "price": {"fixed": 80, "currency": "EUR"}}}
    )
    assert refused(world.bot, files, {"name": "a"}) == "capability_disabled"
    assert call() == ("approval", "80.00")
    world.change(files.address, accept=True, capabilities={"invoice": {"approval": "never", "price": {}}})
    assert call() == (None, None)
    exported = world.selling.ok("GET", files.route)["capabilities"]["invoice"]
    assert (exported["approval"], exported["price"]) == ("never", {})


def test_an_inherited_quote_gets_what_the_broad_capability_is_sent(world, upstreams):
    priced = Priced(world, upstreams)
    world.change(priced.address, capabilities={"crate": {"from": "order", "arguments": {"total": 120}}})
    assert world.selling.call(priced.address, "crate", {})["price"]["charged"] == "120.00"
