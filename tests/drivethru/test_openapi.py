"""Reading OpenAPI documents, and the bytes of the requests that they describe."""

import base64
import email
import email.policy
import json
from urllib.parse import parse_qsl, unquote

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from drivethru.protocol import schema_validation
from drivethru.protocol.openapi import requests
from drivethru.protocol.openapi.documents import MAX_BYTES, BadDocument, Document, Unusable
from drivethru.protocol.openapi.operations import default_server, operations
from drivethru.protocol.openapi.plans import Planner
from drivethru.protocol.openapi.styles import BadValue
from tests.support.apis import TEXT, body, document, parameter

pytestmark = pytest.mark.once
LIST, OBJECT = ["blue", "black", "brown"], {"R": 100, "G": 200, "B": 150}
FILE = {"name": "a.png", "media_type": "image/png", "base64": base64.b64encode(b"\x89PNG").decode()}


def planned(operation, path="/x", **more):
    read = Document(json.dumps(document({path: {"post": operation}}) | more).encode())
    return Planner(read).plan(operations(read)[0][0])


def written(operation, arguments, path="/x", files=(), **more):
    return requests.write(planned(operation, path, **more)[0], arguments, list(files))


def swagger(*parameters, **more):
    return {"operation": {"parameters": list(parameters), **more}, "openapi": None, "swagger": "2.0"}


# The table "Style Examples" of the OpenAPI Specification 3.1.1: a text, a list and an object.
STYLES = {
    ("path", "matrix", False): (";color=blue", ";color=blue,black,brown", ";color=R,100,G,200,B,150"),
    ("path", "matrix", True): (";color=blue", ";color=blue;color=black;color=brown", ";R=100;G=200;B=150"),
    ("path", "label", False): (".blue", ".blue,black,brown", ".R,100,G,200,B,150"),
    ("path", "label", True): (".blue", ".blue.black.brown", ".R=100.G=200.B=150"),
    ("path", "simple", False): ("blue", "blue,black,brown", "R,100,G,200,B,150"),
    ("path", "simple", True): ("blue", "blue,black,brown", "R=100,G=200,B=150"),
    ("header", "simple", False): ("blue", "blue,black,brown", "R,100,G,200,B,150"),
    ("header", "simple", True): ("blue", "blue,black,brown", "R=100,G=200,B=150"),
    ("query", "form", False): ("color=blue", "color=blue,black,brown", "color=R,100,G,200,B,150"),
    ("query", "form", True): ("color=blue", "color=blue&color=black&color=brown", "R=100&G=200&B=150"),
    ("cookie", "form", False): ("color=blue", "color=blue,black,brown", "color=R,100,G,200,B,150"),
    ("cookie", "form", True): ("color=blue", "color=blue; color=black; color=brown", "R=100; G=200; B=150"),
    ("query", "spaceDelimited", False): (None, "color=blue%20black%20brown", "color=R%20100%20G%20200%20B%20150"),
    ("query", "pipeDelimited", False): (None, "color=blue%7Cblack%7Cbrown", "color=R%7C100%7CG%7C200%7CB%7C150"),
    ("query", "deepObject", True): (None, None, "color%5BR%5D=100&color%5BG%5D=200&color%5BB%5D=150"),
}


@pytest.mark.parametrize(("place", "style", "explode"), STYLES)
def test_each_style_is_written_as_the_specification_shows(place, style, explode):
    operation = {"parameters": [parameter("color", place, {}, style=style, explode=explode)]}
    for value, expected in zip(("blue", LIST, OBJECT), STYLES[place, style, explode], strict=True):
        if expected:
            request = written(operation, {"color": value}, "/{color}" if place == "path" else "/")
            found = {"path": request.path[1:], "query": "&".join(request.query)}
            assert found.get(place, "".join(request.headers.values())) == expected


