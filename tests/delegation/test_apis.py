"""REST APIs as capabilities, on a running site."""

import asyncio
import base64
import json
from typing import Annotated

import pytest
import yaml
from fastapi import FastAPI, Form, Header, HTTPException, UploadFile
from pydantic import BaseModel, Field
from starlette.responses import HTMLResponse, JSONResponse, PlainTextResponse, RedirectResponse, Response

from tests.support.apis import TEXT, Api, body, parameter
from tests.support.proxies import Cutter
from tests.support.services import listens, until


def publish(world, entry, names, **listing):
    """As a new agent of the seller's, to which the buyer's purchasing is bound."""
    address = f"{world.seller}/erp"
    world.change(address, apis=[{"name": "erp", **entry}], drive_thru={"capabilities": names, **listing})
    world.change(world.purchasing, bindings=[{"drive_thru": address, "capabilities": names}])
    return address


def capabilities(world):
    return {each["name"]: each for each in world.selling.all(f"/organizations/{world.seller}/agents/erp/capabilities")}


def refusal(world, **entry):
    reply = world.selling.post(
        f"/organizations/{world.seller}/agents", json={"slug": "bad", "apis": [{"name": "a", **entry}]}
    )
    assert reply.status_code in (400, 403), reply.text
    return reply.json()["detail"]


def test_a_fastapi_service_takes_an_order(world, upstreams):
    app, orders = FastAPI(), []

    class Line(BaseModel):
        sku: str
        quantity: int = Field(gt=0)

    class Order(BaseModel):
        customer_id: str
        lines: list[Line]
        note: str | None = None

    @app.post("/customers/{customer_id}/orders", operation_id="order", status_code=201)
    def order(customer_id: str, order: Order, idempotency_key: Annotated[str, Header()]):
        if order.lines[0].sku == "gone":
            raise HTTPException(409, "We no longer sell that.")
        orders.append((customer_id, order.model_dump(), idempotency_key))
        return {"number": len(orders)}

    @app.post("/scans", operation_id="scan")
    async def scan(file: UploadFile, title: Annotated[str, Form()]):
        return [title, file.filename, (await file.read()).decode()]

    pinned = [{"organization": world.buyer, "arguments": {"customer_id": "C-7"}}]
    erp = publish(world, {"url": f"{upstreams.mount(app)}/openapi.json"}, ["erp_order", "erp_scan"], customers=pinned)
    lines = [{"sku": "vest", "quantity": 3}]
    call = world.bot.call(erp, "erp_order", {"body": {"lines": lines}}, wait=0)
    question = world.selling.question()
    assert orders == []
    world.selling.answer(question, "approve")
    assert world.bot.ended(call)["result"]["data"] == {"number": 1}
    assert orders == [("C-7", {"customer_id": "C-7", "lines": lines, "note": None}, call["id"])]
    for wrong in ({"body": {"lines": [{"sku": "a", "quantity": 0}]}}, {"body": {"lines": lines, "customer_id": "C-8"}}):
        assert (
            world.bot.refused("POST", "/calls", {"target": erp, "capability": "erp_order", "arguments": wrong})
            == "invalid_arguments"
        )

    gone = {"customer_id": "x", "body": {"customer_id": "x", "lines": [{"sku": "gone", "quantity": 1}]}}
    error = world.selling.call(erp, "erp_order", gone)["error"]
    assert (error["code"], "We no longer sell that." in error["message"]) == ("upstream_error", True)
    file = {"name": "é.txt", "media_type": "text/plain", "base64": base64.b64encode(b"hi").decode()}
    assert world.selling.call(erp, "erp_scan", {"title": "T"}, files=[file])["result"]["data"] == ["T", "é.txt", "hi"]


