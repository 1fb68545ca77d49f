"""The form for a capability's arguments, filled in from its HTML as a person would, against a running site."""

import json
import random
from html.parser import HTMLParser
from types import SimpleNamespace
from urllib.parse import quote

import pytest
from django.core.exceptions import ValidationError
from django.template.loader import render_to_string

from drivethru.protocol import schemas
from marketplace.lib.text import human_input
from marketplace.web.arguments import schema_description
from marketplace.web.arguments.form_tree import Arguments
from tests.support.apis import Api, body
from tests.support.old_mcp import OldServer, tool
from tests.support.services import until


class Sheet(HTMLParser):
    """The composer's controls: what each would post, and the options of each menu by their titles."""

    def __init__(self, html):
        super().__init__()
        self.values, self.options, self.buttons, self._open = {}, {}, set(), None
        self.feed(html.partition('id="composer"')[2].partition("</form>")[0])

    def handle_starttag(self, tag, attrs):
        given = dict(attrs)
        if tag == "input" and given.get("type") != "file":
            self.values.setdefault(given["name"], []).append(given.get("value") or "")
        elif tag in ("textarea", "select"):
            self._name, self._open = given["name"], tag
            self.values[self._name] = []
        elif tag == "option":
            self._open, self._value = tag, given["value"] or ""
            if "selected" in given or not self.values[self._name]:
                self.values[self._name] = [self._value]
        elif "data-redraw" in given:
            self.buttons.add(given["data-redraw"])

    def handle_data(self, data):
        if self._open == "textarea":
            self.values[self._name] = [data.removeprefix("\n").replace("\r\n", "\n").replace("\n", "\r\n")]
        elif self._open == "option":
            self.options.setdefault(self._name, {})[data] = self._value

    def handle_endtag(self, tag):
        self._open = None


@pytest.fixture
def desk(world, upstreams):
    """An MCP server that keeps the JSON it is sent, and its owner's pages in Tokyo."""
    server, address = OldServer(upstreams, [tool("take")]), f"{world.buyer}/erp"
    world.change(address, mcp_servers=[{"name": "erp", "url": server.url}])
    pages = world.site.signed_in(f"owner@{world.buyer}.example")
    pages.cookies["time_zone"] = "Asia/Tokyo"
    return SimpleNamespace(world=world, server=server, address=address, pages=pages)


class Filler:
    """Uses only the controls and buttons that the page has drawn."""

    def __init__(self, desk, schema):
        self.desk, self.pages = desk, desk.pages
        desk.server.pages[0][0]["inputSchema"] = schema
        desk.world.buying.ok("POST", f"/organizations/{desk.world.buyer}/agents/erp/sync")
        self.path = f"/agents/{desk.address}/playground?conversation=new&capability=erp_take"
        self.sheet = Sheet(self.pages.get(self.path).text)

    def type(self, name, text):
        assert name in self.sheet.values and name not in self.sheet.options, (name, list(self.sheet.values))
        self.sheet.values[name] = [text.replace("\n", "\r\n")]

    def choose(self, name, title):
        self.sheet.values[name] = [self.sheet.options[name][title]]
        if name.endswith(":as"):
            self._post(redraw=f"as {name.removesuffix(':as')}")

    def press(self, button):
        assert button in self.sheet.buttons, (button, self.sheet.buttons)
        self._post(redraw=button)

    def _post(self, **more):
        self.reply = self.pages.post(self.path, data=self.sheet.values | more)
        if self.reply.status_code != 302:
            self.sheet = Sheet(self.reply.text)

    def send(self):
        """The arguments that the upstream received, or None if the form came back."""
        calls = self.desk.server.calls
        before = len(calls)
        self._post()
        if self.reply.status_code != 302:
            assert self.reply.status_code == 400
            return None
        until(lambda: len(calls) > before)
        return calls[-1][1].get("arguments", {})