@pytest.mark.parametrize(
    ("written_as", "expected"),
    [
        (None, "c=a,b"),
        ("csv", "c=a,b"),
        ("ssv", "c=a%20b"),
        ("tsv", "c=a%09b"),
        ("pipes", "c=a%7Cb"),
        ("multi", "c=a&c=b"),
    ],
)
def test_each_of_swaggers_collection_formats(written_as, expected):
    listed = {"name": "c", "type": "array", "items": TEXT, "collectionFormat": written_as}
    assert "&".join(written(arguments={"c": ["a", "b"]}, **swagger(listed | {"in": "query"})).query) == expected
    assert written(arguments={"c": ["a", "b"]}, **swagger(listed | {"in": "formData"})).content == expected.encode()


def test_values_keep_their_spelling():
    operation = {
        "parameters": [
            parameter("q", "query", {}),
            parameter("r", "query", allowReserved=True),
            {"name": "j", "in": "query", "content": {"application/json": {"schema": {}}}},
        ]
    }
    arguments = {"q": [True, 2.0, 1e-7, 10**20, "é +"], "r": "a/b?c&d#e=f%2F", "j": {"a": [1, None]}}
    assert "&".join(written(operation, arguments).query) == (
        "q=true&q=2&q=0.0000001&q=100000000000000000000&q=%C3%A9%20%2B&r=a/b?c%26d%23e%3Df%252F"
        "&j=%7B%22a%22%3A%5B1%2Cnull%5D%7D"
    )


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.text(st.sampled_from("./\\?#&=%;+ \r\n\0é{}[]a2"), max_size=6))
def test_any_text_stays_a_value_or_is_refused(text):
    form = body({"f": TEXT}, media="application/x-www-form-urlencoded")
    operation = {"parameters": [parameter("p", "path"), parameter("q", "query")], "requestBody": form}
    if text in ("", ".", ".."):
        with pytest.raises(BadValue):
            written(operation, {"p": text}, "/a/{p}/b")
        return
    request = written(operation, dict.fromkeys("pqf", text), "/a/{p}/b")
    assert [unquote(each) for each in request.path.split("/")] == ["", "a", text, "b"]
    assert not {*"?#\\;"} & {*request.path}
    assert (parse_qsl("&".join(request.query)), parse_qsl(request.content.decode())) == ([("q", text)], [("f", text)])


@pytest.mark.parametrize(
    ("given", "value"),
    [
        (parameter("v", "header"), "a\r\nX-Admin: yes"),
        (parameter("v", "header"), "é"),
        (parameter("v", "header", {}), ["a,b"]),
        (parameter("v", "path", {}), [""]),
        (parameter("v", "path", style="label"), "."),
        (parameter("v", "query", {}, style="pipeDelimited"), ["a|b"]),
        (parameter("v", "query", {}, style="deepObject"), {"a]&b[": 1}),
        (parameter("v", "query", {}), {"Customer_ID": "other"}),
    ],
)
def test_a_value_that_would_change_the_request_is_refused(given, value):
    with pytest.raises(BadValue, match="'v'"):
        written(
            {"parameters": [given, parameter("customer_id", "query")]},
            {"v": value},
            "/{v}" if given["in"] == "path" else "/",
        )


def test_bodies_of_each_kind():
    order = body({"sku": TEXT, "n": {}, "tags": {}, "deep": {}, "doc": {}}, media="application/x-www-form-urlencoded")
    order["content"]["application/x-www-form-urlencoded"]["encoding"] = {"deep": {"style": "deepObject"}}
    arguments = {"sku": "a b", "n": None, "tags": [1, 2], "deep": {"a": [{"b": 1}]}, "doc": {"a": 1}}
    assert written({"requestBody": order}, arguments).content == (
        b"sku=a%20b&tags=1&tags=2&deep%5Ba%5D%5B0%5D%5Bb%5D=1&doc=%7B%22a%22%3A1%7D"
    )
    request = written({"requestBody": body({"a": {}}, media="application/merge-patch+json")}, {"a": None})
    assert (request.content, request.headers) == (b'{"a":null}', {"Content-Type": "application/merge-patch+json"})
    assert written({"requestBody": body({"a": {}}) | {"required": False}}, {}).headers == {}
    assert written({"requestBody": {"content": {"text/csv": {}}}}, {"body": "a,b"}).content == b"a,b"
    assert (
        written(
            {"requestBody": {"content": {"application/json": {"schema": {"type": "array"}}}}}, {"body": [1]}
        ).content
        == b"[1]"
    )
    request = written({"requestBody": {"content": {"image/*": {}}}}, {}, files=[FILE])
    assert (request.content, request.headers) == (b"\x89PNG", {"Content-Type": "image/png"})


