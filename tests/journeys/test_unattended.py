"""Setting a hosted agent up, having work start by itself, and being told with no page open."""

import json
import os
import subprocess

from playwright.sync_api import expect

from tests.journeys.audit import audit
from tests.support.documents import pdf, workbook
from tests.support.models import ScriptedModel, use
from tests.support.pushes import PushService
from tests.support.services import until
from tests.support.upstreams import SHORTAGE


def press(page, name):
    page.get_by_role("button", name=name).or_(page.get_by_role("link", name=name)).first.click()


def test_an_owner_teaches_an_agent_beside_its_playground_and_takes_a_change_back(world, upstreams, new_page):
    model = ScriptedModel(
        upstreams, [use("search_knowledge", query="vests"), lambda seen: seen.result["passages"][0]["text"]]
    )
    world.change(clerk := f"{world.seller}/clerk", model=model.manifest())
    page = new_page(world.site.login_url(f"owner@{world.seller}.example"))
    page.goto(f"{world.site.url}/agents/{clerk}/editor/")
    page.get_by_label("Playbook").fill("Backorder.")
    press(page, "Upload documents")
    files = {"returns.pdf": pdf("Vests come back within 30 days."), "scan.pdf": pdf("")}
    page.get_by_label("Files").set_input_files(
        [{"name": k, "mimeType": "application/pdf", "buffer": v} for k, v in files.items()]
    )
    audit(page)
    page.get_by_role("button", name="Upload").click()
    expect(page.get_by_role("status").first).to_contain_text("scan.pdf was not loaded. It has no text")
    expect(page.get_by_label("Playbook")).to_have_value("Backorder.")
    press(page, "Save changes")
    expect(page.get_by_text("Saved as revision 2.")).to_be_visible()
    beside = page.frame_locator("iframe")
    beside.get_by_label("Message").fill("How long?")
    press(beside, "Send")
    expect(beside.locator(".reply")).to_contain_text("within 30 days")
    audit(page)
    press(page, "2 revisions")
    press(page, "Revision 1")
    audit(page)
    press(page, "Restore revision 1")
    expect(page.get_by_text("Revision 1 is restored, as revision 3.")).to_be_visible()


def test_an_owner_sees_what_a_model_gets_of_a_workbook_and_what_was_left_out(world, upstreams, new_page):
    def upload(files, *, replace=False):
        page.goto(f"{editor}knowledge/upload/")
        chosen = [
            {"name": name, "mimeType": "application/octet-stream", "buffer": each} for name, each in files.items()
        ]
        page.get_by_label("Files").set_input_files(chosen)
        page.get_by_label("Replace a document").set_checked(replace)
        page.get_by_role("button", name="Upload").click()

    def hide(book):
        book["Costs"].sheet_state = "hidden"

    world.change(clerk := f"{world.seller}/clerk", model=ScriptedModel(upstreams, []).manifest())
    page = new_page(world.site.login_url(f"owner@{world.seller}.example"))
    editor = f"{world.site.url}/agents/{clerk}/editor/"
    rows = [("Code", "Item", "List", "Trade"), *((f"V-{n}", "<b>Vest</b>", None, n + 0.5) for n in range(400))]
    prices = workbook(hide, Prices=rows, Costs=[["secret"]])
    upload({"prices.xlsx": prices, "prices.csv": b"a,b"})
    expect(page.get_by_role("status").first).to_contain_text("the hidden sheet Costs")
    expect(page.get_by_role("status").first).to_contain_text("It would get the same name as prices.xlsx")
    upload({"old.xls": b"x", "prices.csv": b"a,b"})
    expect(page.get_by_role("alert").get_by_role("listitem")).to_contain_text(["as Excel (.xlsx)", "tick Replace"])
    upload({"prices.xlsx": prices}, replace=True)
    expect(page.get_by_role("status").first).to_contain_text("Replaced prices.")
    page.get_by_role("link", name="prices").first.click()
    expect(page.get_by_text("The model does not get these parts of the file: the hidden sheet Costs.")).to_be_visible()
    page.get_by_label("Text", exact=True).fill("Not saved yet.")
    press(page, "Next")
    passage = page.get_by_role("group", name="Passage 11")
    expect(passage.get_by_role("row").first.get_by_role("cell")).to_have_text(["Code", "Item", "List", "Trade"])
    expect(passage.get_by_role("row").last.get_by_role("cell")).to_contain_text(["V-", "<b>Vest</b>", "", ".5"])
    expect(page.get_by_label("Text", exact=True)).to_have_value("Not saved yet.")
    audit(page)