TEXTS = [
    "vests",
    "  edge spaces ",
    "two\nlines\n",
    "\nstarts low",
    " ",
    "null",
    "12,50",
    '<b a="1">&amp;',
    "株式会社 😀",
]
NAMES = ["sku", "unit price", "a/b", "a:as", "0", "ünï", "key", "x.y", "rows"]
SCALARS = [
    *(({"type": "string"}, each, each) for each in TEXTS),
    *(({"type": "integer"}, *each) for each in [(0, "0"), (-7, " -7 "), (1250, "1,250"), (2**60 + 1, str(2**60 + 1))]),
    *(({"type": "number"}, *each) for each in [(12.5, "12,50"), (1234.5, "1.234,5"), (0.1, ".1"), (3, "3")]),
    ({"type": "string", "format": "date"}, "2031-04-01", "2031-04-01"),
    ({"type": "string", "format": "date-time"}, "2031-04-01T09:30:00+09:00", "2031-04-01T09:30"),
    ({"type": "string", "format": "email"}, "ann@acme.example", "ann@acme.example"),
]
CHOICES = [
    ({"type": "boolean"}, False, "No"),
    ({"enum": ["S", 3, "3 "]}, 3, "3"),
    ({"oneOf": [{"const": "x", "title": "Express"}, {"const": "s", "title": "Standard"}]}, "s", "Standard"),
    ({"type": "string", "enum": ["a", "b"], "enumNames": ["First", "Second"]}, "b", "Second"),
]


def generate(rng, depth, definitions, *, required):
    """A schema, a value that fits it, and `fill(filler, name)`, which enters that value."""
    kind = rng.choice(["scalar"] * 4 + ["choice", "empty", "null", "union"] + ["object", "list", "map"] * (depth < 3))
    if kind == "scalar":
        schema, value, text = rng.choice(SCALARS)
        return schema, value, lambda form, name: form.type(name, text)
    if kind == "choice":
        schema, value, title = rng.choice(CHOICES)
        return schema, value, lambda form, name: form.choose(name, title)
    if kind == "empty":
        return {"type": "string"}, "", lambda form, name: form.choose(f"{name}:as", "Empty text")
    if kind == "null":
        schema = rng.choice([{"type": ["integer", "null"]}, {"anyOf": [{"type": "null"}, {"type": "object"}]}])
        return schema, None, lambda form, name: form.choose(f"{name}:as", "Null")
    if kind == "union":
        title, value = rng.choice([("Text", "42"), ("Whole number", 42)])
        return (
            {"anyOf": [{"type": "integer"}, {"type": "string"}]},
            value,
            lambda form, name: (form.choose(f"{name}:as", title), form.type(name, "42")),
        )
    if kind == "object":
        schema, value, inside = generate_object(rng, depth + 1, definitions)
        definitions[reference := f"D{len(definitions)}"] = schema
        schema = rng.choice([schema, {"$ref": f"#/$defs/{reference}"}, {"allOf": [{"$ref": f"#/$defs/{reference}"}]}])
        return (
            schema,
            value,
            lambda form, name: (required or form.choose(f"{name}:as", "Fields"), inside(form, f"{name}/")),
        )
    item, each, fill_item = generate(rng, depth + 1, definitions, required=True)
    count = rng.randrange(3)

    def fill(form, name):
        if not required and (kind == "map" or not count):
            form.choose(f"{name}:as", "Fields" if kind == "map" else "Empty list")
        if not (count or required):
            return
        while len(form.sheet.values[f"{name}:rows"]) < count + 2:
            form.press(f"add {name}")
        form.press(f"remove {name}:0")
        for row in form.sheet.values[f"{name}:rows"][1:]:
            fill_item(form, f"{name}:{row}")
            if kind == "map":
                form.type(f"{name}:{row}:key", f"entry {row}")

    if kind == "map":
        return {"type": "object", "additionalProperties": item}, {f"entry {n + 1}": each for n in range(count)}, fill
    return {"type": "array", "items": item}, [each] * count, fill


def generate_object(rng, depth, definitions):
    properties, needed, value, fills = {}, [], {}, []
    for name in rng.sample(NAMES, rng.randint(1, 3)):
        is_required = rng.random() < 0.5
        properties[name], each, fill = generate(rng, depth, definitions, required=is_required)
        needed += [name] * is_required
        if is_required or rng.random() < 0.8:
            value[name] = each
            fills.append((quote(name, safe=""), fill))
    schema = {"type": "object", "properties": properties, "required": needed}
    return schema, value, lambda form, prefix: [fill(form, prefix + name) for name, fill in fills]