def test_multipart_takes_the_calls_files():
    binary = {"type": "string", "format": "binary"}
    fields = {"note": TEXT, "meta": {}, "cover": binary, "scan": binary, "more": {"type": "array", "items": binary}}
    operation = {"requestBody": body(fields, ["scan"], "multipart/form-data")}
    assert list(planned(operation)[1]["properties"]) == ["note", "meta"]
    files = [FILE | {"name": name} for name in ("x.png", "cover.png", "y.png", 'z".png')]
    request = written(operation, {"note": "é\r\n--", "meta": {"a": 1}}, files=files)
    head = f"Content-Type: {request.headers['Content-Type']}\r\n\r\n".encode()
    parts = email.message_from_bytes(head + request.content, policy=email.policy.HTTP).iter_parts()
    assert [
        (p.get_param("name", header="content-disposition"), p.get_filename(), p.get_payload(decode=True)) for p in parts
    ] == [
        ("note", None, "é\r\n--".encode()),
        ("meta", None, b'{"a":1}'),
        *(
            (field, name, b"\x89PNG")
            for field, name in [("cover", "cover.png"), ("scan", "x.png"), ("more", "y.png"), ("more", "z%22.png")]
        ),
    ]
    for wrong, words in (([], "needs a file for 'scan'"), ([{"name": "a", "url": "x:y"}], "fetch no URL")):
        with pytest.raises(BadValue, match=words):
            written(operation, {}, files=wrong)


def test_arguments_are_the_parameters_beside_the_bodys_properties():
    base = {"properties": {"id": {"type": "integer", "readOnly": True}, "sku": TEXT}, "required": ["sku"]}
    components = {
        "schemas": {"Base": base},
        "securitySchemes": {"key": {"type": "apiKey", "in": "header", "name": "X-Key"}},
    }
    whole = {
        "allOf": [{"$ref": "#/components/schemas/Base"}, {"properties": {"n": {"type": "integer"}}, "required": ["id"]}]
    }
    ours = [parameter(name, "header") for name in ("x-key", "Authorization", "Content-Type", "Idempotency-Key")]
    content = {"content": {"application/json": {"schema": whole}}}
    _, optional = planned({"requestBody": content}, "/orders", components=components)
    assert [schema_validation.violation(optional, each) for each in ({}, {"sku": "a"})] == [None, None]
    assert "'sku'" in schema_validation.violation(optional, {"n": 1})
    operation = {"parameters": ours, "requestBody": content | {"required": True}}
    assert planned(operation, "/{shop}", components=components)[1] == {
        "type": "object",
        "properties": {"shop": TEXT, "sku": TEXT, "n": {"type": "integer"}},
        "required": ["shop", "sku"],
        "additionalProperties": False,
    }
    _, collided = planned(operation, "/{sku}", components=components)
    assert list(collided["properties"]) == ["sku", "body"]
    assert schema_validation.violation(collided, {"sku": "a", "body": {"sku": "b"}}) is None
    assert "'sku' is a required" in schema_validation.violation(collided, {"sku": "a", "body": {}})


