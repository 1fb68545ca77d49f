"""The demo's story: an order crosses organizations, and its question reaches a person's browser."""

import csv
import re

import pytest
from playwright.sync_api import expect

from tests.journeys.audit import audit
from tests.support.services import until


@pytest.fixture
def demo(new_site):
    site = new_site(DATABASE_URL="").start("demo")
    site.env["DRIVETHRU_DATA_DIR"] += f"/demo-{site.port}"  # So that commands reach the demo's own database.
    return site


def printed_links(demo):
    """The buyer's sign-in link, then the seller's. Those of the two approvers follow them."""
    return until(lambda: len(links := re.findall(r"http\S+/login/\S+", demo.log())) == 4 and links[:2])


def stay(page):
    """Marks the document, so that `has_stayed` can tell that nothing loaded another."""
    page.wait_for_selector("body[data-live=on]")
    page.evaluate("window.stayed = true")


def has_stayed(page):
    return page.evaluate("window.stayed") is True


def last_turn(page):
    return page.locator(".turn").last


def test_two_people_play_it_through_without_a_reload(demo, new_page):
    buyer, seller = map(new_page, printed_links(demo))
    home = buyer.url
    seller.get_by_role("link", name="Inbox").first.click()
    expect(seller.get_by_text("Nothing needs your answer")).to_be_visible()
    stay(seller)

    buyer.get_by_label("Search the directory").fill("vests")
    buyer.get_by_role("button", name="Search").click()
    buyer.get_by_role("link", name="Order desk").click()
    expect(buyer.locator("main")).to_contain_text("Northwind Supply")
    expect(buyer.locator("main")).to_contain_text("Can't be undone")

    inbox = buyer.context.new_page()
    inbox.goto(f"{home}inbox/")
    stay(inbox)
    buyer.get_by_text("Follow the story").click()
    buyer.get_by_role("button", name="Acme's concierge").click()
    stay(buyer)
    expect(buyer.get_by_text("Calls here are real")).to_be_visible()
    audit(buyer)
    buyer.get_by_role("button", name="Order 20 hard hats").click()
    expect(last_turn(buyer)).to_contain_text("Order 1042 placed: 20 hard hats ship now. Total EUR 390.00.")
    expect(last_turn(buyer)).to_contain_text("Shipped")
    buyer.get_by_role("button", name="Order 100 safety vests").click()
    expect(buyer.locator(".question-price")).to_have_text(
        re.compile(r"1,250.00 EUR\s+The budget workwear has 4,610.00 EUR left")
    )
    audit(buyer)
    buyer.get_by_role("button", name="Approve").click()
    expect(last_turn(buyer)).to_contain_text("Waiting for Northwind Supply's approval")

    approval = seller.get_by_role("article")
    expect(approval).to_contain_text("acme/purchasing")
    expect(approval).to_contain_text("Outside caller")
    approval.get_by_role("button", name="Approve").click()

    card = buyer.locator(".question").filter(has_text="We are 40 short")
    expect(last_turn(buyer)).to_contain_text("northwind/orders is waiting for your answer")
    for shown in (card, inbox.get_by_role("article").filter(has_text="We are 40 short")):
        expect(shown.get_by_role("heading")).to_have_text("We are 40 short. How should we go on?")
        expect(shown.locator(".question-path")).to_contain_text(re.compile("acme/purchasing.*acme/concierge", re.S))
    audit(buyer)

    card.get_by_label("Backorder the rest").check()
    card.get_by_label("Always answer this way").check()
    expect(card).to_contain_text("When northwind/orders asks about stock-shortage")
    card.get_by_role("button", name="Send answer").click()
    expect(last_turn(buyer)).to_contain_text("Order 1043 placed: 60 safety vests ship now, and 40 are backordered")
    expect(inbox.locator("#inbox-count")).to_be_hidden()

    buyer.get_by_role("button", name="Order 40 steel-toe boots").click()
    buyer.get_by_role("button", name="Approve").click()
    expect(last_turn(buyer)).to_contain_text("Order 1044 placed: 25 steel-toe boots ship now, and 15 are backordered")
    expect(last_turn(buyer).get_by_text(re.compile("When northwind/orders asks .* answer Backorder"))).to_be_visible()
    expect(inbox.get_by_role("heading", name="short")).to_have_count(1)

    buyer.get_by_role("button", name="Order 60 safety goggles").click()
    expect(last_turn(buyer)).to_contain_text("Send the anti-fog goggles” to northwind/orders, for 540.00 EUR")
    expect(last_turn(buyer)).to_contain_text("only this answer is declined")
    expect(last_turn(buyer)).to_contain_text(
        "has 368.00 EUR left of 5,000.00 EUR for the month. Another 108.00 EUR would leave 260.00"
    )
    buyer.get_by_role("button", name="Approve").click()
    expect(last_turn(buyer)).to_contain_text("Total EUR 540.00")

    buyer.get_by_role("button", name="Give us quotes in euros").click()
    expect(last_turn(buyer)).to_contain_text("From now on we quote your organization in EUR")
    buyer.get_by_label("Message").fill("Quote 50 hard hats")
    buyer.get_by_label("Message").press("Enter")
    expect(last_turn(buyer)).to_contain_text("50 hard hats cost EUR 975.00")
    assert all(map(has_stayed, (buyer, seller, inbox)))

    other_customer = demo.client("albatross/dispatch@albatross.example")
    quote = other_customer.call("northwind/orders", "quote", {"item": "hard hats", "quantity": 50})
    assert "USD 1,072.50" in quote["result"]["text"]
    seller.goto(f"{home}agents/northwind/orders/playground?capability=quote")
    seller.get_by_label("Item").fill("hard hats")
    seller.get_by_label("Quantity").fill("50")
    seller.get_by_role("button", name="Send call").click()
    expect(last_turn(seller)).to_contain_text("50 hard hats cost USD 1,072.50")

    buyer.reload()
    expect(buyer.locator(".turn")).to_have_count(6)
    audit(buyer)

    buyer.get_by_role("navigation", name="Main").get_by_role("link", name="Spending").click()
    expect(buyer.locator("main")).to_contain_text("4,740.00 EUR of 5,000.00 EUR this month")
    audit(buyer)
    for page, words in ((buyer, "Bought from Northwind"), (seller, "Sold to Acme")):
        page.goto(f"{home}spending/statements/")
        expect(page.get_by_role("row", name=words)).to_contain_text("4,740.00 EUR")
        with page.expect_download() as file:
            page.get_by_role("link", name="Download CSV").click()
        lines = list(csv.DictReader(file.value.path().read_text("utf-8-sig").splitlines()))
        assert [(each["reference"], each["amount"]) for each in lines][::3] == [
            ("PO-7001", "390.00"),
            ("PO-7004", "540.00"),
        ]
    audit(seller)


