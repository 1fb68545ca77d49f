"""What was typed and attached survives every mishap, in a browser."""

import re

import pytest
from playwright.sync_api import expect

from tests.journeys.audit import audit
from tests.support.old_mcp import OldServer, tool
from tests.support.services import until

LINE = {"type": "object", "properties": {"sku": {"type": "string"}, "price": {"type": "number"}}, "required": ["sku"]}
ORDER = {
    "type": "object",
    "properties": {"lines": {"type": "array", "items": LINE}, "day": {"type": "string", "format": "date"}},
    "required": ["lines"],
}


@pytest.fixture
def page(world, new_page):
    return new_page(world.site.login_url(f"owner@{world.buyer}.example"))


def go(world, page, path):
    page.goto(world.site.url + path)
    page.wait_for_selector("body[data-live=on]")


def attach(page, name):
    page.locator("[type=file]").set_input_files({"name": name, "mimeType": "text/plain", "buffer": name.encode()})


def files_received(world):
    return [part["filename"] for part in until(lambda: world.shop.received)[-1].message["parts"] if "raw" in part]


def lose_reply(route):
    """The site gets the request, and the browser gets nothing."""
    if route.request.method != "POST":
        return route.continue_()
    route.fetch(max_redirects=0)
    route.request.frame.page.context.clear_cookies(name="saved")
    return route.abort()


def test_a_nested_order_is_entered_by_keyboard_and_comes_back_after_a_reload(world, upstreams, page):
    server = OldServer(upstreams, [tool("order", ORDER)])
    world.change(f"{world.buyer}/erp", mcp_servers=[{"name": "erp", "url": server.url}])
    go(world, page, f"/agents/{world.buyer}/erp/playground?capability=erp_order")
    keys, skus, add = (
        page.keyboard,
        page.get_by_label("Sku", exact=True),
        page.get_by_role("button", name="Add an item"),
    )
    skus.fill("dropped")
    for number, sku in enumerate((" vest", "cap"), 1):
        add.press("Enter")
        expect(skus.nth(number)).to_be_focused()
        keys.type(sku)
    page.get_by_label("Price").last.fill("12,50")
    held = []
    page.route("**/playground?*", lambda route: held.append(route), times=1)
    add.press("Enter")
    page.get_by_label("Price").nth(1).press_sequentially("1")
    held[0].continue_()
    expect(skus).to_have_count(4)
    keys.type("5")  # What was typed meanwhile is kept, and so is the place.
    page.get_by_role("button", name="Remove item 4").press("Enter")
    expect(skus).to_have_count(3)
    page.get_by_role("button", name="Remove item 1").press("Enter")
    expect(skus).to_have_count(2)
    expect(add).to_be_focused()
    page.reload()
    expect(skus).to_have_count(2)
    expect(skus.first).to_have_value(" vest")
    page.get_by_label("Day").press_sequentially("04")
    page.get_by_role("button", name="Send call").press("Enter")
    expect(page.get_by_role("alert").first).to_contain_text("Day: That date was incomplete")
    audit(page)
    page.get_by_label("Day").fill("2031-04-01")
    page.get_by_role("button", name="Send call").press("Enter")
    expect(page.locator(".turn")).to_be_in_viewport()
    expect(page.get_by_role("button", name="Send call")).to_have_count(0)
    meant = {"lines": [{"sku": " vest", "price": 15}, {"sku": "cap", "price": 12.5}], "day": "2031-04-01"}
    assert [params["arguments"] for _, params in until(lambda: server.calls)] == [meant]
    page.get_by_role("link", name="Edit and send again").press("Enter")
    expect(page.get_by_label("Price").last).to_have_value("12.5")


def test_files_and_text_outlive_an_error_a_proxy_a_reload_and_a_sign_in(world, page):
    go(world, page, f"/agents/{world.front}/playground?capability=order")
    send, quantity = page.get_by_role("button", name="Send call"), page.get_by_label("Quantity")
    quantity.fill("0")
    page.get_by_text("Add a message or files").click()
    for name in ("one.txt", "two.txt", "wrong.txt"):
        attach(page, name)
    page.get_by_role("button", name="Remove wrong.txt").click()
    send.click()
    expect(page.get_by_role("alert").first).to_contain_text("Give 1 or more")
    quantity.fill("3")
    page.route("**/playground?*", lambda route: route.fulfill(status=502, body="<h1>Bad gateway</h1>"), times=1)
    send.click()
    expect(page.get_by_text("The site did not answer")).to_be_visible()
    expect(quantity).to_have_value("3")
    page.reload()
    expect(quantity).to_have_value("3")
    page.context.clear_cookies(name="sessionid")
    send.click()
    page.wait_for_url(re.compile("/accounts/login/.*playground"))
    page.goto(world.site.login_url(f"owner@{world.buyer}.example"))
    go(world, page, f"/agents/{world.front}/playground?capability=order")
    expect(quantity).to_have_value("3")
    expect(page.get_by_role("button", name="Remove two.txt")).to_be_visible()
    send.click()
    assert files_received(world) == ["one.txt", "two.txt"] and world.shop.orders == [{"quantity": 3}]


