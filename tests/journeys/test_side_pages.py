"""The pages that no other journey passes through."""

from playwright.sync_api import expect

from tests.journeys.audit import audit


def test_an_agents_forms_and_confirmations(world, new_page):
    site = world.site
    visits = {
        world.buyer: [
            *(f"{world.front}/{page}" for page in ("connections/purchasing/", "connections/purchasing/remove/")),
            *(f"{world.front}/settings/{page}/" for page in ("about", "people", "webhook", "runtime", "servers")),
            f"{world.front}/settings/delete/",
        ],
        world.seller: [f"{world.desk}/publishing/{page}/" for page in ("edit", "withdraw", "customers", "invitations")],
    }
    for organization, paths in visits.items():
        page = new_page(site.login_url(f"owner@{organization}.example"))
        for path in paths:
            assert page.goto(f"{site.url}/agents/{path}").ok, path
            audit(page)


def test_a_form_that_has_expired_says_so(site, new_page):
    page = new_page(f"{site.url}/accounts/login/")
    page.context.clear_cookies()
    page.evaluate("document.querySelector('main form').submit()")
    expect(page.get_by_role("heading", name="This page has expired")).to_be_visible()
    audit(page)


def test_the_admins_front_page_and_one_row(world, new_page):
    site, staff = world.site, f"member@{world.buyer}.example"
    site.command("staff", staff)
    page = new_page(site.login_url(staff))
    page.goto(f"{site.url}/admin/")
    audit(page)
    page.goto(f"{site.url}/admin/drivethru/listing/?q={world.desk}")
    page.get_by_role("link", name=world.desk).click()
    expect(page.get_by_text("Taken down:")).to_be_visible()
    audit(page)