def test_a_deal_needs_both_sides(demo, new_page):
    links = printed_links(demo)
    buyer, phone = new_page(links[0]), new_page(links[1], viewport={"width": 390, "height": 844})
    home = buyer.url

    def has_spent(words):
        page = buyer.context.new_page()
        page.goto(f"{home}spending/")
        expect(page.locator("main")).to_contain_text(f"{words} of 5,000.00 EUR")
        page.close()

    buyer.goto(f"{home}agents/acme/concierge/playground")
    buyer.get_by_label("Message").fill("Order 30 safety vests")
    buyer.get_by_label("Message").press("Enter")
    expect(last_turn(buyer)).to_contain_text("Total EUR 375.00")

    phone.get_by_text("Follow the story").click()
    phone.get_by_role("button", name="sell gloves by the box").click()
    phone.get_by_role("button", name="Send call").click()
    expect(last_turn(phone)).to_contain_text("Gloves now count in boxes")

    buyer.get_by_label("Message").fill("Order 2 work gloves")
    buyer.get_by_label("Message").press("Enter")
    expect(last_turn(buyer).locator("ins")).to_have_text("boxes of 10")
    audit(buyer)
    buyer.get_by_label("accept").check()
    buyer.get_by_role("button", name="Approve").click()
    expect(last_turn(buyer)).to_contain_text("2 boxes of work gloves ship now. Total EUR 95.00")

    buyer.goto(f"{home}inbox/")
    claim = buyer.get_by_role("article").filter(has_text="Pay 140.00 EUR in all")
    expect(claim).to_contain_text("adds EUR 45.00 of freight")
    audit(buyer)
    has_spent("470.00 EUR")
    claim.get_by_role("button", name="Accept").click()
    expect(buyer.locator("#inbox-count")).to_be_hidden()
    has_spent("515.00 EUR")

    buyer.goto(f"{home}spending/orders/")
    buyer.get_by_role("link", name="PO-7001").click()
    buyer.get_by_role("link", name="Report a problem").click()
    buyer.get_by_label("What is wrong").fill("Ten vests arrived torn.")
    buyer.get_by_label("The total that you should pay").fill("250")
    audit(buyer)
    buyer.get_by_role("button", name="Send to the supplier").click()
    expect(buyer.locator("main")).to_contain_text("Your claim is sent")
    stay(buyer)

    phone.goto(f"{home}inbox/")
    expect(phone.get_by_role("article")).to_contain_text("Ten vests arrived torn.")
    audit(phone)
    phone.get_by_role("button", name="Accept").click()
    expect(buyer.get_by_role("list", name="History")).to_contain_text("250.00 EUR")
    expect(buyer.get_by_role("button", name="Withdraw the claim")).to_be_hidden()
    assert has_stayed(buyer)
    audit(buyer)
    for page, words in ((buyer, "Bought from Northwind"), (phone, "Sold to Acme")):
        page.goto(f"{home}spending/statements/")
        expect(page.get_by_role("row", name=words)).to_contain_text("390.00 EUR")


def test_one_person_plays_both_parts_through_the_switcher(demo, new_page):
    page = new_page(printed_links(demo)[0], viewport={"width": 390, "height": 844})
    playground = f"{page.url}agents/acme/concierge/playground"
    page.goto(playground)
    page.get_by_role("button", name="Order 100 safety vests").click()
    page.get_by_role("button", name="Approve").click()
    page.get_by_role("button", name="Seller at Northwind 1 waiting").click()
    page.get_by_role("button", name="Approve").click()
    page.get_by_role("button", name="Buyer at Acme 1 waiting").click()
    expect(page.get_by_role("heading", name="We are 40 short")).to_be_visible()

    page.goto(playground)
    page.get_by_label("Ship what is in stock").check()
    page.get_by_role("button", name="Send answer").click()
    expect(last_turn(page)).to_contain_text("Order 1042 placed: 60 safety vests ship now. Total EUR 750.00.")
