"""An owner writes a tier, an admin orders in the playground, and two others sign."""

from playwright.sync_api import expect

from tests.delegation.test_approval_tiers import Company
from tests.journeys.test_publisher import checked, fill, follow, press, says
from tests.support.services import until


def test_from_a_tier_to_two_signatures(world, upstreams, new_page):
    acme, site = Company(world, upstreams), world.site
    owner, lead, finance, chief = (
        new_page(site.login_url(acme.email(each))) for each in ("owner", "lead", "finance", "chief")
    )
    owner.goto(f"{site.url}/spending/rules/")
    follow(owner, "New tier")
    for label, text in (("For an order over", "5 000"), ("Currency", "eur"), ("How many of them must sign", "3")):
        fill(owner, label, text)
    for name in ("finance", "chief"):
        owner.get_by_label(acme.email(name)).check()
    press(owner, "Add tier")
    checked(owner, "needs 3 signatures, and lists only 2")
    fill(owner, "How many of them must sign", "2")
    press(owner, "Add tier")
    says(owner, "Until now, the tier over 1,000.00 EUR asked for")
    press(owner, "Accept and save")
    says(owner, "An order over 5,000.00 EUR needs the signatures of")
    fill(owner, "At which supplier", acme.priced.address)
    fill(owner, "For how much", "6000")
    press(owner, "Show what would happen")
    checked(owner, "Order for 6,000.00 EUR would wait for approval")

    lead.goto(f"{site.url}/agents/{acme.priced.address}/playground?capability=order")
    press(lead, "Edit as JSON")
    arguments = lead.get_by_placeholder("As JSON")
    expect(arguments).to_have_count(1)
    arguments.fill('{"total": "700"}')
    press(lead, "Get a quote")
    checked(lead, "This order would leave 999,300.00 EUR")
    arguments.fill('{"total": "7000"}')
    expect(lead.locator("#quote")).not_to_contain_text("700.00 EUR")
    press(lead, "Get a quote")
    says(lead, "It needs an approval on your side")
    assert acme.owner.all("/orders") == acme["lead"].all("/orders") == []
    press(lead, "Place order for 7,000.00 EUR")
    says(lead, "0 of 2 signatures")

    for page in (finance, chief):
        page.goto(f"{site.url}/inbox/")
        page.wait_for_selector("body[data-live=on]")
    press(finance, "Approve")
    checked(finance, "Signed by you")
    expect(finance.get_by_role("button", name="Approve")).to_have_count(0)
    expect(finance.locator("#inbox-count")).to_be_hidden()
    for page in (chief, lead):
        says(page, f"Signed by {acme.email('finance')}")
    press(chief, "Approve")
    says(finance, f"Approved by you and {acme.email('chief')}")
    expect(finance.locator("main")).not_to_contain_text("1 of 2 signatures")
    says(lead, f"Approved by {acme.email('finance')} and {acme.email('chief')}")
    until(lambda: acme.priced.orders)
    assert len(acme.priced.orders) == 1
