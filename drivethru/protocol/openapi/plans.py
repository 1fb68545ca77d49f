"""One operation as a capability: the schema of its arguments, and a plan that says where each goes in a request.

A plan is plain JSON, since it is stored. It has the `method` and `path`, and any of these:

- `parameters`: each with its `name`, where it goes `in`, and either its `style` and `explode` or its `media` type.
- `body`: its `media` type and `kind`, whether it is `required`, the one `argument` that holds it if it is not
  spread among the arguments, the `styles` of a form's fields, and the fields that take `files`.
- `base`: the path of the document's own server.
- `kind`: the kind of upstream that can write it.
"""

import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from typing import Any

from drivethru.protocol.openapi import call_headers
from drivethru.protocol.openapi.documents import BadDocument, Document, Unusable, listed, mapping
from drivethru.protocol.openapi.operations import VARIABLE, Operation
from drivethru.protocol.openapi.translating import Translator, Weight
from drivethru.protocol.schemas import Schema

Plan = dict[str, Any]

FORM, MULTIPART = "application/x-www-form-urlencoded", "multipart/form-data"
_OUR_HEADERS = (
    *("accept", "accept-encoding", "authorization", "connection", "content-encoding", "content-length", "content-type"),
    *map(str.lower, call_headers.NAMES),
    *("cookie", "expect", "host", "idempotency-key", "proxy-authorization", "te", "traceparent", "tracestate"),
    *("transfer-encoding", "upgrade"),
)
_STYLES = {
    "path": ("simple", "label", "matrix"),
    "query": ("form", "spaceDelimited", "pipeDelimited", "tabDelimited", "deepObject"),
    "header": ("simple",),
    "cookie": ("form",),
}
_COLLECTIONS = {"ssv": "spaceDelimited", "pipes": "pipeDelimited", "tsv": "tabDelimited"}
_KINDS = ("json", "form", "multipart", "text", "file")
"""The kinds of body, the preferred one first."""
_HEADER_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")
_MEDIA_TYPE = re.compile(r"[ -~]+")
_EXPRESS_PARAMETER = re.compile(r"(?<=/):([A-Za-z_]\w*)(?=/|$)")
"""Documents that are generated from Express's routes can say /orders/:id for /orders/{id}."""


def is_json(media_type: str) -> bool:
    return media_type.partition(";")[0].strip().lower().endswith(("/json", "+json"))


