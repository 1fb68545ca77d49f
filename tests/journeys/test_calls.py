"""The playground, the list of calls and the trace, in a browser."""

import base64
import json
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from tests.journeys.audit import audit
from tests.support.models import ScriptedModel, use
from tests.support.services import until
from tests.support.upstreams import SHORTAGE


@pytest.fixture
def visit(world, new_page):
    def open_as(organization, path, role="owner"):
        page = new_page(world.site.login_url(f"{role}@{organization}.example"))
        page.goto(world.site.url + path)
        page.wait_for_selector("body[data-live=on]")
        return page

    return open_as


def relay(target, arguments):
    return {"relay": {"target": target, "capability": "echo", "arguments": arguments}}


def test_an_upload_is_approved_and_arrives_byte_for_byte(world, visit):
    content = b"%PDF-1.7\r\n" + bytes(range(256)) * 300
    seller = visit(world.seller, "/inbox/")
    buyer = visit(world.buyer, f"/agents/{world.desk}/playground?capability=order")
    buyer.get_by_label("Quantity").fill("0")
    buyer.get_by_role("button", name="Send call").click()
    expect(buyer.get_by_label("Quantity")).to_have_accessible_description("Give 1 or more.")
    audit(buyer)

    buyer.get_by_label("Quantity").fill("3")
    buyer.get_by_text("Add a message or files").click()
    buyer.get_by_label("Files").set_input_files({"name": "bon é.pdf", "mimeType": "application/pdf", "buffer": content})
    buyer.get_by_role("button", name="Send call").dblclick()
    expect(buyer.locator(".turn")).to_contain_text("'s approval")

    with seller.expect_download() as download:
        seller.get_by_role("link", name="bon é.pdf").click()
    assert (download.value.suggested_filename, download.value.path().read_bytes()) == ("bon é.pdf", content)
    assert world.shop.received == []
    seller.get_by_role("button", name="Approve").click()

    expect(buyer.locator(".turn .prose")).to_have_text("done")
    (file,) = (part for part in world.shop.received[0].message["parts"] if "raw" in part)
    assert (file["filename"], file["mediaType"]) == ("bon é.pdf", "application/pdf")
    assert base64.b64decode(file["raw"]) == content
    assert len(world.buying.all("/calls")) == 1


def test_an_owner_finds_a_chain_watches_it_and_cancels_it(world, visit):
    page = visit(world.buyer, "/calls/")
    expect(page.get_by_text("No calls yet")).to_be_visible()
    audit(page)
    world.change(world.front, hold_seconds=0)
    world.change(world.purchasing, hold_seconds=0)
    world.buying.call(world.front, message="Good morning")
    script = relay(world.purchasing, relay(world.desk, {"ask": SHORTAGE, "hold": True}))
    root = world.buying.call(world.front, "echo", script, message="Restock the lanterns", wait=0)
    question = world.buying.question()

    page.reload()
    expect(page.locator(".call-list > li")).to_have_count(4)
    audit(page)
    page.get_by_label("Search calls").fill("LANTERNS")
    page.get_by_label("Status").select_option("Waiting")
    page.get_by_role("button", name="Search").click()
    expect(page.locator(".call-list > li")).to_have_count(1)
    page.get_by_role("link", name=f"{world.front}: echo").click()

    expect(page.locator(".outcome")).to_contain_text(f"{world.desk} is waiting for your answer.")
    expect(page.get_by_text("own steps are private")).to_have_count(1)
    page.locator(".call-row").first.click()
    audit(page)
    world.buying.answer(question, "backorder")
    expect(page.get_by_text(f"Answered by owner@{world.buyer}.example: Backorder the rest")).to_be_visible()
    expect(page.locator(".call-row .pill")).to_have_text(["Running"] * 3)
    expect(page.get_by_text("Restock the lanterns")).to_be_visible()

    page.get_by_role("button", name="Cancel call").click()
    expect(page.locator(".call-row .pill")).to_have_text(["Canceled"] * 3)
    assert world.buying.read(root)["status"] == "canceled"


