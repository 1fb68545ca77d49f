"""The day of someone who answers, in Chromium."""

import base64
import re
from pathlib import Path

from playwright.sync_api import expect

from tests.journeys.audit import audit
from tests.support.services import until
from tests.support.upstreams import SHORTAGE
from tests.support.world import World

PHONE = {"viewport": {"width": 390, "height": 844}, "has_touch": True}
BACKORDER = {"action": {"selected": ["backorder"]}}
DELIVERY = {
    "topic": "delivery-details",
    "items": [
        {
            "id": "days",
            "text": "Which days suit you?",
            "multiple": True,
            "allow_other": True,
            "options": [{"id": "mon", "label": "Monday"}, {"id": "tue", "label": "Tuesday"}],
        },
        {"id": "dock", "text": "Which dock?", "required": False, "options": [{"id": "a", "label": "Dock A"}]},
        {"id": "name", "text": "Who signs for it?"},
    ],
}
HOLD_THE_SOCKET = """() => {
    const Real = WebSocket;
    window.WebSocket = class { close() {} };
    window.reconnect = () => { window.WebSocket = Real; dispatchEvent(new Event("online")); };
}"""
RECORD_NOTIFICATIONS = """
    document.hasFocus = () => false;
    window.notified = [];
    window.Notification = class {
        static permission = "granted";
        static requestPermission = async () => "granted";
        constructor(title, {body}) { notified.push(`${title}: ${body}`); }
        close() {}
    };
"""


def visit(world, new_page, organization, role="owner", path="/inbox/", **options):
    page = new_page(world.site.login_url(f"{role}@{organization}.example"), **options)
    page.goto(world.site.url + path)
    expect(page.locator("body")).to_have_attribute("data-live", "on")
    return page


def ask(world, question=SHORTAGE):
    return world.bot.call(world.desk, "echo", {"ask": question}, wait=0)


def order(world, quantity, **more):
    return world.bot.call(world.desk, "order", {"quantity": quantity, "lines": [{"sku": "VEST-L"}]}, wait=0, **more)


def answers(world, call):
    return world.bot.ended(call)["result"]["data"]["answers"]


def press(where, name):
    where.get_by_role("button", name=name, exact=True).click()


def top(card):
    return card.evaluate("card => card.getBoundingClientRect().top + scrollY")