class Planner:
    def __init__(self, document: Document, credentials: Collection[tuple[str, str]] = ()) -> None:
        """`credentials` are further parameters that we set, each as its place and its name."""
        self._document, self._schemas, root = document, Translator(document), document.root
        self._replies = Translator(document, "writeOnly")
        schemes = mapping(root.get("securityDefinitions") or mapping(root.get("components")).get("securitySchemes"))
        keys = [(each.get("in"), each.get("name")) for each in map(mapping, schemes.values())]
        ours = (*keys, *credentials, *(("header", name) for name in _OUR_HEADERS))
        self._ours = {(str(place), str(name).lower()) for place, name in ours}

    def plan(self, operation: Operation) -> tuple[Plan, Schema]:
        """The operation's argument schema and request plan. Raises `Unusable`."""
        if not operation.path.startswith("/") or not operation.path.isprintable():
            raise Unusable("its path does not start with /, or holds a control character")
        try:
            return self._plan(replace(operation, path=_EXPRESS_PARAMETER.sub(r"{\1}", operation.path)))
        except RecursionError:
            raise Unusable("its schemas nest too deeply") from None

    def result(self, operation: Operation) -> Schema | None:
        """The schema of its first successful reply in JSON. One that cannot be read costs the operation nothing."""
        replies = {str(code): each for code, each in mapping(operation.node.get("responses")).items()}
        with suppress(Unusable, BadDocument, RecursionError):
            for reply in (self._document.follow(replies[code]) for code in sorted(replies) if code.startswith("2")):
                contents = (
                    each for name, each in mapping(reply.get("content")).items() if is_json(name) or "*" in name
                )
                if (node := mapping(next(contents, reply)).get("schema")) and not self._is_file(node):
                    schema = mapping(self._replies.translate(node, weight := Weight()))
                    definitions = self._replies.definitions(weight)
                    return (schema | ({"$defs": definitions} if definitions else {})) if weight.depth <= 55 else None
        return None

    def _plan(self, operation: Operation) -> tuple[Plan, Schema]:
        weight, given = Weight(), self._parameters(operation)
        plan: Plan = {"method": operation.method, "path": operation.path, "parameters": []}
        schema: Schema = {"type": "object", "properties": {}, "required": [], "additionalProperties": False}
        for each in (each for each in given if each["in"] in _STYLES):
            node, written = self._parameter(each)
            plan["parameters"].append(written)
            _add(
                schema, each["name"], self._described(node, each, weight), each["in"] == "path" or each.get("required")
            )
        body = self._swagger_body(operation, given) if self._document.is_swagger else operation.node.get("requestBody")
        if mapping((body := self._document.follow(body)).get("content")):
            plan["body"] = self._body(body, schema, weight)
        if definitions := self._schemas.definitions(weight):
            schema["$defs"] = definitions
        if weight.depth > 55:
            raise Unusable("its schemas nest too deeply")
        return plan, {key: value for key, value in schema.items() if value != []}

    def _parameters(self, operation: Operation) -> list[dict[str, Any]]:
        """The operation's parameters, which replace those of its path. Each path variable counts, even if it is not
        declared.
        """
        variables = VARIABLE.findall(operation.path.partition("#")[0])
        found = {("path", name): {"in": "path", "name": name, "schema": {"type": "string"}} for name in variables}
        for given in (*listed(operation.item.get("parameters")), *listed(operation.node.get("parameters"))):
            each = self._document.follow(given)
            place, name = str(each.get("in")), str(each.get("name") or "").strip()
            if not name or place not in (*_STYLES, *(("body", "formData") if self._document.is_swagger else ())):
                raise Unusable(f"its parameter '{name}' has no name, or no place that we know ('in: {place}')")
            if place in ("header", "cookie") and not _HEADER_NAME.fullmatch(name):
                raise Unusable(f"'{name}' cannot be the name of a {place}")
            if (place, name.lower()) not in self._ours and (place != "path" or name in variables):
                found[place, name.lower() if place == "header" else name] = each | {"name": name}
        return list(found.values())

    def _parameter(self, given: dict[str, Any]) -> tuple[Any, Plan]:
        """Its schema, and how it is written."""
        written = {"name": given["name"], "in": given["in"]}
        for media_type, content in mapping(given.get("content")).items():
            return mapping(content).get("schema"), written | {"media": media_type}
        styles = _STYLES[given["in"]]
        if self._document.is_swagger:
            return given.get("schema") or given, written | _collection_style(given, styles[0])
        if (style := given.get("style", styles[0])) not in styles:
            raise Unusable(f"its {given['in']} parameter '{given['name']}' cannot have the style '{style}'")
        return given.get("schema"), written | _style(given, style)

    def _described(self, node: Any, about: dict[str, Any], weight: Weight) -> Any:
        schema, words = self._schemas.translate(node, weight, 3), about.get("description")
        if not isinstance(schema, dict) or not isinstance(words, str) or not words.strip():
            return schema
        weight.written += len(words) // 32
        return schema | {"description": words.strip()}

    def _swagger_body(self, operation: Operation, parameters: list[dict[str, Any]]) -> dict[str, Any]:
        """Swagger's body and form parameters, as OpenAPI 3 would write them."""
        consumes = [*map(str, listed(operation.node.get("consumes", self._document.root.get("consumes"))))]
        for each in (each for each in parameters if each["in"] == "body"):
            return each | {"content": dict.fromkeys(consumes or ["application/json"], each)}
        fields = {each["name"]: each for each in parameters if each["in"] == "formData"}
        required = [name for name, each in fields.items() if each.get("required")]
        has_file = any(each.get("type") == "file" for each in fields.values())
        content = {
            "schema": {"type": "object", "properties": fields, "required": required},
            "encoding": {name: _collection_style(each, "form") for name, each in fields.items()},
        }
        media_type = MULTIPART if has_file or (MULTIPART in consumes and FORM not in consumes) else FORM
        return {"required": bool(required), "content": {media_type: content} if fields else {}}

    def _body(self, body: dict[str, Any], schema: Schema, weight: Weight) -> Plan:
        """Adds its arguments to the schema."""
        media_type, kind, content = self._best(body["content"])
        node, is_required = content.get("schema"), body.get("required") is True
        plan: Plan = {"media": media_type, "kind": kind, "required": is_required}
        if kind == "file":
            return plan | {"files": [{"name": "file", "required": is_required}]}
        parts, read_only = list(self._schemas.parts(node)), self._schemas.read_only(node)
        fields = [each for part in parts for each in mapping(part.get("properties")).items()]
        required = [each for part in parts for each in listed(part.get("required")) if isinstance(each, str)]
        files = self._files(node) if kind == "multipart" else {}
        if files:
            plan["files"] = [
                {"name": k, "many": many, "required": is_required and k in required} for k, many in files.items()
            ]
        if kind != "json" and (encodings := mapping(content.get("encoding"))):
            plan["styles"] = {name: _encoding(mapping(each)) for name, each in encodings.items()}
        kept = [(name, each) for name, each in fields if name not in read_only and name not in files]
        if kind == "text" or not _is_spread(parts) or any(name in schema["properties"] for name, _ in kept):
            plan["argument"] = "request_body" if "body" in schema["properties"] else "body"
            whole = {"type": "string"} if kind == "text" else _less(node, parts, files)
            _add(
                schema,
                plan["argument"],
                self._described(whole, body, weight),
                is_required and (not files or {*required} - {*files}),
            )
            return plan
        undescribed = sorted({*required} - {*read_only, *files, *schema["properties"], *dict(kept)})
        for name, each in kept:
            _add(schema, name, self._schemas.translate(each, weight, 3), is_required and name in required)
        for name in undescribed:
            _add(schema, name, {}, is_required)
        names = [*dict(kept), *undescribed]
        if not is_required and (needed := [each for each in names if each in required]):
            # The body may be left out, but any one of its fields makes it need the required ones.
            weight.written += len(names) * len(needed)
            for name in (each for each in names if needed != [each]):
                schema.setdefault("dependentRequired", {})[name] = [each for each in needed if each != name]
        others = [part.get("additionalProperties") for part in parts]
        if False not in others and (stated := [each for each in others if each is not None]):
            schema["additionalProperties"] = self._schemas.translate(stated[0], weight, 2)
        return plan

    def _best(self, contents: dict[str, Any]) -> tuple[str, str, dict[str, Any]]:
        usable = [(name, kind, mapping(each)) for name, each in contents.items() if (kind := self._kind(name, each))]
        if not usable:
            raise Unusable(f"its body is {', '.join(contents)[:200]}, and we write JSON, forms, plain text and files")

        def rank(choice: tuple[str, str, dict[str, Any]]) -> tuple[bool, int, bool]:
            name, kind, content = choice
            takes_files = kind == "multipart" and bool(self._files(content.get("schema")))
            return not takes_files, _KINDS.index(kind), not name.startswith("application/json")

        name, kind, content = min(usable, key=rank)
        return "application/json" if kind == "json" and "*" in name else name, kind, content

    def _kind(self, media_type: str, content: Any) -> str:
        bare, node = media_type.partition(";")[0].strip().lower(), mapping(content).get("schema")
        parts = list(self._schemas.parts(node))
        is_structured = any(each.get("type") in ("object", "array") or "properties" in each for each in parts)
        if not _MEDIA_TYPE.fullmatch(media_type):
            return ""
        if is_json(bare) or (bare in ("*/*", "application/*") and not self._is_file(node)):
            return "json"
        if bare in (FORM, MULTIPART):
            return "form" if bare == FORM else "multipart"
        if is_structured or bare.startswith("multipart/"):
            return ""
        is_text = bare.startswith("text/") or any(each.get("type") == "string" for each in parts)
        return "text" if is_text and not self._is_file(node) and "*" not in bare else "file"

    def _is_file(self, node: Any) -> bool:
        return any(
            each.get("format") == "binary"
            or each.get("type") == "file"
            or ("contentMediaType" in each and "contentEncoding" not in each and each.get("type", "string") == "string")
            for each in self._optional_parts(node)
        )

    def _optional_parts(self, node: Any) -> list[dict[str, Any]]:
        """Its parts, and those of its alternatives, by which an optional value is often written."""
        parts = list(self._schemas.parts(node))
        choices = (each for part in parts for key in ("anyOf", "oneOf") for each in listed(part.get(key)))
        return [*parts, *(part for each in choices for part in self._schemas.parts(each))]

    def _files(self, node: Any) -> dict[str, bool]:
        """The fields of a multipart body that take files, each with whether it takes several."""
        found, read_only = {}, self._schemas.read_only(node)
        for part in self._schemas.parts(node):
            for name, each in mapping(part.get("properties")).items():
                many = any(self._is_file(inner.get("items")) for inner in self._optional_parts(each))
                if name not in read_only and (many or self._is_file(each)):
                    found[name] = many
        return found