def test_our_own_api_can_be_published_and_takes_an_order(world):
    entry = {"url": f"{world.site.url}/api/v1/schema", "token": world.selling.key, "prefix": ""}
    assert (
        "left out"
        not in world.site.run(
            "apply",
            world.site.manifest(world.organization(world.seller, {"slug": "erp", "apis": [{"name": "erp", **entry}]})),
        ).err
    )
    start = next(name for name, each in capabilities(world).items() if each["operation"] == "POST /api/v1/calls")
    erp = publish(world, entry, [start])
    order = {"target": world.desk, "capability": "order", "arguments": {"quantity": 2}, "wait": 20}
    call = world.bot.call(erp, start, order, wait=0)
    world.selling.answer(world.selling.question(), "approve")
    assert world.bot.ended(call)["result"]["data"]["status"] == "completed"
    assert len(world.shop.orders) == 1


def test_a_pin_fills_every_place_and_a_value_stays_a_value(world, upstreams):
    places = [parameter("account", each) for each in ("path", "query", "header")]
    others = [
        parameter("sku", "path"),
        parameter("X-Note", "header"),
        parameter("key", "query"),
        parameter("x-key", "header"),
    ]
    operation = {"operationId": "put", "parameters": [*places, *others], "requestBody": body({"account": TEXT})}
    api = Api(upstreams, {"/{account}/{sku}": {"put": operation}})
    entry = {"url": api.url, "query": {"key": "hush/hush"}, "headers": {"X-Key": "header-hush"}}
    erp = publish(world, entry, ["erp_put"], customers=[{"organization": world.buyer, "arguments": {"account": "C 7"}}])
    world.change(erp, capabilities={"erp_put": {"effect": "write"}})
    [offered] = next(each for each in world.bot.all("/targets") if each["target"] == erp)["capabilities"]
    assert list(offered["input_schema"]["properties"]) == ["sku", "X-Note", "body"]

    api.reply = lambda seen: PlainTextResponse(f"No: {seen.target} {seen.headers['x-key']}", 422)
    error = world.bot.call(erp, "erp_put", {"sku": "a/b?c#d%2F"})["error"]
    [seen] = api.seen
    assert seen.target == "/v1/C%207/a%2Fb%3Fc%23d%252F?account=C%207&key=hush%2Fhush"
    assert (seen.headers["account"], seen.body) == ("C 7", b'{"account":"C 7"}')
    assert "hush" not in error["message"]
    assert api.fetches[0].target == "/openapi.json?key=hush%2Fhush"
    for wrong in ({"sku": ""}, {"sku": "."}, {"sku": ".."}, {"sku": "a", "X-Note": "a\nb"}, {"sku": "a", "key": "b"}):
        assert (
            world.bot.refused("POST", "/calls", {"target": erp, "capability": "erp_put", "arguments": wrong})
            == "invalid_arguments"
        )
    assert len(api.seen) == 1
    assert "hush" not in json.dumps(world.selling.ok("GET", f"/organizations/{world.seller}"))


def test_replies_of_each_kind_and_redirects(world, upstreams):
    api = Api(upstreams)
    erp = publish(world, {"url": api.url}, ["erp_get_stock"])

    def result(reply, name="erp_get_stock", **arguments):
        api.reply, api.seen[:] = reply if callable(reply) and not isinstance(reply, Response) else lambda _: reply, []
        call = world.selling.call(erp, name, arguments or {"sku": "a"})
        return call["error"] or call["result"]["parts"]

    assert result(Response(b'{"n": 0.12345678901234567891}', media_type="application/hal+json")) == [
        {"data": {"n": "0.12345678901234567891"}}
    ]
    assert result(Response("é".encode("latin-1"), media_type="text/csv; charset=latin-1")) == [{"text": "é"}]
    assert result(Response(b"{oops", media_type="application/json")) == [{"text": "{oops"}]
    assert result(Response(status_code=204)) == []
    named = {"Content-Disposition": 'attachment; filename="../i.pdf"'}
    assert result(Response(b"%PDF", 200, named, "application/pdf")) == [
        {"file": {"name": "i.pdf", "media_type": "application/pdf", "base64": "JVBERg=="}}
    ]
    assert "idempotency-key" not in api.seen[0].headers
    assert "Not yours" in result(JSONResponse({"detail": "Not yours"}, 403))["message"]
    assert world.selling.all(f"/organizations/{world.seller}/notices") == []

    def moved(seen):
        return JSONResponse(1) if seen.target == "/new" else RedirectResponse(f"{api.base}/new")

    assert result(moved) == [{"data": 1}]
    order = {"customer_id": "c", "sku": "a"}
    assert (result(moved, "erp_place_order", **order)["code"], len(api.seen)) == ("upstream_error", 1)
    deep = Response(b"[" * 200 + b"]" * 200, media_type="application/json")
    assert result(deep, "erp_place_order", **order) == [{"text": "[" * 200 + "]" * 200}]