def test_the_answerers_day_on_a_phone(new_site, shop, new_page):
    site = new_site().start()
    world = World(site, shop)
    page = visit(world, new_page, world.buyer, **PHONE)
    cards = page.locator(".question")
    expect(page.get_by_text("Nothing needs your answer")).to_be_visible()
    audit(page)

    first = ask(world)
    world.bot.ok("POST", f"/questions/{world.bot.question()['id']}/escalate", {"note": "Not my call."})
    for words in (f"With you because {world.purchasing} passed it on", "Not my call.", "the call fails in 7 days"):
        expect(cards.first).to_contain_text(words)
    expect(page).to_have_title(re.compile(r"^\(1\)"))
    cards.first.locator("label", has_text="Backorder the rest").tap()
    cards.first.get_by_role("button", name="Send answer").tap()
    expect(cards.first).to_contain_text("Answered by you")
    assert answers(world, first) == [BACKORDER]

    world.change(world.purchasing, hold_seconds=0)
    ask(world)
    taken = world.buying.question()
    delivery, card = ask(world, DELIVERY), cards.nth(2)
    card.get_by_label("Monday").check()
    card.get_by_label("Something else").check()
    card.get_by_label("Your answer to: Which days").fill("Any Friday")
    place = top(card)

    # The page cannot reconnect until it has missed both an answer and a new question.
    page.evaluate(HOLD_THE_SOCKET)
    site.kill()
    expect(page.get_by_text("Reconnecting")).to_be_visible()
    site.start()
    world.buying.answer(taken, "partial")
    missed = ask(world)
    world.buying.question(2)
    expect(cards).to_have_count(3)
    page.evaluate("reconnect()")
    expect(cards).to_have_count(4)
    expect(cards.nth(1)).to_contain_text("Answered by you")
    assert top(card) == place

    press(card, "Send answer")
    expect(card.get_by_role("alert")).to_contain_text("Who signs for it: Write your answer.")
    audit(page)
    card.get_by_label("Your answer to: Who signs").fill("Robin")
    page.keyboard.press("Control+Enter")
    assert answers(world, delivery) == [
        {"days": {"selected": ["mon"], "other": "Any Friday"}, "name": {"other": "Robin"}}
    ]

    cards.last.get_by_label("Backorder the rest").check()
    cards.last.get_by_label("Always answer this way").check()
    wording = "“We are {short_by} short. How should we go on?”"
    rule = f"When {world.desk} asks about stock-shortage {wording} and short_by is at most 40, answer Backorder"
    expect(cards.last).to_contain_text(rule)
    press(cards.last, "Send answer")
    assert answers(world, missed) == [BACKORDER]
    assert answers(world, ask(world, SHORTAGE)) == [BACKORDER]

    cards.last.get_by_role("link", name="standing answer").click()
    expect(page.locator(".rules")).to_contain_text("Used once")
    page.get_by_role("link", name="Edit").click()
    expect(page.get_by_label("Backorder the rest")).to_be_checked()
    expect(page.get_by_label("Value").first).to_have_value("40")
    page.get_by_label("Value").first.fill("100")
    audit(page)
    press(page, "Save rule")
    expect(page.locator(".rules")).to_contain_text("short_by is at most 100, answer Backorder the rest")
    press(page, "Expire now")
    expect(page.locator(".rules")).to_contain_text("Expired")
    page.get_by_role("link", name="Delete").click()
    press(page, "Delete rule")
    expect(page.get_by_text("No standing answers")).to_be_visible()
    audit(page)
    page.get_by_role("link", name="Add an answer").click()
    expect(page.get_by_role("link", name="We are 40 short")).to_be_visible()
    audit(page)
    page.goto(f"{site.url}/inbox/closed/")
    expect(cards).to_have_count(4)
    audit(page)


def test_a_deputy_answers_and_a_question_is_forwarded(world, new_page):
    world.change(world.purchasing, hold_seconds=0)
    owner, deputy = (f"{role}@{world.buyer}.example" for role in ("owner", "member"))
    away, standing_in = (visit(world, new_page, world.buyer, role) for role in ("owner", "member"))
    theirs, mine = away.locator(".question").last, standing_in.locator(".question").last

    forwarded = ask(world)
    theirs.get_by_label("Ship what is in stock").check()
    press(theirs, "Forward")
    theirs.get_by_label("Colleague").select_option(deputy)
    theirs.get_by_label("Note for them").fill("You know this supplier.")
    press(theirs, "Forward to them")
    expect(theirs).to_contain_text(f"Forwarded to {deputy}")
    expect(mine).to_contain_text(f"{owner}: You know this supplier.")
    press(mine, "Decline")
    expect(theirs).to_contain_text(f"Declined by {deputy}")
    expect(theirs.get_by_label("Ship what is in stock")).not_to_be_checked()
    expect(theirs.get_by_role("button", name="Send answer")).to_be_hidden()
    assert answers(world, forwarded) == ["declined"]

    members = [{"email": owner, "role": "owner", "away_until": "2099-01-01", "deputy": deputy}]
    world.site.apply({"slug": world.buyer, "members": members})
    call = ask(world)
    expect(mine).to_contain_text(f"With you because you are standing in for {owner}")
    expect(mine.get_by_label("Always answer this way")).to_have_count(0)
    mine.get_by_label("Backorder the rest").focus()
    standing_in.keyboard.press("Space")
    standing_in.keyboard.press("Enter")
    expect(theirs).to_contain_text(f"Answered by {deputy}")
    assert answers(world, call) == [BACKORDER]


