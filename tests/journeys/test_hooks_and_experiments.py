"""An owner sets up a hook and an experiment in the browser."""

from playwright.sync_api import expect

from tests.delegation.test_experiments import Clerk
from tests.delegation.test_hooks import Erp
from tests.journeys.audit import audit
from tests.journeys.test_buyer import follow, press, says


def test_a_hook_is_added_and_shows_in_the_trace(world, upstreams, new_page):
    erp, page = Erp(world, upstreams, world.seller), new_page(world.site.login_url(f"owner@{world.seller}.example"))
    page.goto(f"{world.site.url}/agents/{world.desk}/automation/")
    follow(page, "Add hook")
    page.get_by_label("Name").fill("Credit check")
    page.get_by_label("order, when this agent serves it").check()
    page.get_by_label("What it does").select_option(f"{erp.address} book")
    page.get_by_label("Arguments").fill('{"amount": "{arguments.quantity}"}')
    press(page, "Add hook")
    says(page, "must only read")
    audit(page)
    page.get_by_label("What it does").select_option(f"{erp.address} credit")
    press(page, "Add hook")
    says(page, "Before order")
    refused = world.bot.call(world.desk, "order", {"quantity": 101})
    page.reload()
    says(page, "Refused it")
    audit(page)
    follow(page, f"Order from {world.purchasing}")
    expect(page).to_have_url(f"{world.site.url}/calls/{refused['id']}/")
    says(page, "The hook credit-check called")
    audit(page)


def test_an_experiment_is_started_given_feedback_and_adopted(world, upstreams, new_page):
    clerk, page = Clerk(world, upstreams), new_page(world.site.login_url(f"owner@{world.seller}.example"))
    home = f"{world.site.url}/agents/{clerk.address}"
    page.goto(f"{home}/editor/")
    follow(page, "Start one")
    page.get_by_label("Name", exact=True).fill("shorter")
    page.get_by_label("Percentage of new conversations").fill("100 %")
    press(page, "Start experiment")
    says(page, "Say what the trial changes")
    page.get_by_label("The trial's instructions").fill("Be brief.")
    audit(page)
    press(page, "Start experiment")
    says(page, "too few calls to tell")

    page.goto(f"{home}/playground")
    page.locator("textarea").fill("Hello")
    page.locator("#send").click()
    press(page, "Bad reply")
    page.get_by_label("A note for").fill("Too curt.")
    page.keyboard.press("Enter")
    expect(page.get_by_role("button", name="Change note")).to_be_visible()
    expect(page.get_by_role("button", name="Bad reply")).to_have_attribute("aria-pressed", "true")
    audit(page)

    page.goto(f"{home}/editor/experiment/")
    expect(page.get_by_role("row", name="Bad feedback")).to_contain_text("100%")
    audit(page)
    follow(page, "Adopt")
    press(page, "Adopt experiment")
    expect(page.get_by_label("Instructions", exact=True)).to_have_value("Be brief.")