def test_the_upstream_receives_exactly_the_value_that_was_meant(desk):
    for seed in range(60):
        definitions = {}
        schema, value, fill = generate_object(random.Random(seed), 0, definitions)
        form = Filler(desk, schema | {"$defs": definitions})
        fill(form, "arg-")
        if seed % 3 == 0:
            form.press("switch")
            assert json.loads(form.sheet.values["arg"][0] or "{}") == value, seed
        if seed % 6 == 0:
            form.press("switch")
        assert json.dumps(form.send(), sort_keys=True) == json.dumps(value, sort_keys=True), (seed, form.reply.text)


SCHEMA = {
    "type": "object",
    "properties": {
        "code": {"type": "string", "pattern": "^[a-z]+$", "description": "<b>Plain</b> letters"},
        "count": {"anyOf": [{"type": "integer", "minimum": 0}, {"type": "null"}]},
        "price": {"type": "number", "default": 2.5},
        "rush": {"type": "boolean"},
        "day": {"type": "string", "format": "date"},
        "at": {"type": "string", "format": "date-time"},
        "lines": {"type": "array", "items": {"properties": {"sku": {"type": "string"}}, "required": ["sku"]}},
        "broken": {"$ref": "#/nowhere", "anyOf": 7},
    },
    "required": ["code", "rush", "lines"],
}


def test_each_value_that_cannot_be_read_is_marked_and_kept_and_nothing_is_sent(desk):
    form = Filler(desk, SCHEMA)
    mistakes = {"code": "HI", "count": "-1", "price": "1,250", "day": "04/03/2031", "at": "tomorrow"}
    for name, text in mistakes.items():
        form.type(f"arg-{name}", text)
    assert form.send() is None and desk.world.buying.all("/calls") == []
    assert {name: form.sheet.values[f"arg-{name}"][0] for name in mistakes} == mistakes
    for words in (
        "Code: This is not written as the agent wants it",
        "Count: Give 0 or more.",
        "Price: Do you mean 1250 or 1.25?",
        "Rush: Choose one.",
        "Day: Do you mean 04 March 2031 or 03 April 2031?",
        "At: Give both a date and a time",
        "Lines, Item 1, Sku: Fill this in.",
    ):
        assert words in form.reply.text
    assert "<b>Plain" not in form.reply.text


def test_json_that_the_fields_cannot_hold_stays_json_and_a_slip_in_it_is_placed(desk):
    form = Filler(desk, SCHEMA)
    form.press("switch")
    form.type("arg", '{"code": "a",\n "rush": tru}')
    form.press("switch")
    assert "from line 2, column 10 on" in form.reply.text and form.sheet.values["arg"][0].endswith("tru}")
    value = {"code": "a", "rush": True, "lines": [{"sku": "A\r\n"}], "extra": [1]}
    form.type("arg", json.dumps(value))
    form.press("switch")
    assert "There is no field for extra" in form.reply.text and form.send() == value


def test_what_was_typed_under_another_shape_is_not_sent_and_comes_back(desk):
    place = {"type": "object", "properties": {"city": {"type": "string"}}}
    form = Filler(desk, {"type": "object", "properties": {"note": {"type": ["string", "null"]}, "to": place}})
    form.type("arg-note", "Keep me")
    form.choose("arg-to:as", "Fields")
    form.type("arg-to/city", "Oslo")
    for name, title in (("note", "Null"), ("to", "Not set"), ("to", "Fields")):
        form.choose(f"arg-{name}:as", title)
    assert form.sheet.values["arg-note"] == ["Keep me"] and form.send() == {"note": None, "to": {"city": "Oslo"}}


def test_a_default_is_sent_only_as_it_is_shown(desk):
    tags = {"type": "array", "items": {"type": "string"}, "default": ["new"]}
    schema = {"properties": {"note": {"type": "string", "default": ""}, "tags": tags, "more": tags | {"default": []}}}
    assert Filler(desk, schema | {"type": "object"}).send() == {"tags": ["new"]}
    form = Filler(desk, schema | {"type": "object"})
    form.press("remove arg-tags:0")
    assert form.send() == {"tags": []}