def _is_spread(parts: list[dict[str, Any]]) -> bool:
    """Whether the body is an object that its properties describe in full, so that they can stand as arguments."""
    types = [listed(each["type"]) or [each["type"]] for each in parts if "type" in each]
    has_more = any(each.keys() & {"oneOf", "anyOf", "not", "if", "patternProperties"} for each in parts)
    return any(each.get("properties") for each in parts) and not has_more and all("object" in each for each in types)


def _less(node: Any, parts: list[dict[str, Any]], files: Collection[str]) -> Any:
    """The body's schema without the fields that the call's files fill."""
    if not files:
        return node
    gone = {"properties": {name: {"readOnly": True} for name in files}}
    return {"allOf": [*({k: v for k, v in each.items() if k not in ("$ref", "allOf")} for each in parts), gone]}


def _add(schema: Schema, name: str, inner: Any, is_required: object) -> None:
    """Adds a parameter to the schema. A name that stands in two places is one argument, which must fit both."""
    earlier = schema["properties"].get(name, inner)
    schema["properties"][name] = inner if earlier == inner else {"allOf": [earlier, inner]}
    if is_required and name not in schema["required"]:
        schema["required"].append(name)


def _style(given: dict[str, Any], style: str) -> Plan:
    written = {"style": style, "explode": given.get("explode", style == "form") is True}
    return written | ({"reserved": True} if given.get("allowReserved") is True else {})


def _encoding(given: dict[str, Any]) -> Plan:
    if given.keys() & {"style", "explode", "allowReserved"} and given.get("style", "form") in _STYLES["query"]:
        return _style(given, given.get("style", "form"))
    stated = str(given.get("contentType") or "").partition(",")[0].strip()
    return {"media": stated} if _MEDIA_TYPE.fullmatch(stated) and "*" not in stated else {}


def _collection_style(given: dict[str, Any], usual: str) -> Plan:
    written = str(given.get("collectionFormat"))
    return {"style": _COLLECTIONS.get(written, usual), "explode": written == "multi"}
