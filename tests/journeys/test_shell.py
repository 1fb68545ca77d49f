"""What surrounds every page, and the pages for whoever runs the site."""

from playwright.sync_api import expect

from marketplace.demo import PEOPLE
from tests.journeys.audit import audit
from tests.support.upstreams import SHORTAGE
from tests.support.world import World


def owner_of(slug):
    return f"owner@{slug}.example"


def test_counts_are_live_and_catch_up_after_a_restart(new_site, new_page, shop):
    site = new_site(DEMO="on").start()
    world = World(site, shop)
    for slug, email in zip((world.buyer, world.seller), list(PEOPLE)[:2], strict=True):
        site.apply({"slug": slug, "members": [{"email": email, "role": "owner"}]})
    page = new_page(site.url)
    page.get_by_role("button", name="Seller at Northwind").click()
    expect(page.locator("#organization-menu")).to_contain_text(world.seller)
    page.goto(f"{site.url}/settings/")
    expect(page.locator("body")).to_have_attribute("data-live", "on")
    world.bot.call(world.desk, "order", {"quantity": 1}, wait=0)
    expect(page.locator("#inbox-count")).to_have_text("1")
    expect(page).to_have_title("(1) Members · Drive-Thru")

    expect(page.get_by_role("button", name="Seller at Northwind")).to_contain_text("1 waiting")
    page.get_by_text("Follow the story").click()
    audit(page)

    site.kill()
    expect(page.get_by_text("Reconnecting")).to_be_visible()
    site.start()
    world.bot.call(world.desk, "order", {"quantity": 1}, wait=0)
    expect(page.locator("#inbox-count")).to_have_text("2")
    expect(page.get_by_text("Reconnecting")).to_be_hidden()


def test_a_form_stays_with_its_organization_when_another_tab_switches(world, new_page):
    email, url = owner_of(world.seller), f"{world.site.url}/settings/organization/"
    world.site.apply({"slug": f"second-{world.tag}", "name": "Second", "members": [{"email": email, "role": "owner"}]})
    first = new_page(world.site.login_url(email))
    first.goto(url)
    other = first.context.new_page()
    other.goto(url)
    other.locator("#organization-menu").click()
    audit(other)
    other.get_by_role("button", name="Second").click()
    expect(other.locator("#organization-menu")).to_contain_text("Second")

    first.get_by_label("Name").fill("Renamed")
    first.get_by_role("button", name="Save changes").click()
    expect(first.get_by_text("The changes are saved.")).to_be_visible()
    assert world.selling.ok("GET", f"/organizations/{world.seller}")["name"] == "Renamed"
    expect(first.locator("#organization-menu")).to_contain_text("Renamed")


def test_staff_take_down_a_listing_and_suspend_an_organization(world, new_page):
    site, staff = world.site, f"member@{world.seller}.example"
    site.command("staff", staff)
    page = new_page(site.login_url(staff))

    def act(rows, name, action):
        page.goto(f"{site.url}/admin/{rows}/?q={name}")
        page.locator("input.action-select").check()
        page.get_by_label("Action:").select_option(action)
        page.get_by_role("button", name="Go").click()
        expect(page.get_by_text("Changed 1 of 1.")).to_be_visible()
        audit(page)

    asking = {"target": world.desk, "capability": "echo", "arguments": {"ask": SHORTAGE}}
    act("drivethru/listing", world.desk, "take_down")
    assert world.bot.refused("POST", "/calls", asking) == "not_found"
    publisher = new_page(site.login_url(owner_of(world.seller)))
    publisher.goto(f"{site.url}/settings/audit/")
    expect(publisher.get_by_text("Listing taken down")).to_be_visible()
    publisher.get_by_role("link", name="Notices 1").click()
    expect(publisher.locator(".notice")).to_contain_text("took down the listing")
    audit(publisher)
    publisher.get_by_role("button", name="Dismiss").click()
    expect(publisher.locator(".notice")).to_have_count(0)

    act("drivethru/listing", world.desk, "restore")
    call = world.bot.ok("POST", "/calls", asking)
    world.bot.question()
    act("accounts/organization", world.buyer, "suspend")
    assert world.selling.ended(call)["status"] == "canceled"
    assert world.bot.refused("GET", "/targets") == "unauthenticated"
    act("accounts/organization", world.buyer, "reinstate")
    assert world.bot.all("/targets")


def test_the_api_viewer_sends_a_request(world, new_page):
    page = new_page(f"{world.site.url}/api/")
    operation = page.locator(".opblock-get", has=page.locator('[data-path="/api/v1/targets"]'))
    expect(operation).to_be_visible()
    audit(page)
    page.get_by_role("button", name="Authorize", exact=True).click()
    page.locator(".auth-container input").fill(world.bot.key)
    page.locator(".auth-container button[type=submit]").click()
    page.locator(".auth-container").get_by_role("button", name="Close").click()
    operation.locator(".opblock-summary-control").click()
    operation.get_by_role("button", name="Try it out").click()
    operation.get_by_role("button", name="Execute").click()
    expect(operation.locator(".live-responses-table")).to_contain_text(world.desk)
    assert page.goto(f"{world.site.url}/no-such-page/").status == 404
    audit(page)