def test_nothing_in_a_document_makes_us_dial_another_origin(world, upstreams):
    elsewhere, api = Api(upstreams), Api(upstreams)
    other = elsewhere.base.replace("127.0.0.1", "localhost")
    api.document["paths"] |= {
        "/far": {"servers": [{"url": other}], "get": {"operationId": "far"}},
        "/ref": {"get": {"operationId": "ref", "parameters": [{"$ref": f"{other}/p.json"}]}},
        "/item": {"$ref": f"{other}/item.json"},
        other.replace("http://", "@"): {"get": {"operationId": "at"}},
    }
    entry = {"slug": "erp", "apis": [{"name": "erp", "url": api.url}]}
    warnings = world.site.run("apply", world.site.manifest(world.organization(world.seller, entry))).err
    assert all(
        words in warnings
        for words in ("'far' (GET /far) was left out", "p.json is in another", "/item was left", "'at'")
    )
    assert list(capabilities(world)) == ["erp_get_stock", "erp_get_orders", "erp_place_order"]
    api.reply = lambda _: RedirectResponse(f"{other}/x")
    assert "redirect" in world.selling.call(f"{world.seller}/erp", "erp_get_stock", {"sku": "a"})["error"]["message"]

    api.document["servers"] = [{"url": other}]
    assert "give it as the server" in refusal(world, url=api.url)
    document, api.document = api.document, RedirectResponse(f"{other}/openapi.json")
    assert "redirects to http://localhost" in refusal(world, url=api.url)
    assert (elsewhere.seen, elsewhere.fetches) == ([], [])

    api.document = document
    world.change(f"{world.seller}/erp", apis=[{"name": "erp", "server": f"{other}/v9/", "token": "for-the-api"}])
    assert world.selling.call(f"{world.seller}/erp", "erp_far")["status"] == "completed"
    assert (elsewhere.seen[0].target, elsewhere.seen[0].headers["authorization"]) == ("/v9/far", "Bearer for-the-api")
    assert "authorization" not in api.fetches[-1].headers


def test_choosing_syncing_and_fresh_consent(world, upstreams):
    api = Api(upstreams)
    assert "Did you mean 'get_stock'?" in refusal(world, url=api.url, operations=["get_stok"])
    erp = publish(world, {"url": api.url, "operations": ["get_stock", " get  /orders"]}, ["erp_get_stock"])
    assert {name: (each["operation"], each["effect"]) for name, each in capabilities(world).items()} == {
        "erp_get_stock": ("GET /stock/{sku}", "read"),
        "erp_get_orders": ("GET /orders", "read"),
    }
    del api.document["paths"]["/orders"]["get"]
    api.document["paths"]["/stock/{sku}"]["get"]["parameters"].append(parameter("site", "query", required=True))
    world.selling.ok("POST", f"/organizations/{world.seller}/agents/erp/sync")
    assert capabilities(world)["erp_get_orders"]["gone"]
    request = {"target": erp, "capability": "erp_get_stock", "arguments": {"sku": "a", "site": "b"}}
    assert world.bot.refused("POST", "/calls", request) == "capability_disabled"
    assert [each["kind"] for each in world.buying.all(f"/organizations/{world.buyer}/notices")] == ["paused"]
    world.change(erp, apis=[{"name": "erp", "operations": ["TAG: orders"]}])
    assert [(name, each["effect"]) for name, each in capabilities(world).items() if not each["gone"]] == [
        ("erp_place_order", "irreversible")
    ]
    world.selling.ok("DELETE", f"/organizations/{world.seller}/agents/erp/apis/erp")
    assert capabilities(world) == {}