def test_a_union_that_is_changed_sends_the_one_kind_that_its_new_shape_has(desk):
    def way(kind):
        return {"type": "object", "title": kind.title(), "properties": {"kind": {"const": kind}}, "required": ["kind"]}

    schema = {"type": "object", "properties": {"by": {"oneOf": [way("post"), way("van")]}}, "required": ["by"]}
    form = Filler(desk, schema)
    for title in ("Post", "Van"):
        form.choose("arg-by:as", title)
    assert form.send() == {"by": {"kind": "van"}}


def test_a_file_that_is_needed_is_asked_for_before_anything_is_sent(desk, upstreams):
    scan = body({"scan": {"type": "string", "format": "binary"}}, ["scan"], "multipart/form-data")
    api = Api(upstreams, {"/scans": {"post": {"operationId": "send", "requestBody": scan}}})
    desk.world.change(desk.address, apis=[{"name": "post", "url": api.url}])
    path = f"/agents/{desk.address}/playground?conversation=new&capability=post_send"
    page = desk.pages.get(path)
    assert "It needs a file for scan." in page.text
    reply = desk.pages.post(path, data=Sheet(page.text).values)
    assert (reply.status_code, "Attach a file." in reply.text, desk.world.buying.all("/calls")) == (400, True, [])


def test_a_call_can_be_edited_and_sent_again(desk):
    form = Filler(desk, SCHEMA)
    value = {"code": "a", "count": None, "rush": False, "at": "2031-04-01T09:00:00Z", "lines": [{"sku": ""}] * 2}
    call = desk.world.buying.call(desk.address, "erp_take", value)
    form.path = f"/agents/{desk.address}/playground?conversation={call['conversation_id']}&capability=erp_take"
    form.sheet = Sheet(form.pages.get(f"{form.path}&again={call['id']}").text)
    form.type("arg-code", "b")
    assert form.send() == value | {"code": "b"}


def test_every_tool_of_real_servers_gets_fields_that_give_back_its_example(samples):
    tools = []
    for file in sorted((samples / "toolsets").glob("*.json")):
        found = json.loads(file.read_text())
        tools += found["tools"] if isinstance(found, dict) else found
    assert len(tools) > 150
    for given in tools:
        schema = given["inputSchema"]
        blank, example = Arguments(schema), schema_description.example(schema)
        page = render_to_string("arguments/inside.html", {"part": blank.top})
        assert all(f'name="{each.name}:as"' in page and each.way != "json" for each in blank.top.inner), given["name"]
        assert [each.name for each in schema_description.rows(schema)] == list(schemas.properties(schema)), given[
            "name"
        ]
        assert Arguments(schema, value=example).read(strict=False) == example, given["name"]


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        *[("12,50", 12.5), ("0,250", 0.25), ("1234,567", 1234.567), ("1.125", 1.125), ("1,234,567", 1234567)],
        *[("1.234.567,8", 1234567.8), ("1\u00a0234,5", 1234.5), ("1'234.5", 1234.5), ("12,34,567", 1234567)],
        *[("\u22125", -5), ("+ 5", 5), ("\uff11\uff12", 12), ("1e3", 1000.0), ("1,250.00", 1250.0), ("5.", 5.0)],
        *[("1,250", "1250 or 1.25"), ("-1.000", "-1000 or -1"), ("0.1234567890123456789", "too many digits")],
        *[(each, "Give a number") for each in ("nan", "1,2,3", "12 50", "5 €", "1_000", "--1", "1.2.3", "9" * 5000)],
    ],
    ids=lambda each: repr(each)[:20],
)
def test_a_number_is_read_as_people_type_it_or_asked_about(text, meant):
    if isinstance(meant, str):
        with pytest.raises(ValidationError, match=meant):
            human_input.number(text)
    else:
        assert repr(human_input.number(text)) == repr(meant)


def test_a_date_is_read_as_people_type_it_or_asked_about():
    for text in ("2027-03-04", " 2027/3/4 ", "4 March 2027", "Mar 4, 2027", "04.03.2027"):
        assert human_input.day(text).isoformat() == "2027-03-04"
    assert human_input.day("13/03/2027") == human_input.day("03/13/2027")
    for text in ("04/03/2027", "March 2027", "4 March", "tomorrow", "2027-02-30", "4/3/27", human_input.INCOMPLETE):
        with pytest.raises(ValidationError):
            human_input.day(text)
