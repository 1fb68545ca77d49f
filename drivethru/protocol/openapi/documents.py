"""An OpenAPI document's bytes as plain values, and the references inside it."""

import json
import math
import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

import yaml

from drivethru.protocol.errors import DriveThruError

MAX_BYTES = 20 * 2**20
MAX_VALUES = 10_000_000
"""How many values a document may stand for, once its aliases or references are followed."""
TOO_LARGE = f"The document is over {MAX_BYTES // 2**20} MB. Make a smaller one with the operations that you need."
_MAX_DEPTH = 200
_PAGE = re.compile(rb"\s*<")
_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,99})(\.[0-9]+)?([eE][-+]?[0-9]{1,2})?")
_WORDS: dict[str, Any] = {
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
}


class BadDocument(DriveThruError):
    """The whole document is unusable, so nothing can be imported from it."""

    code = "invalid_document"


class Unusable(Exception):
    """One operation cannot be imported. The message says why, and the rest of the document still can be."""


def too_expansive(what: str, most: int = MAX_VALUES, advice: str = "So it was not read.") -> BadDocument:
    return BadDocument(f"The document's {what} expand to more than {most:,} values. {advice}")


class Document:
    def __init__(self, content: bytes) -> None:
        if len(content) > MAX_BYTES:
            raise BadDocument(TOO_LARGE)
        if _PAGE.match(content.removeprefix(b"\xef\xbb\xbf")):
            raise BadDocument(
                "This is a page of HTML, not an OpenAPI document. Give the JSON or YAML that the page shows, "
                "which is often at /openapi.json."
            )
        self.root = mapping(_parse(content))
        version = str(self.root.get("openapi") or self.root.get("swagger") or "")
        if not version:
            raise BadDocument("This is not an OpenAPI document: it has no 'openapi' or 'swagger' key at its top.")
        if not version.startswith(("2", "3")):
            raise BadDocument(f"Version {version[:20]} cannot be read. Use OpenAPI 3.0 or 3.1, or Swagger 2.0.")
        self.is_swagger = version.startswith("2")
        self.has_json_schema = not self.is_swagger and not version.startswith("3.0")
        """From 3.1 on, its schemas are JSON Schema, so a keyword beside a `$ref` counts."""

    def at(self, reference: str) -> Any:
        if not reference.startswith("#"):
            raise Unusable(f"its $ref {reference[:200]} is in another document, and we fetch none")
        node: Any = self.root
        try:
            start, *steps = unquote(reference).split("/")
            for step in steps if start == "#" else [start]:
                step = step.replace("~1", "/").replace("~0", "~")
                node = node[int(step) if isinstance(node, list) else step]
        except (LookupError, ValueError, TypeError):
            raise Unusable(f"its $ref {reference[:200]} leads nowhere") from None
        return node

    def follow(self, node: Any) -> dict[str, Any]:
        """The mapping that this is or refers to. What stands beside a reference wins over what it refers to."""
        found = mapping(node)
        for _ in range(32):
            if not isinstance(reference := found.get("$ref"), str):
                return found
            found = mapping(self.at(reference)) | {key: value for key, value in found.items() if key != "$ref"}
        raise Unusable(f"its $ref {found.get('$ref')} leads only to itself")


def mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def _finite(text: str) -> float | str:
    return number if math.isfinite(number := float(text)) else text


def _parse(content: bytes) -> Any:
    """Parses JSON or YAML. JSON is tried first, since the YAML parser would read it at many times the cost."""
    with suppress(ValueError, RecursionError):
        return json.loads(content, parse_float=_finite, parse_constant=str)
    try:
        return _from_yaml(content)
    except yaml.MarkedYAMLError as error:
        where = f" at line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise BadDocument(f"The document is not valid JSON or YAML{where}: {error.problem}.") from None
    except yaml.YAMLError:
        raise BadDocument("The document is not JSON or YAML. Save it as UTF-8 text.") from None


@dataclass
class _Open:
    """A list or mapping whose end has yet to come."""

    value: Any
    anchor: str | None = None
    begins_at: int = 0
    key: str | None = None

    def add(self, value: Any, text: str) -> None:
        if isinstance(self.value, list):
            self.value.append(value)
        elif self.key is None:
            self.key = text
        else:
            merged = (listed(value) or [value]) if self.key == "<<" else []
            for each in merged:
                self.value.update({key: inner for key, inner in mapping(each).items() if key not in self.value})
            if not merged:
                self.value[self.key] = value
            self.key = None


def _from_yaml(content: bytes) -> Any:
    """Builds values from the parser's events, so that depth and aliases are bounded before they cost anything.

    As OpenAPI asks, keys are text and values follow YAML 1.2: `NO`, `0042` and `2027-03-04` are all text.
    """
    stack, count = [_Open([])], 0
    anchored: dict[str | None, tuple[Any, int]] = {}
    for event in yaml.parse(content, Loader=yaml.CSafeLoader):
        if isinstance(event, yaml.ScalarEvent):
            anchored[event.anchor] = value, _ = (_scalar(event.value) if event.implicit[0] else event.value), 1
            stack[-1].add(value, event.value)
        elif isinstance(event, yaml.CollectionStartEvent):
            stack.append(_Open({} if isinstance(event, yaml.MappingStartEvent) else [], event.anchor, count))
            if len(stack) > _MAX_DEPTH:
                raise BadDocument(f"The document nests more than {_MAX_DEPTH} levels deep.")
        elif isinstance(event, yaml.CollectionEndEvent):
            ended = stack.pop()
            anchored[ended.anchor] = ended.value, count - ended.begins_at
            stack[-1].add(ended.value, "")
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in anchored:
                raise BadDocument(f"The alias *{event.anchor} stands inside what it names, or names nothing before it.")
            value, size = anchored[event.anchor]
            count += size
            if count > MAX_VALUES:
                raise too_expansive("aliases")
            stack[-1].add(value, "" if size > 1 else str(value))
        count += 1
    return next(filter(None, stack[0].value), None)


def _scalar(text: str) -> Any:
    return json.loads(text) if _NUMBER.fullmatch(text) else _WORDS.get(text, text)
