"""A publisher prices an order, a buyer sets a budget, and the publisher follows the order up."""

from playwright.sync_api import expect

from tests.journeys.test_publisher import checked, fill, follow, press, says
from tests.support.priced import Priced


def test_a_price_a_budget_an_update_and_a_settlement(world, upstreams, new_page):
    priced, site = Priced(world, upstreams), world.site
    world.buying.ok("DELETE", f"/organizations/{world.buyer}/budgets/work")
    seller, buyer = (new_page(site.login_url(f"owner@{each}.example")) for each in (world.seller, world.buyer))
    seller.goto(f"{site.url}/agents/{priced.address}/capabilities/")
    follow(seller, "Set a price for look")
    seller.get_by_label("A fixed price").check()
    fill(seller, "Amount", "1.250")
    fill(seller, "Currency", "eur")
    press(seller, "Save changes")
    checked(seller, "Do you mean 1250 or 1.25?")
    fill(seller, "Amount", "0,02")
    press(seller, "Save changes")
    says(seller, f"is paused for {world.purchasing} until they accept")
    press(seller, "Accept and save")
    says(seller, "0.02 EUR a call")
    seller.goto(f"{site.url}/agents/{priced.address}/publishing/edit/")
    seller.get_by_text("More settings").click()
    fill(seller, "Quota of calls", "1,000")
    press(seller, "Save changes")
    says(seller, "1,000 calls a day")

    buyer.goto(f"{site.url}/agents/{priced.address}/")
    says(buyer, "Up to 1,000 calls a day")
    buyer.goto(f"{site.url}/spending/")
    checked(buyer, "No budgets yet")
    follow(buyer, "See your spending rules")
    follow(buyer, "New budget")
    for label, text in (
        ("Name", "workwear"),
        ("Amount", "5 000"),
        ("Currency", "Euro"),
        ("Most for one call (optional)", "500"),
    ):
        fill(buyer, label, text)
    press(buyer, "Add budget")
    checked(buyer, "is not a currency")
    fill(buyer, "Currency", "EUR")
    press(buyer, "Add budget")
    says(buyer, "0.00 EUR of 5,000.00 EUR this month")
    done, lost = priced.order("390", reference="PO-7"), priced.order("100", then="lose", reference="<b>PO-8")
    follow(buyer, "Overview")
    checked(buyer, "490.00 EUR of 5,000.00 EUR")
    expect(buyer.get_by_role("heading", level=2).first).to_have_text("Waiting to be settled")
    follow(buyer, "Edit workwear")
    fill(buyer, "Amount", "6000")
    press(buyer, "Save changes")
    says(buyer, "A budget is raised.")
    press(buyer, "Accept and save")
    says(buyer, "490.00 EUR of 6,000.00 EUR")

    follow(buyer, "Orders")
    fill(buyer, "Order number", "po-7")
    press(buyer, "Find")
    expect(buyer.locator(".order-list > li")).to_have_count(1)
    checked(buyer, "390.00 EUR")
    buyer.locator(".order-list a").click()
    buyer.wait_for_selector("body[data-live=on]")
    seller.goto(f"{site.url}/calls/{done['id']}/")
    follow(seller, "Post an update")
    for label, text in (
        ("Status (optional)", "shipped"),
        ("What has happened", "One box."),
    ):
        fill(seller, label, text)
    press(seller, "Post update")
    says(buyer, "Shipped")
    for typed in ("38050", "380,50"):
        follow(seller, "Change the amount")
        fill(seller, "New total in EUR", typed)
        fill(seller, "Why", "One was missing.")
        press(seller, "Change the amount")
    checked(seller, "The order goes from 390.00 EUR to 380.50 EUR.")
    checked(buyer, "38,050.00 EUR")
    assert priced.spent() == "490.00"
    press(seller, "Accept and save")
    checked(buyer, "380.50 EUR")
    expect(buyer.get_by_role("link", name="Decide")).to_be_hidden()

    seller.goto(f"{site.url}/notices/")
    says(seller, "say whether order <b>PO-8 (100.00 EUR) was placed")
    seller.goto(f"{site.url}/spending/")
    follow(seller, f"Settle the order from {world.purchasing}")
    seller.get_by_label("It was placed").check()
    checked(seller, "<b>PO-8")
    press(seller, "Settle")
    checked(seller, "is settled: it was placed")
    assert (world.bot.read(lost)["price"]["charged"], priced.spent()) == ("100.00", "480.50")