@pytest.mark.parametrize("then", ["reload", "send again"])
def test_after_a_lost_reply_the_page_shows_the_call_that_did_go(world, page, then):
    go(world, page, f"/agents/{world.front}/playground?capability=order")
    page.get_by_label("Quantity").fill("3")
    page.route("**/playground?*", lose_reply, times=1)
    page.get_by_role("button", name="Send call").click()
    expect(page.get_by_text("The site did not answer")).to_be_visible()
    page.reload() if then == "reload" else page.get_by_role("button", name="Send call").click()
    expect(page.get_by_text("Your first call did go")).to_be_visible()
    expect(page.locator(".turn .prose")).to_have_text("done")
    assert world.shop.orders == [{"quantity": 3}]


def test_a_plain_form_comes_back_with_back_but_not_afresh_and_makes_one_key(world, page):
    name = page.get_by_label("Name")
    go(world, page, "/settings/keys/new/")
    name.fill("Abandoned")
    page.get_by_role("link", name="Cancel").click()
    page.go_back()
    expect(name).to_have_value("Abandoned")
    go(world, page, "/calls/")
    go(world, page, "/settings/keys/new/")
    expect(name).to_have_value("")
    name.fill("Nightly")
    page.route("**/keys/new/", lose_reply, times=1)
    name.press("Enter")
    page.wait_for_url("chrome-error://*/")
    go(world, page, "/settings/keys/new/")
    expect(name).to_have_value("Nightly")
    audit(page)
    name.press("Enter")
    key = page.locator("pre").first.inner_text()
    page.reload()
    expect(page.locator("pre").first).to_have_text(key)
    go(world, page, "/settings/keys/")
    expect(page.locator(".name", has_text="Nightly")).to_have_count(1)
    go(world, page, "/settings/keys/new/")
    expect(name).to_have_value("")


def test_a_draft_holds_no_secret_and_signing_out_ends_it_in_every_tab(world, page):
    def drafts(tab):
        return tab.evaluate("JSON.stringify({...sessionStorage})")

    other = page.context.new_page()
    go(world, other, "/settings/keys/new/")
    other.get_by_label("Name").fill("Abandoned")
    go(world, page, "/settings/manifest/")
    page.get_by_label("Manifest", exact=True).fill("token: hush-in-a-manifest")
    go(world, page, f"/agents/{world.front}/settings/servers/")
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    page.locator("[name=name]").fill("stock")
    page.locator("[name=url]").fill("https://stock.example/mcp?key=hush-in-a-url")
    page.locator("[name=headers]").fill("X-Key: hush-in-a-header")
    assert ("stock" in drafts(page), "hush" in drafts(page), "Abandoned" in drafts(other)) == (True, False, True)
    page.evaluate("document.querySelector('[action=\"/accounts/logout/\"]').requestSubmit()")
    page.get_by_role("link", name="Sign in").first.wait_for()
    until(lambda: "draft" not in drafts(other))
    assert "draft" not in drafts(page)


def test_states_and_lists_follow_what_happens_elsewhere(world, page):
    go(world, page, "/calls/")
    world.bot.call(world.desk, "echo", {"hold": True}, wait=0)
    expect(page.locator(".call-list .pill")).to_have_text("Running")
    world.shop.release()
    expect(page.locator(".call-list .pill")).to_have_text("Done")
    go(world, page, f"/agents/{world.purchasing}/")
    desk = f"/organizations/{world.seller}/agents/desk"
    world.selling.ok("DELETE", f"{desk}/drive-thru")
    expect(page.get_by_text("No longer available", exact=True)).to_be_visible()
    audit(page)
    world.selling.ok("PATCH", desk, {"drive_thru": {"live": True}})
    expect(page.get_by_text("no longer available")).to_have_count(0)
