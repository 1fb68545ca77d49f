"""A publisher sets up a sandbox, a buyer rehearses an order, and the publisher lets them go live."""

from playwright.sync_api import expect

from tests.journeys.test_publisher import checked, fill, follow, press, says


def test_from_a_rehearsal_to_a_first_live_order(world, upstreams, new_page):
    site, sandbox = world.site, upstreams.shop()
    world.change(f"{world.seller}/desk-test", a2a={"url": sandbox.url})
    seller, buyer = (new_page(site.login_url(f"owner@{each}.example")) for each in (world.seller, world.buyer))

    def order(button):
        fill(buyer, "Quantity", "3")
        press(buyer, button)

    buyer.goto(f"{site.url}/agents/{world.desk}/playground?capability=order")
    follow(buyer, "Test")
    order("Send test call")
    checked(buyer, "It has no sandbox")
    seller.goto(f"{site.url}/agents/{world.desk}/activity/")
    checked(seller, "cannot take a test call to order")

    follow(seller, "Settings")
    follow(seller, "Change sandbox")
    seller.get_by_label("Another of your agents").check()
    press(seller, "Save changes")
    checked(seller, "Choose the agent.")
    seller.get_by_label("Which agent").select_option(f"{world.seller}/desk-test")
    press(seller, "Save changes")
    checked(seller, "The sandbox is saved.")
    seller.goto(f"{site.url}/agents/{world.desk}/publishing/customers/")
    fill(seller, "Organization", world.buyer)
    seller.get_by_label("Every call of theirs").check()
    press(seller, "Add customer")
    says(seller, "so it can start no real order")
    press(seller, "Accept and save")
    checked(seller, "Test mode")

    buyer.goto(f"{site.url}/agents/{world.desk}/")
    checked(buyer, "You are in test mode here.")
    follow(buyer, "Try order")
    order("Send test call")
    seller.goto(f"{site.url}/inbox/")
    expect(seller.locator("article .pill.test")).to_have_text("Test")
    press(seller, "Approve")
    expect(buyer.locator(".turn")).to_contain_text("done")
    follow(buyer, "View trace")
    checked(buyer, "This is a test call.")

    seller.goto(f"{site.url}/agents/{world.desk}/publishing/")
    seller.get_by_role("link", name="Go live").click()
    press(seller, "Go live")
    says(seller, "is live.")
    buyer.goto(f"{site.url}/agents/{world.desk}/")
    says(buyer, "your orders are real")
    follow(buyer, "Try order")
    says(buyer, "Calls here are real")
    order("Send call")
    world.selling.answer(world.selling.question(), "approve")
    expect(buyer.locator(".turn")).to_contain_text("done")
    assert sandbox.orders == world.shop.orders == [{"quantity": 3}]