def test_a_buyer_adds_a_schedule_and_a_trigger_whose_sample_request_works(world, new_page):
    page = new_page(world.site.login_url(f"owner@{world.buyer}.example"), timezone_id="Europe/Berlin")
    page.goto(f"{world.site.url}/agents/{world.purchasing}/automation/")
    press(page, "Add schedule")
    page.get_by_label("Name").fill("Restock")
    page.get_by_label("What it does").select_option(f"{world.desk} order")
    page.get_by_label("Arguments").fill('{"quantity": "many"}')
    press(page, "Add schedule")
    expect(page.get_by_role("alert").first).to_contain_text("The arguments do not fit order")
    page.get_by_label("Arguments").fill('{"quantity": 4}')
    press(page, "Add schedule")
    expect(page.get_by_text("Weekdays at 06:00, Berlin")).to_be_visible()
    audit(page)
    press(page, "Run now")
    assert world.selling.question()["facts"] == {"quantity": 4}
    for scheme in ("Standard Webhooks", "As GitHub signs"):
        page.goto(f"{world.site.url}/agents/{world.purchasing}/automation/new-trigger/")
        page.get_by_label("Name").fill(scheme)
        page.get_by_label("What it does").select_option(f"{world.desk} echo")
        page.get_by_role("radio", name=scheme).check()
        press(page, "Add trigger")
        env = os.environ | {"SECRET": page.locator("#new-secret").inner_text()}
        press(page, "Done")
        sent = subprocess.run(["bash", "-ec", page.locator("#sample").inner_text()], env=env, capture_output=True)
        assert world.buying.ended({"id": json.loads(sent.stdout)["call_id"]})["status"] == "completed"
        expect(page.locator("#runs")).to_contain_text("Done")
    audit(page)


CLICK = """async () => {
    const [notification] = await registration.getNotifications();
    const opened = new Promise((resolve) => (clients.openWindow = resolve));
    dispatchEvent(Object.assign(new Event("notificationclick"), {notification, waitUntil() {}}));
    return opened;
}"""


def test_the_service_worker_shows_a_delivered_push_opens_its_card_and_withdraws_it(world, upstreams, browser, tmp_path):
    """The push service and the tap are stand-ins. The message that the site sent is handed to the real worker."""
    world.change(world.purchasing, hold_seconds=0)
    service, options = PushService(upstreams, world.site), {"permissions": ["notifications"]}
    context = browser.new_context(**options)
    context.add_init_script(f"PushManager.prototype.subscribe = async () => ({json.dumps(service.subscription)})")
    page = context.new_page()
    page.goto(world.site.login_url(f"owner@{world.buyer}.example"))
    page.goto(f"{world.site.url}/inbox/")
    tools, registrations = context.new_cdp_session(page), []
    tools.on("ServiceWorker.workerRegistrationUpdated", lambda news: registrations.extend(news["registrations"]))
    tools.send("ServiceWorker.enable")
    press(page, "Notify me")
    expect(page.locator("#notify")).to_have_text("Notifications are on for this device")
    assert not tools.send("Page.getAppManifest")["errors"]
    [worker] = context.service_workers

    def hand_over(number):
        message = json.dumps(until(lambda: service.received[number:])[0])
        to = {"origin": world.site.url, "registrationId": registrations[0]["registrationId"]}
        tools.send("ServiceWorker.deliverPushMessage", to | {"data": message})

    def shown():
        return worker.evaluate("async () => (await registration.getNotifications()).map((each) => each.body)")

    for number in range(2):
        world.bot.call(world.desk, "echo", {"ask": SHORTAGE}, wait=0)
        hand_over(number)
        assert until(shown) == [SHORTAGE["items"][0]["text"]]
        if number == 0:
            page.goto(worker.evaluate(CLICK))
            expect(page.locator(".question")).to_have_attribute("data-question", world.buying.question()["id"])
            until(lambda: not shown())
    world.buying.answer(world.buying.question(2), "partial")
    hand_over(2)
    until(lambda: not shown())
    assert worker.evaluate("caches.keys()") == []
    for path in ("together", "overview"):
        page.goto(f"{world.site.url}/inbox/{path}/")
        audit(page)
    context.close()