def test_chat_keeps_a_draft_while_it_waits_and_can_be_canceled(world, visit):
    page = visit(world.buyer, f"/agents/{world.front}/playground/", "member")
    message = page.get_by_label("Message")
    message.fill("ask")
    message.press("Enter")
    page.get_by_label("Backorder the rest").check()
    message.fill("And another thing")
    message.press("Enter")
    expect(page.get_by_text("That does not answer the question above")).to_be_visible()
    expect(message).to_have_value("And another thing")
    expect(page.get_by_label("Backorder the rest")).to_be_checked()

    page.get_by_role("button", name="Cancel call").click()
    expect(page.locator(".turn")).to_contain_text(f"The call to {world.front} was canceled by its caller.")
    page.get_by_label("Attach files").set_input_files({"name": "list.txt", "mimeType": "text/plain", "buffer": b"rope"})
    page.get_by_role("button", name="Send", exact=True).click()
    expect(page.locator(".turn").nth(1).get_by_role("link", name="list.txt")).to_be_visible()
    expect(message).to_have_value("")

    thread = urlsplit(page.url)
    page.get_by_role("link", name="New conversation").click()
    expect(page.locator(".turn")).to_have_count(0)
    colleague = visit(world.buyer, f"{thread.path}?{thread.query}")
    expect(colleague.locator(".turn")).to_have_count(2)
    expect(colleague.get_by_text("you can only read it")).to_be_visible()
    expect(colleague.locator("#composer")).to_have_count(0)


def test_text_streams_and_what_came_during_an_outage_is_caught_up(world, new_page):
    page, lines, is_down = new_page(), [], False

    def carry(line):
        if is_down:
            line.close()
        else:
            lines.append(line)
            line.connect_to_server()

    page.route_web_socket("**/ws/v1/events*", carry)
    page.goto(world.site.login_url(f"owner@{world.buyer}.example"))
    page.goto(f"{world.site.url}/agents/{world.front}/playground?capability=echo")
    script = {"ask": SHORTAGE, "chunks": ["**Half** a ", "<i>reply</i>"], "hold": True}
    page.get_by_label("Arguments").fill(json.dumps(script))
    page.get_by_role("button", name="Send call").click()
    page.get_by_label("Backorder the rest").check()
    expect(page.locator("#inbox-count")).to_have_text("1")
    page.get_by_role("button", name="Send answer").click()
    expect(page.locator("[data-stream]")).to_have_text("**Half** a <i>reply</i>")

    is_down = True
    lines[-1].close()
    expect(page.get_by_text("Reconnecting")).to_be_visible()
    world.shop.release()
    until(lambda: world.buying.all("/calls?status=completed"))
    is_down = False
    expect(page.locator(".turn .prose")).to_have_text("Half a <i>reply</i>")
    expect(page.locator(".turn .prose strong")).to_have_text("Half")


def test_a_hosted_agent_shows_its_tools_its_posts_and_its_peers_side(world, upstreams, visit):
    task = use("start_task", target=world.purchasing, capability="echo", arguments={"hold": True})
    model = ScriptedModel(upstreams, [task, "I have asked purchasing.", "Purchasing is done."])
    helper = f"{world.buyer}/helper"
    world.change(helper, model=model.manifest(), connections=[{"agent": "purchasing"}])
    page = visit(world.buyer, f"/agents/{helper}/playground")
    page.get_by_label("Message").fill("Restock, please")
    page.get_by_label("Message").press("Enter")
    expect(page.locator("[data-posted]")).to_contain_text("I have asked purchasing.")
    expect(page.locator("[data-stream]")).to_be_hidden()
    page.get_by_text("Used the tool start_task").click()
    expect(page.locator("details[open]")).to_contain_text(world.purchasing)

    world.shop.release()
    expect(page.locator(".turn")).to_contain_text("300 tokens in")
    expect(page.locator(".reply").last).to_contain_text("Purchasing is done.")
    page.get_by_text(f"{helper} called echo").click()
    audit(page)
    page.get_by_role("link", name=f"Open {world.purchasing}'s side").click()
    expect(page.get_by_role("navigation", name="Conversations")).to_contain_text(f"{helper} · Agent")
    expect(page.get_by_text("you can only read it")).to_be_visible()
