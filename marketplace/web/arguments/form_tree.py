"""A form for any schema, as a tree with one part for each value.

A part is posted under its `name`. Beside it, `name:as` says which of its shapes was chosen, and `name:rows` lists
the rows of a list. The server draws the form again to change either, so the browser knows nothing of schemas.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote

from django.forms import ValidationError
from django.http import QueryDict

from drivethru.protocol import schema_validation
from drivethru.protocol.schemas import Schema
from marketplace.lib.text import human_input
from marketplace.web.arguments import controls, value_types
from marketplace.web.arguments.value_types import Shape
from marketplace.web.templatetags.ui import sentence

UNSET: Any = object()
_DEEPEST = 8
_MOST_PARTS = 1500
"""Past either limit, the rest of a value is typed as JSON."""
_CONTAINERS = {"object": dict, "array": list}
_NO_CONTROL: dict[str, Any] = {"null": None, "empty": "", "no_rows": []}


@dataclass
class Part:
    name: str
    label: str
    schema: Any
    ways: dict[str, Shape]
    """What it can be sent as: its schema's shapes, and those that a blank control cannot say."""
    way: str
    required: bool
    help: str = ""
    text: str = ""
    error: str = ""
    fields: dict[str, "Part"] = field(default_factory=dict)
    rows: list["Part"] = field(default_factory=list)
    row: str = ""
    """For a row, its number within its list's name. It stays the same when another row is removed."""
    key: "Part | None" = None
    """For a row of an object, the name that the sender gives it."""
    has_focus: bool = False
    default: Any = UNSET
    """What the agent uses if this is left out."""

    @property
    def default_text(self) -> str:
        if self.default is UNSET or self.required or not self.has_control or isinstance(self.default, dict | list):
            return ""
        return dict(self.options).get(controls.as_json(self.default)) or str(self.default)[:100]

    @property
    def shape(self) -> Shape:
        return self.ways[self.way]

    @property
    def input_type(self) -> str:
        return controls.input_type(self.shape, self.text)

    @property
    def options(self) -> list[tuple[str, str]]:
        return [(controls.as_json(value), title) for value, title in self.shape.choices]

    @property
    def has_real_alternatives(self) -> bool:
        """Its choice of shape is always shown. One that only adds null or empty shows when the part has the focus."""
        usual = [each for each in self.ways.values() if each.kind not in _NO_CONTROL]
        return len(usual) > 1 or self.shape.kind in _NO_CONTROL

    @property
    def has_control(self) -> bool:
        return self.shape.kind not in (*_CONTAINERS, *_NO_CONTROL, "unset")

    @property
    def inner(self) -> list["Part"]:
        return [*self.fields.values(), *self.rows]

    @property
    def takes_rows(self) -> bool:
        most = self.shape.schema.get("maxItems")
        is_full = isinstance(most, int) and len(self.rows) >= most
        return not is_full if self.shape.kind == "array" else self.shape.other_entries is not None

    def problems(self, above: str = "") -> Iterator[tuple["Part", str]]:
        """Each part with an error, and the labels that lead to it."""
        place = ", ".join(filter(None, [above, self.label]))
        if self.error:
            yield self, place
        for each in filter(None, (self.key, *self.inner)):
            yield from each.problems(place)


def _ways(root: Schema, schema: Any, *, required: bool) -> dict[str, Shape]:
    ways = {str(index): each for index, each in enumerate(value_types.of(root, schema))}
    for each in list(ways.values()):
        if each.kind == "string" and not each.schema.get("minLength"):
            ways["empty"] = Shape("empty", each.schema, title="Empty text")
        if each.kind == "array" and not (required or each.schema.get("minItems")):
            ways["no_rows"] = Shape("no_rows", each.schema, title="Empty list")
    # An optional object stays closed until it is wanted, which also ends a schema that holds itself.
    is_closed = not required and ways["0"].kind in ("object", "null")
    return {"unset": Shape("unset", {}, title="Not set")} | ways if is_closed else ways