@pytest.mark.parametrize(
    ("version", "schema", "fits", "misfits"),
    [
        ("3.0.3", {"type": "string", "nullable": True, "enum": ["a"]}, [None, "a"], ["b"]),
        ("3.0.3", {"nullable": True, "allOf": [{"$ref": "#/components/schemas/Node"}]}, [None, {}], [1]),
        ("3.0.3", {"type": "number", "minimum": 0, "exclusiveMinimum": True, "maximum": "5"}, [0.1, 5], [0, 6]),
        ("3.0.3", {"type": "string", "enum": [1, "a"], "required": True, "pattern": "("}, ["1"], [1, "b"]),
        ("3.0.3", {"oneOf": [{"type": "object"}] * 2, "discriminator": {"propertyName": "k"}}, [{}], [1]),
        ("3.0.3", {"$ref": "#/components/schemas/Node"}, [{"next": {"next": {}}}], [{"next": {"next": 1}}]),
        ("3.0.3", {"$ref": "#/components/schemas/a~1b%20c", "maxLength": 1}, ["ab"], [1]),
        ("3.1.0", {"$ref": "#/components/schemas/a~1b%20c", "maxLength": 1}, ["a"], ["ab"]),
        ("3.1.0", {"type": ["integer", "null"], "exclusiveMaximum": 3}, [None, 2], [3]),
        ("3.1.0", {"prefixItems": [TEXT], "items": False}, [["a"]], [["a", "b"], [1]]),
        ("3.0.3", {"properties": {"nullable": TEXT, "$ref": TEXT, "example": TEXT}}, [{"$ref": "a"}], [{"example": 1}]),
    ],
)
def test_a_schema_means_what_it_did_in_the_document(version, schema, fits, misfits):
    node = {"type": "object", "properties": {"next": {"$ref": "#/components/schemas/Node"}}}
    _, plain = planned(
        {"requestBody": body({"v": schema})}, openapi=version, components={"schemas": {"Node": node, "a/b c": TEXT}}
    )
    Draft202012Validator.check_schema(plain)
    verdicts = [Draft202012Validator(plain).is_valid({"v": each}) for each in (*fits, *misfits)]
    assert verdicts == [True] * len(fits) + [False] * len(misfits)


def test_yaml_is_read_as_openapi_asks():
    text = "openapi: 3.0\nbase: &b {a: 1, b: 2}\nx: {<<: *b, b: NO, 200: 2027-03-04, c: 0042, d: '1', e: 1.5, f: ~}"
    for encoding in ("utf-8", "utf-8-sig", "utf-16"):
        found = Document(text.encode(encoding)).root["x"]
        assert found == {"a": 1, "b": "NO", "200": "2027-03-04", "c": "0042", "d": "1", "e": 1.5, "f": None}


ALIASES = "openapi: 3.0.0\na0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 10}]\n" for n in range(12))


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("\n<!doctype html><html>", "page of HTML"),
        ('{"hello": 1}', "no 'openapi' or 'swagger' key"),
        ("", "no 'openapi' or 'swagger' key"),
        ("swagger: '1.2'", "Version 1.2"),
        ("openapi: 3.0.0\npaths:\n  - a\n b: [", "at line 4"),
        (ALIASES, "aliases expand"),
        ("openapi: 3.0.0\na: &a [*a]", "inside what it names"),
        ("[" * 300, "nests more than"),
        ("[" * 100_000, "nest"),
        (" " * (MAX_BYTES + 1), "over 20 MB"),
    ],
    ids=range(10),
)
def test_a_bad_document_is_refused_with_its_cause(content, words):
    with pytest.raises(BadDocument, match=words):
        Document(content.encode())


def test_references_that_multiply_are_refused():
    levels = {f"s{n}": {"properties": {k: {"$ref": f"#/d/s{n + 1}"} for k in "abc"}} for n in range(30)}
    with pytest.raises(BadDocument, match="references expand"):
        planned({"requestBody": body({"v": {"$ref": "#/d/s0"}})}, d=levels | {"s30": TEXT})