def test_a_file_is_kept_and_only_the_command_line_reads_one(world, upstreams):
    api, file = Api(upstreams), world.site.folder / f"{world.tag}.openapi.yaml"
    file.write_text(yaml.safe_dump(api.document))
    erp = publish(world, {"file": file.name, "server": api.base}, ["erp_get_stock"])
    assert "Only the command line" in refusal(world, file=str(file), server=api.base)
    assert "needs a server" in refusal(world, document=file.read_text())
    file.unlink()
    world.selling.ok("POST", f"/organizations/{world.seller}/agents/erp/sync")
    exported = world.selling.ok("GET", f"/organizations/{world.seller}/agents/erp")
    assert exported["apis"] == [{"name": "erp", "server": api.base, "document": yaml.safe_dump(api.document)}]
    assert world.selling.ok("POST", f"/organizations/{world.seller}/preview", {"agents": [exported]})["results"] == []
    assert world.bot.call(erp, "erp_get_stock", {"sku": "a"})["status"] == "completed"
    pasted = {"name": "erp", "document": json.dumps(api.document).replace("get_stock", "look")}
    world.selling.ok("PATCH", f"/organizations/{world.seller}/agents/erp", {"apis": [pasted]})
    assert capabilities(world)["erp_look"]["operation"] == "GET /stock/{sku}"


def test_what_cannot_be_imported_is_named(world, upstreams):
    api = Api(upstreams, {f"/r{n}": {"get": {}} for n in range(1001)})
    assert "1,001 capabilities, and the limit is 1,000. Choose some" in refusal(world, url=api.url)
    for reply, words in (
        (HTMLResponse("<html>Swagger UI"), "page of HTML"),
        (Response(status_code=404), "HTTP 404"),
        (Response(status_code=401), "wants a credential"),
        (Response(b" " * (20 * 2**20 + 1)), "over 20 MB"),
        (JSONResponse({"openapi": "3.1.0"}), "lists no operation"),
    ):
        api.document = reply
        assert words in refusal(world, url=api.url)
    twins = {"slug": "twins", "apis": [{"name": "a", "url": api.url}], "mcp_servers": [{"name": "a", "url": api.url}]}
    assert "already the name" in world.selling.post(f"/organizations/{world.seller}/agents", json=twins).text


@pytest.mark.slow
def test_the_largest_sample_imports_and_its_pages_open(world, upstreams, samples):
    api = Api(upstreams)
    api.document = Response((samples / "openapi/inventree.yaml").read_bytes())
    world.change(f"{world.seller}/erp", apis=[{"name": "erp", "url": api.url, "server": api.base}])
    assert len(capabilities(world)) == 648
    pages = world.site.signed_in(f"owner@{world.seller}.example")
    assert pages.get(f"/agents/{world.seller}/erp/capabilities/").text.count('class="toggle-row"') == 648
    assert world.selling.call(f"{world.seller}/erp", "erp_part_list", {"limit": 5})["status"] == "completed"
    assert api.seen[0].target == "/api/part/?limit=5"


def test_a_post_with_no_body_has_no_content_type(world, upstreams):
    api = Api(upstreams, {"/cancel": {"post": {"operationId": "cancel"}}})
    assert world.selling.call(publish(world, {"url": api.url}, ["erp_cancel"]), "erp_cancel")["status"] == "completed"
    assert ("content-type" in api.seen[0].headers, api.seen[0].body) == (False, b"")


