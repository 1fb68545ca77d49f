"""With 700 ms added to each request, and with the keyboard alone, a form sends what is on the screen, once."""

import pytest
from playwright.sync_api import expect

from tests.journeys.audit import audit
from tests.support.old_mcp import OldServer, tool
from tests.support.services import until
from tests.support.upstreams import SHORTAGE

ORDER = {
    "type": "object",
    "properties": {
        "skus": {"type": "array", "items": {"type": "string"}, "default": ["vest", "cap"]},
        "note": {"type": "string", "default": ""},
        "tags": {"type": "array", "items": {"type": "string"}, "default": []},
        "day": {"type": "string", "format": "date"},
    },
}


class Keyboard:
    """A page on a slow network, whose person has no mouse."""

    def __init__(self, world, page):
        self.page, self.keys, self.url = page, page.keyboard, world.site.url
        self.network = page.context.new_cdp_session(page)
        self.network.send("Network.enable")

    def set_latency(self, milliseconds):
        speed = {"offline": False, "downloadThroughput": -1, "uploadThroughput": -1}
        self.network.send("Network.emulateNetworkConditions", speed | {"latency": milliseconds})

    def open(self, path):
        self.set_latency(0)  # The styles and scripts are not what is tested.
        self.page.goto(self.url + path) if path else self.page.reload()
        self.page.wait_for_selector("body[data-live=on]")
        self.set_latency(700)

    def tab_to(self, control):
        control.wait_for()
        for _ in range(150):
            if control.evaluate("each => each === document.activeElement"):
                return self
            self.keys.press("Tab")
        raise AssertionError(f"Tab never reaches {control}")

    def type(self, label, text):
        self.tab_to(self.page.get_by_label(label)).keys.type(text)

    def press(self, name, role="button", key="Enter"):
        self.tab_to(self.page.get_by_role(role, name=name).first).keys.press(key)


@pytest.fixture
def user(world, new_page):
    return Keyboard(world, new_page(world.site.login_url(f"owner@{world.buyer}.example")))


def test_the_playground_sends_the_rows_that_are_on_the_screen(world, upstreams, user):
    server, page = OldServer(upstreams, [tool("order", ORDER)]), user.page
    effects = {"erp_order": {"effect": "irreversible"}}
    world.change(f"{world.buyer}/erp", mcp_servers=[{"name": "erp", "url": server.url}], capabilities=effects)
    user.open(f"/agents/{world.buyer}/erp/playground?capability=erp_order")
    user.type("Day", "04")
    user.press("Add an item to Tags")
    user.type("Note", "not before Friday")
    expect(page.get_by_role("button", name="Remove item 1 of Tags")).to_be_visible()
    expect(page.get_by_label("Note")).to_have_value("not before Friday")
    assert page.get_by_label("Day").evaluate("each => [each.type, each.validity.badInput]") == ["date", True]
    user.tab_to(page.get_by_label("Day")).keys.type("04012031")
    user.type("Your own order number", "PO-7")
    user.press("Remove item 1 of Tags")
    expect(page.locator(".htmx-request")).to_have_count(0)

    user.press("Test", "link")
    expect(page.get_by_text("What you had typed is back")).to_be_visible()
    user.press("Live", "link")
    expect(page.get_by_text("Calls here are real")).to_be_visible()
    expect(page.get_by_label("Note")).to_have_value("not before Friday")
    audit(page)
    page.get_by_role("button", name="Remove item 2 of Skus").press("Enter")
    page.get_by_role("button", name="Remove item 1 of Skus").press("Enter")
    page.get_by_role("button", name="Send call").press("Enter")
    user.press("Edit and send again", "link")
    assert [each["arguments"] for _, each in server.calls] == [
        {"skus": [], "note": "not before Friday", "day": "2031-04-01"}
    ]
    expect(page.get_by_label("Your own order number")).to_have_value("PO-7")


def test_a_call_that_went_and_was_sent_again_leaves_no_draft_to_order_from(world, user):
    def lose_reply(route):
        route.fetch(max_redirects=0)
        route.abort()

    page, form = user.page, f"/agents/{world.front}/playground?capability=order"
    user.open(form)
    user.type("Quantity", "3")
    page.route("**/playground?*", lose_reply, times=1)
    user.press("Send call")
    expect(page.get_by_text("The site did not answer")).to_be_visible()
    user.type("Quantity", "4")
    user.press("Send call")
    expect(page.get_by_text("This one differs from it")).to_be_visible()
    user.press("Send call")
    expect(page.get_by_role("link", name="Edit and send again")).to_be_visible()
    user.open(form)
    expect(page.locator(".htmx-request")).to_have_count(0)
    expect(page.get_by_label("Quantity")).to_have_value("")
    assert until(lambda: world.shop.orders[1:]) and world.shop.orders == [{"quantity": 3}, {"quantity": 4}]