def _holds(shape: Shape, value: Any, *, required: bool) -> bool:
    if shape.kind == "object":
        return isinstance(value, dict) and (shape.other_entries is not None or value.keys() <= shape.properties.keys())
    if shape.kind == "array":
        return isinstance(value, list) and bool(value or required)
    if shape.kind in _NO_CONTROL:
        return controls.as_json(value) == controls.as_json(_NO_CONTROL[shape.kind])
    return shape.kind != "unset" and controls.written(shape, value) is not None


class Arguments:
    """The arguments of one capability: from what was posted or, without that, from a value or the schema's defaults."""

    def __init__(self, schema: Schema | None, data: QueryDict | None = None, value: Any = UNSET) -> None:
        self._root, self._data = schema or {}, data or QueryDict()
        self._check = schema_validation.checker(self._root)
        self._action, _, self._subject = self._data.get("redraw", "").partition(" ")
        self._room, self._drawn = _MOST_PARTS, set[str]()
        self._is_strict = True
        self.top = self._part("arg", "", {"type": "object"} | self._root, required=True, value=value, depth=0)

    @classmethod
    def as_json(cls, schema: Schema | None, value: Any) -> "Arguments":
        made = cls(schema, QueryDict("arg:as=json"))
        made.top.text = controls.as_json(value, 2) if value and value is not UNSET else ""
        return made

    @property
    def set_aside(self) -> list[tuple[str, str]]:
        """What was typed under a shape that is no longer chosen. It is not sent, and comes back with that shape."""
        removed = tuple(self._subject + each for each in ("/", ":")) if self._action == "remove" else ()
        return [
            (name, value)
            for name, values in self._data.lists()
            if name.startswith(("arg-", "arg:")) and name not in self._drawn and not f"{name}:".startswith(removed)
            for value in values
        ]

    @property
    def is_json(self) -> bool:
        return self.top.way == "json"

    def _way(self, name: str, ways: dict[str, Shape], value: Any, *, required: bool) -> str:
        if (posted := self._data.get(f"{name}:as")) in (*ways, "json"):
            return str(posted)
        if value is UNSET:
            return next(iter(ways))
        fitting = [code for code, each in ways.items() if _holds(each, value, required=required)]
        valid = (code for code in fitting if fitting[1:] and not self._check(ways[code].schema, value))
        return next(valid, fitting[0] if fitting else "json")

    def _part(self, name: str, label: str, schema: Any, *, required: bool, value: Any, depth: int) -> Part:
        said, ways = value_types.flat(self._root, schema), _ways(self._root, schema, required=required)
        is_posted = name in self._data or f"{name}:as" in self._data
        value = UNSET if is_posted else value
        way = self._way(name, ways, value, required=required)
        self._room -= 1
        if way == "json" or (ways[way].kind in _CONTAINERS and (depth > _DEEPEST or self._room < 0)):
            way, ways["json"] = "json", Shape("json", {})
        part = Part(name, label, schema, ways, way, required, str(said.get("description") or ""))
        part.help = part.help or str(part.shape.schema.get("description") or "")
        part.has_focus = self._action == "as" and self._subject == name
        self._drawn |= {
            f"{name}:as",
            f"{name}:rows" if part.shape.kind in _CONTAINERS else (name if part.has_control else ""),
        }
        if part.shape.kind in _CONTAINERS:
            self._add_fields(part, value, depth + 1)
            self._add_rows(part, value, depth + 1)
        elif is_posted:
            part.text = str(self._data.get(name, "")).replace("\r\n", "\n")
        elif value is not UNSET and part.shape.kind not in _NO_CONTROL:
            part.text = controls.written(part.shape, value) or ""
        if len(part.options) == 1 and (required or part.text):
            part.text = part.options[0][0]
        return part

    def _add_fields(self, part: Part, value: Any, depth: int) -> None:
        for key, schema in part.shape.properties.items() if part.shape.kind == "object" else ():
            said = value_types.flat(self._root, schema)
            default = UNSET if said.get("default") in (None, "", []) else said["default"]
            omitted = default if isinstance(default, list) else UNSET  # With no rows, it would be sent as empty.
            # The title of a `$ref` names its type, such as Address, which many fields may share.
            title = schema.get("title") if isinstance(schema, dict) else None
            is_derived = not isinstance(title, str) or title.lower() == sentence(key).lower()
            part.fields[key] = self._part(
                f"{part.name}{'/' if part.label else '-'}{quote(key, safe='', errors='replace')}",
                sentence(key) or '""' if is_derived or not title else title,
                schema,
                required=key in part.shape.required,
                value=default if value is UNSET else value.get(key, omitted),
                depth=depth,
            )
            part.fields[key].default = default

    def _add_rows(self, part: Part, value: Any, depth: int) -> None:
        is_list = part.shape.kind == "array"
        if not is_list and part.shape.other_entries is None:
            return
        given: list[tuple[Any, Any]] = []
        if value is not UNSET:
            entries = enumerate(value) if is_list else value.items()
            given = [(key, each) for key, each in entries if is_list or key not in part.fields]
        rows = [str(index) for index in range(len(given))]
        if f"{part.name}:rows" in self._data:
            rows = [each for each in self._data.getlist(f"{part.name}:rows") if each.isdecimal() and len(each) < 6]
        elif is_list and part.required and value is UNSET and depth < 4:
            rows = ["0"]
        if self._action == "add" and self._subject == part.name:
            rows.append(str(max(map(int, rows), default=-1) + 1))
        part.has_focus |= self._action == "remove" and self._subject.rpartition(":")[0] == part.name
        for row in dict.fromkeys(rows):
            name, position = f"{part.name}:{row}", len(part.rows)
            if self._action == "remove" and self._subject == name:
                continue
            key, each = given[position] if position < len(given) else (UNSET, UNSET)
            schema = part.shape.item(position) if is_list else part.shape.other_entries
            label = f"{'Item' if is_list else 'Entry'} {position + 1}"
            part.rows.append(made := self._part(name, label, schema, required=True, value=each, depth=depth))
            made.row = row
            if not is_list:
                named = {"type": "string", "minLength": 1}
                made.key = self._part(f"{name}:key", "Name", named, required=True, value=key, depth=depth)
        if self._action == "add" and self._subject == part.name:
            part.rows[-1].has_focus = True

    def read(self, *, strict: bool = True) -> Any:
        """The value, with each problem left on its part. Unless `strict`, only what cannot be read is one."""
        self._is_strict = strict
        value = self._read(self.top)
        if not isinstance(value, dict) and not any(self.top.problems()):
            self.top.error = 'Give an object, such as {"name": "value"}.'
        return value

    def _read(self, part: Part) -> Any:
        kind = part.shape.kind
        try:
            value = self._container(part) if kind in _CONTAINERS else self._single(part)
        except ValidationError as error:
            part.error = " ".join(error.messages)
            part.text = "" if part.text == human_input.INCOMPLETE else part.text
            return UNSET
        if value is UNSET and part.required and (self._is_strict or part.row):
            part.error = (
                "Choose one." if kind == "choice" else "Fill this in, or remove it." if part.row else "Fill this in."
            )
        elif value is not UNSET and self._is_strict and not any(part.problems()):
            broken = self._check(part.schema if kind in ("json", "choice") else part.shape.schema, value)
            part.error = controls.in_words(broken) if broken else ""
        return value

    def _single(self, part: Part) -> Any:
        kind = part.shape.kind
        if kind in _NO_CONTROL:
            return _NO_CONTROL[kind]
        if kind == "unset" or not (part.text if kind == "string" else part.text.strip()):
            return {} if part is self.top else UNSET
        return controls.read(part.shape, part.text)

    def _container(self, part: Part) -> Any:
        if part.shape.kind == "array":
            rows = [each for each in part.rows if self._is_strict or not _is_blank(each)]
            return [self._read(each) for each in rows] if rows or part.required or part.default is not UNSET else UNSET
        found = {key: self._read(each) for key, each in part.fields.items()}
        for row in part.rows:
            assert row.key is not None
            key, value = self._read(row.key), self._read(row)
            if key in found or key is UNSET:
                row.key.error = "Fill this in." if key is UNSET else "That name is used twice. Change or remove one."
            else:
                found[key] = value
        return {key: each for key, each in found.items() if each is not UNSET}


def _is_blank(part: Part) -> bool:
    return not part.text and part.shape.kind not in (*_CONTAINERS, *_NO_CONTROL)
