"""A wholesaler with a REST API and a customer portal, and the buyer who connects to it."""

import json

from playwright.sync_api import expect

from tests.journeys.test_publisher import begin_adding, checked, fill, follow, press, says
from tests.support.apis import Api, OAuthServer, erp_paths
from tests.support.services import until


def test_six_of_five_hundred_operations_go_live_with_a_pin_and_a_narrow_one(world, upstreams, new_page):
    others = {f"/reports/{n}": {"get": {"operationId": f"report_{n}", "tags": ["Reports"]}} for n in range(497)}
    api, page = Api(upstreams, erp_paths() | others), new_page(world.site.login_url(f"owner@{world.seller}.example"))
    begin_adding(page, world.site, "REST API")
    fill(page, "OpenAPI document", api.url)
    press(page, "Look it up")
    says(page, "500 of 500 shown, 0 ticked")
    press(page, "Add agent")
    says(page, "Tick at least one operation.")
    page.get_by_label("Tag", exact=True).select_option("Orders")
    press(page, "Tick those shown")
    page.get_by_label("Tag", exact=True).select_option("")
    fill(page, "Search the operations", "GET stock")
    page.get_by_role("checkbox", name="/stock/{sku}").check()
    fill(page, "Search the operations", "reports/49")
    for number in (490, 491, 492):
        page.get_by_role("checkbox", name=f"/reports/{number}").check()
    checked(page, "8 of 500 shown, 6 ticked")
    page.reload()
    expect(page.get_by_label("OpenAPI document")).to_have_value(api.url)
    press(page, "Look it up")
    says(page, "500 of 500 shown, 6 ticked")
    press(page, "Add agent")

    press(page, "Switch all on")
    fill(page, "Arguments to pin (optional)", "customer")
    press(page, "Continue")
    checked(page, "Did you mean 'customer_id'?")
    fill(page, "Arguments to pin (optional)", "customer_id")
    press(page, "Continue")
    page.locator("form .button.primary").click()
    says(page, "ERP is live.")
    erp, route = f"{world.seller}/erp", f"/organizations/{world.seller}/agents/erp"
    assert len(world.selling.all(f"{route}/capabilities")) == 6
    assert world.buying.refused("POST", "/calls", {"target": erp, "capability": "get_orders"}) == "capability_disabled"
    world.selling.ok(
        "PUT", f"{route}/customers/{world.buyer}", {"reference": "R7", "arguments": {"customer_id": "C-7"}}
    )
    world.buying.call(erp, "get_orders")
    assert api.seen[-1].target == "/v1/orders?customer_id=C-7"

    page.goto(f"{world.site.url}/agents/{erp}/capabilities/")
    follow(page, "Make a narrow version of get_stock")
    for label, text in (("Name", "my_stock"), ("What a buyer gives", "item"), ("sku", "{customer_referenc}-{item}")):
        fill(page, label, text)
    press(page, "Add capability")
    checked(page, "Did you mean 'customer_reference'?")
    fill(page, "sku", "{customer_reference}-{item}")
    press(page, "Add capability")
    page.get_by_label("Publish My stock").check()
    press(page, "Save changes")
    checked(page, "The capabilities are saved.")
    world.buying.call(erp, "my_stock", {"item": "vest"})
    assert api.seen[-1].target == "/v1/stock/R7-vest"

    follow(page, "Settings")
    follow(page, "Edit api")
    press(page, "Choose operations")
    says(page, "6 ticked")
    page.get_by_role("checkbox", name="/reports/490").uncheck()
    press(page, "Save changes")
    says(page, "report_490 at")
    press(page, "Accept and save")
    says(page, "The REST API api is saved, with 5 operations.")


def test_a_buyer_connects_a_key_and_then_signs_in(world, upstreams, new_page, tmp_path):
    api, server, site = Api(upstreams), OAuthServer(upstreams), world.site
    seller, buyer = (new_page(site.login_url(f"owner@{each}.example")) for each in (world.seller, world.buyer))
    (tmp_path / "erp.json").write_text(json.dumps(api.document))
    seller.goto(f"{site.url}/agents/{world.desk}/settings/")
    follow(seller, "Add REST API")
    fill(seller, "Name", "erp")
    fill(seller, "Server", api.base)
    seller.get_by_text("Upload or paste the document instead").click()
    seller.locator("[type=file]").set_input_files(tmp_path / "erp.json")
    expect(seller.get_by_label("The document's text", exact=True)).not_to_be_empty()
    seller.get_by_text("Each customer's own login").click()
    seller.get_by_label("With a key of their own").check()
    fill(seller, "What to call it", "Your portal key")
    press(seller, "Add API")
    checked(seller, "3 ticked")
    press(seller, "Add API")
    says(seller, "Each customer connects a key of its own.")
    world.change(world.desk, drive_thru={"capabilities": ["erp_get_stock"]})

    buyer.goto(f"{site.url}/agents/{world.desk}/")
    checked(buyer, "Not connected")
    follow(buyer, "Try erp_get_stock")
    buyer.get_by_label("Sku").fill("vest")
    press(buyer, "Send call")
    with buyer.context.expect_page() as opened:
        buyer.get_by_role("link", name="Connect it").last.click()
    login = opened.value
    fill(login, "Your portal key", "a-fictional-key")
    press(login, "Connect")
    checked(login, "Your key is saved.")
    press(buyer, "Send call")
    until(lambda: api.seen)
    assert api.seen[0].headers["authorization"] == "Bearer a-fictional-key"

    follow(seller, "Edit erp")
    seller.get_by_text("Each customer's own login").click()
    seller.get_by_label("By signing in with OAuth").check()
    labels = {
        "Client ID": "client_id",
        "Client secret": "client_secret",
        "Authorization URL": "authorize_url",
        "Token URL": "token_url",
    }
    for label, key in labels.items():
        fill(seller, label, server.account[key])
    press(seller, "Save changes")
    checked(seller, f"The logins that {world.buyer} connected")
    press(seller, "Accept and save")
    says(seller, f"/agents/{world.desk}/accounts/erp/callback/")

    server.user = "buyer"
    login.reload()
    press(login, "Sign in to connect")
    checked(login, "You are signed in.")
    world.buying.call(world.desk, "erp_get_stock", {"sku": "vest"})
    assert server.user_of(api.seen[-1].headers) == "buyer"
    follow(login, "Disconnect")
    press(login, "Disconnect")
    says(login, "Not connected")