def test_the_chat_keeps_every_word_that_is_typed_while_a_message_is_sent(world, user):
    message = user.page.get_by_label("Message", exact=True)
    user.open(f"/agents/{world.front}/playground")
    user.tab_to(message).keys.type("Order vests\n")
    user.keys.type("do not ship before Friday", delay=90)
    expect(user.page.locator(".turn .prose")).to_have_count(1)
    expect(message).to_have_value("do not ship before Friday")
    user.open("")
    expect(message).to_have_value("do not ship before Friday")
    user.tab_to(message).keys.press("Enter")
    expect(user.page.locator(".turn .said")).to_contain_text(["Order vests", "do not ship before Friday"])
    expect(message).to_have_value("")
    user.open("")
    expect(message).to_have_value("")
    assert len(world.buying.all("/calls")) == 2


def test_several_at_once_decides_only_by_its_buttons_and_keeps_a_draft_to_its_own_group(world, user):
    def ask_twice(topic):
        for _ in range(2):
            world.buying.call(world.front, "echo", {"ask": SHORTAGE | {"topic": topic}})

    page = user.page
    world.change(world.purchasing, bindings=[{"drive_thru": world.desk, "confirm": ["echo"]}])
    ask_twice("first")
    ask_twice("second")
    calls = [world.bot.call(world.desk, "echo", {"n": n}, wait=0) for n in range(3)]
    user.open("/inbox/together/")
    user.press("Backorder the rest", "radio", "Space")
    for question in [each for each in world.buying.all("/questions") if each["topic"] == "first"]:
        world.buying.answer(question, "backorder")
    user.open("")
    expect(page.locator("[type=radio]:checked")).to_have_count(0)

    approvals = page.locator("form[id^=group-approvals]")
    user.tab_to(approvals.get_by_role("checkbox").first).keys.press("Enter")
    user.keys.press("Space")
    expect(approvals.get_by_role("status")).to_contain_text("2 ticked")
    audit(page)
    user.press("Approve those ticked")
    expect(page.get_by_text("Approved 2 calls.")).to_be_visible()
    assert [world.bot.read(each)["waiting_on"] for each in calls] == ["approval", None, None]


def test_switches_outlast_a_visit_to_a_price_and_a_sync_and_a_new_binding_a_reload(world, new_page):
    page = new_page(world.site.login_url(f"owner@{world.seller}.example"))
    page.goto(f"{world.site.url}/agents/{world.desk}/capabilities/")
    row = page.get_by_role("group", name="echo")
    row.get_by_label("Effect").select_option("irreversible")
    row.get_by_role("link", name="Set a price").click()
    page.get_by_role("link", name="Cancel").click()
    page.get_by_role("button", name="Sync now").click()
    expect(page.get_by_text("Synced the")).to_be_visible()
    expect(page.get_by_text("What you had typed is back")).to_be_visible()
    expect(row.get_by_label("Effect")).to_have_value("irreversible")

    page = new_page(world.site.login_url(f"owner@{world.buyer}.example"))
    page.goto(f"{world.site.url}/agents/{world.desk}/bind/")
    page.get_by_label("Guidance").fill("When vests run low.")
    page.reload()
    expect(page.get_by_label("Guidance")).to_have_value("When vests run low.")


def test_open_cards_follow_the_budget_and_leave_with_their_reader(world, new_page):
    world.set_price("echo", "100")
    world.change(world.purchasing, contacts=[f"member@{world.buyer}.example"])
    world.change(world.purchasing, bindings=[{"drive_thru": world.desk, "confirm": ["echo"]}])
    world.site.apply(
        {"slug": world.buyer, "budgets": [{"name": "work", "amount": "250", "currency": "EUR", "per": "day"}]}
    )
    for n in range(2):
        world.bot.call(world.desk, "echo", {"n": n}, wait=0)
    page = new_page(world.site.login_url(f"member@{world.buyer}.example"))
    page.goto(f"{world.site.url}/inbox/")
    page.wait_for_selector("body[data-live=on]")
    page.get_by_role("button", name="Approve").first.click()
    expect(page.locator("[data-budget]")).to_have_count(1)
    expect(page.locator("[data-budget]")).to_contain_text("has 150.00 EUR left")
    world.buying.ok("DELETE", f"/organizations/{world.buyer}/members/member@{world.buyer}.example")
    expect(page.get_by_text("no longer in this organization")).to_be_visible()
    expect(page.get_by_role("button", name="Approve")).to_have_count(0)
