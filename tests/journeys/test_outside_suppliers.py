"""A buyer adds suppliers that are not listed, in the browser."""

from playwright.sync_api import expect

from tests.journeys.audit import audit
from tests.journeys.test_buyer import follow, press, says
from tests.support.apis import Api, body
from tests.support.priced import Priced
from tests.support.world import World


def add_supplier(page, site, url, token=""):
    page.goto(site.url)
    follow(page, "Add a supplier that is not listed")
    audit(page)
    page.get_by_label("The supplier's URL").fill(url)
    page.get_by_label("Token").fill(token)
    press(page, "Look it up")
    page.get_by_label("Name", exact=True).fill("Bolts and Co")
    page.get_by_label("Short name").fill("bolts")
    audit(page)
    press(page, "Add supplier")
    says(page, "Bolts and Co")
    expect(page).to_have_url(f"{site.url}/agents/{page.url.split('/')[4]}/bolts/bind/")
    audit(page)


def test_an_api_is_added_bound_and_removed(world, upstreams, new_page):
    order = {"operationId": "order", "requestBody": body({"quantity": {"type": "integer"}})}
    api, page = (
        Api(upstreams, {"/orders": {"post": order}}),
        new_page(world.site.login_url(f"owner@{world.buyer}.example")),
    )
    add_supplier(page, world.site, api.url, "hush")
    page.goto(f"{world.site.url}/agents/{world.buyer}.suppliers/bolts/settings/")
    says(page, "you state what each capability changes and costs")
    audit(page)
    follow(page, "Remove supplier")
    audit(page)
    page.get_by_label("Type bolts to confirm").fill("bolts")
    press(page, "Remove supplier")
    expect(page.locator("body")).to_contain_text("is removed")
    assert world.buying.all(f"/organizations/{world.buyer}/suppliers") == []


def test_what_one_site_shows_is_pasted_into_the_other(world, upstreams, new_page):
    listing, home = Priced(world, upstreams).address, World(world.site, world.shop, may_copy=True)
    there = new_page(world.site.login_url(f"owner@{world.buyer}.example"))
    there.goto(f"{world.site.url}/agents/{listing}/")
    follow(there, "Use from another site")
    there.get_by_label("are kept on our own site").check()
    audit(there)
    press(there, "Make the key")
    expect(there.locator("main pre").first).to_be_visible()
    audit(there)
    url, key = there.locator("main pre").all_text_contents()[:2]
    page = new_page(home.site.login_url(f"owner@{home.buyer}.example"))
    add_supplier(page, home.site, url, key)
    says(page, "EUR")