def test_an_order_that_is_still_being_placed_is_waited_for_and_sent_again_byte_for_byte(world, upstreams):
    order = {"operationId": "order", "parameters": [parameter("Idempotency-Key", "header")]}
    api = Api(upstreams, {"/orders": {"post": order | {"requestBody": body({"sku": TEXT}, [], "multipart/form-data")}}})
    replies = [JSONResponse({"number": 1}), *[JSONResponse({}, 409, {"Retry-After": "0"})] * 2, JSONResponse({}, 504)]
    api.reply = lambda _: replies.pop()
    world.change(
        erp := publish(world, {"url": api.url}, ["erp_order"]), capabilities={"erp_order": {"idempotent": True}}
    )
    call = world.selling.call(erp, "erp_order", {"sku": "a"})
    assert (call["error"], call["result"]["data"], len(api.seen)) == (None, {"number": 1}, 4)
    assert len({(each.body, each.headers["content-type"], each.headers["idempotency-key"]) for each in api.seen}) == 1


def test_a_pin_must_fit_and_goes_in_the_type_that_the_schema_wants(world, upstreams):
    fields = {"account": {"type": "integer"}, "code": TEXT | {"pattern": "^[0-9]+$"}, "flag": {}}
    api = Api(upstreams, {"/orders": {"post": {"operationId": "order", "requestBody": body(fields)}}})
    erp = publish(world, {"url": api.url}, ["erp_order"])
    world.change(erp, capabilities={"erp_order": {"effect": "write"}})

    def pinning(**pins):
        return {"drive_thru": {"customers": [{"organization": world.buyer, "arguments": pins}]}}

    for name in ("account", "code"):
        reply = world.selling.patch(f"/organizations/{world.seller}/agents/erp", json=pinning(**{name: "AB 12"}))
        assert f"The pin for {name} does not fit" in reply.json()["detail"]
    for flag in (1, True):
        world.change(erp, accept=True, **pinning(account="10742", code=77, flag=flag))
        assert world.bot.call(erp, "erp_order")["status"] == "completed"
        assert sorted(json.loads(api.seen[-1].body).items()) == [("account", 10742), ("code", "77"), ("flag", flag)]
        assert f'"flag":{json.dumps(flag)}'.encode() in api.seen[-1].body


def test_a_server_that_took_no_connection_is_back_once_it_gives_its_document_again(world, upstreams):
    api, own_url = Api(upstreams), upstreams.url
    proxy = Cutter(upstreams)
    front, upstreams.url = upstreams.url, own_url
    erp = publish(world, {"url": api.url.replace(own_url, front)}, ["erp_get_stock"])

    def buyers_notices():
        return [each["kind"] for each in world.buying.all(f"/organizations/{world.buyer}/notices")]

    upstreams.loop.call_soon_threadsafe(proxy.server.close)
    proxy.cut()
    port = int(front.rpartition(":")[2])
    until(lambda: not listens(port))
    assert world.bot.call(erp, "erp_get_stock", {"sku": "a"})["error"]["code"] == "upstream_unreachable"
    assert until(buyers_notices) == ["supplier_down"]
    upstreams.run(asyncio.start_server(proxy.join, "127.0.0.1", port))
    world.selling.ok("POST", f"/organizations/{world.seller}/agents/erp/sync")
    assert (buyers_notices(), api.seen) == (["recovered"], [])


def test_a_server_that_failed_a_call_recovers_by_a_call_and_not_by_its_document(world, upstreams):
    api = Api(upstreams)
    erp = publish(world, {"url": api.url}, ["erp_get_stock"])

    def notices():
        return [each["kind"] for each in world.selling.all(f"/organizations/{world.seller}/notices")]

    api.reply = lambda _: JSONResponse({}, 401)
    world.bot.call(erp, "erp_get_stock", {"sku": "a"})
    assert until(notices) == ["upstream_down"]
    world.selling.ok("POST", f"/organizations/{world.seller}/agents/erp/sync")
    assert notices() == ["upstream_down"]
    api.reply = lambda _: JSONResponse({})
    world.bot.call(erp, "erp_get_stock", {"sku": "a"})
    until(lambda: notices() == ["recovered"])