def test_a_rejection_with_a_note_then_a_standing_approval_with_a_limit(world, new_page):
    pdf = b"%PDF-1.7 \xff\x00 a fictional order"
    files = [{"name": "po.pdf", "media_type": "application/pdf", "base64": base64.b64encode(pdf).decode()}]
    call = order(world, 500, message="<b>Urgent</b>", files=files)
    page = visit(world, new_page, world.seller, path=f"/inbox/{world.selling.question()['id']}/")
    card = page.locator(".question").last
    for words in (world.purchasing, "Outside caller", "Can't be undone", "<b>Urgent</b>", "500", "VEST-L"):
        expect(card).to_contain_text(words)
    with page.expect_download() as download:
        card.get_by_role("link", name="po.pdf").click()
    assert Path(download.value.path()).read_bytes() == pdf
    card.get_by_text("Add a note").click()
    audit(page)
    card.get_by_label("Note", exact=True).fill("Over your credit limit.")
    press(card, "Reject")
    expect(card).to_contain_text("Rejected by you")
    assert "Over your credit limit." in world.bot.ended(call)["error"]["message"]

    page.goto(f"{world.site.url}/inbox/")
    call = order(world, 5)
    card.get_by_label("Always answer this way").check()
    expect(card).to_contain_text("calls order and quantity is 5 and lines.*.sku is VEST-L, approve.")
    card.get_by_label("Test").first.select_option("is at most")
    card.get_by_label("Value").first.fill("10")
    page.keyboard.press("Enter")
    expect(card).to_contain_text("quantity is at most 10")
    audit(page)
    press(card, "Approve")
    assert world.bot.ended(call)["status"] == "completed"

    card.get_by_role("link", name="standing approval").click()
    page.get_by_role("link", name="Edit").click()
    press(page, "Add a total")
    totals = page.get_by_role("group", name="Most in total")
    totals.get_by_label("Name").fill("quantity")
    totals.get_by_label("Value").fill("12")
    page.get_by_label("Count limits per").select_option("Month")
    audit(page)
    press(page, "Save rule")
    expect(page.locator(".rules")).to_contain_text("0 of 12 in quantity this month")
    assert world.bot.ended(order(world, 8))["status"] == "completed"
    page.reload()
    expect(page.locator(".rules")).to_contain_text("8 of 12 in quantity this month")
    audit(page)
    page.get_by_role("link", name="Add an approval").click()
    page.get_by_role("link", name="Calls that it makes").click()
    expect(page.get_by_label("Whom it calls")).to_be_visible()
    audit(page)
    order(world, 8)
    page.goto(f"{world.site.url}/inbox/")
    expect(card).to_contain_text("limit of 12 for quantity a month: 8 is spent")
    assert [each["quantity"] for each in world.shop.orders] == [5, 8]


def test_a_long_inbox_notifies_pages_and_offers_the_usual_answer(world, new_page):
    world.change(world.purchasing, hold_seconds=0)
    page = visit(world, new_page, world.buyer, path="/inbox/closed/")
    expect(page.get_by_text("Nothing is closed yet")).to_be_visible()
    page.add_init_script(RECORD_NOTIFICATIONS)
    page.get_by_role("link", name="Waiting").click()
    expect(page.locator("body")).to_have_attribute("data-live", "on")
    cards = page.locator(".question")
    ask(world)
    expect(cards).to_have_count(1)
    press(page, "Notify me")
    for _ in range(24):
        ask(world)
    expect(page.get_by_role("button", name="Show more (5)")).to_be_visible()
    expect(cards).to_have_count(20)
    assert page.evaluate("notified") == [f"{world.desk} needs your answer: {SHORTAGE['items'][0]['text']}"] * 24

    for question in world.buying.all("/questions")[:3]:
        world.buying.answer(question, "partial")
    press(page, "Show more (2)")
    expect(cards).to_have_count(25)
    expect(cards.last).to_contain_text("The last three times, the answer was “Ship what is in stock”")
    press(cards.last, "Make it a rule")
    expect(cards.last).to_contain_text("answer Ship what is in stock.")
    press(cards.last, "Send answer")
    assert until(lambda: world.buying.all(f"/organizations/{world.buyer}/agents/purchasing/standing-answers"))