@pytest.mark.parametrize(
    ("operation", "words"),
    [
        ({"requestBody": body({"v": {"$ref": "#/nowhere"}})}, "#/nowhere leads nowhere"),
        ({"requestBody": body({"v": {"$ref": "#/loop"}})}, "leads only to itself"),
        ({"parameters": [{"$ref": "https://other.example/p.json"}]}, "in another document"),
        ({"requestBody": body({"v": TEXT}, media="application/xml")}, "application/xml"),
        ({"parameters": [parameter("a b", "header")]}, "name of a header"),
        ({"parameters": [parameter("a", "query", style="matrix")]}, "style 'matrix'"),
    ],
)
def test_an_unusable_operation_says_why(operation, words):
    with pytest.raises(Unusable, match=words):
        planned(operation, loop={"$ref": "#/loop"})


def test_names_and_servers():
    paths = {
        "/a/{id}": {"get": {}, "put": {"operationId": "same"}},
        "/a_id": {"get": {}},
        "/b": {"put": {"operationId": "same"}},
    }
    read = Document(
        json.dumps(document(paths, servers=[{"url": "/{v}", "variables": {"v": {"default": "v2"}}}])).encode()
    )
    assert [each.name for each in operations(read)[0]] == ["get_a_id", "put_a_id", "get_a_id_2", "put_b"]
    assert default_server(read, "https://a.example/docs/x.json") == "https://a.example/v2"
    old = Document(b"swagger: '2.0'\nbasePath: /v1\nschemes: [http, https]")
    assert default_server(old, "https://a.example/x") == "https://a.example/v1"


def test_every_sample_imports_whole_with_valid_and_faithful_schemas(samples):
    examples = 0
    for file in sorted((samples / "openapi").glob("*.[jy]*")):
        read = Document(file.read_bytes())
        found, planner = operations(read)[0], Planner(read)
        paths = (
            yaml.load(file.read_bytes(), yaml.CBaseLoader)["paths"]
            if file.suffix == ".yaml"
            else json.loads(file.read_bytes())["paths"]
        )
        assert len(found) == sum(
            key in ("get", "put", "post", "patch", "delete") for each in paths.values() for key in each
        )
        for operation in found:
            plan, schema = planner.plan(operation)
            Draft202012Validator.check_schema(schema, format_checker=None)
            assert schema_validation.broken_keywords(schema) == [], operation.label
            for each in map(
                read.follow, (*operation.item.get("parameters", ()), *operation.node.get("parameters", ()))
            ):
                if each["in"] in ("path", "query") and each.get("required"):
                    assert each["name"] in schema["required"], operation.label
            content = (
                read.follow(operation.node.get("requestBody"))
                .get("content", {})
                .get(plan.get("body", {}).get("media"), {})
            )
            for example in (
                map(read.follow, content.get("examples", {}).values()) if file.name.startswith("train") else ()
            ):
                assert schema_validation.violation(schema | {"required": []}, example["value"]) is None, operation.label
                examples += 1
    assert examples


@pytest.mark.parametrize("mapping", [{}, {"box": "#/components/schemas/Parcel", "ice": "Cold", "big": "Heavy"}])
def test_an_inherited_discriminator_picks_the_branch(mapping):
    def named(name):
        return {"$ref": f"#/components/schemas/{name}"}

    base = {"type": "object", "properties": {"kind": TEXT}, "required": ["kind"]}
    shapes = {"Parcel": base | {"discriminator": {"propertyName": "kind", "mapping": mapping}}}
    for name, field in (("Cold", "degrees"), ("Heavy", "kilos")):
        shapes[name] = {"allOf": [named("Parcel"), {"properties": {field: {"type": "integer"}}}]}
    operation = {"requestBody": body({"load": {"oneOf": [named(each) for each in shapes]}})}
    _, schema = planned(operation, components={"schemas": shapes})
    parcel, cold, heavy = mapping or shapes
    loads = [
        {"kind": parcel},
        {"kind": cold, "degrees": 4},
        {"kind": heavy},
        {"kind": cold, "degrees": "x"},
        {"kind": "?"},
    ]
    assert [schema_validation.violation(schema, {"load": each}) is None for each in loads] == [True] * 3 + [False] * 2
