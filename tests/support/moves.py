"""Finds all that somebody can do, from the REST document, the site's routes and the agent tools, and does it at random.

Nothing here lists the moves, so a new route or tool is tried as soon as it exists. A field that `vocabulary` does not
name gets a value that fits its schema.
"""

import json
from dataclasses import dataclass
from urllib.parse import urljoin

import lxml.html
from django.db import transaction
from django.urls import get_resolver
from django.utils.regex_helper import normalize

from delegation.tools import lists
from delegation.tools.base import Use
from marketplace.lib.errors import Refusal
from tests.support.site import ROOT

DOCUMENT = json.loads((ROOT / "docs/openapi.json").read_text())


class Inventor:
    """`vocabulary` maps a field's name to a function that gives a value. `words` gives any other text."""

    def __init__(self, random, vocabulary, words):
        self.random, self.vocabulary, self.words = random, vocabulary, words

    def value(self, schema, name=""):
        if name in self.vocabulary:
            return self.vocabulary[name]()
        while "$ref" in schema or "anyOf" in schema:
            if "$ref" in schema:
                schema = DOCUMENT["components"]["schemas"][schema["$ref"].rpartition("/")[2]]
            else:
                schema = self.random.choice([each for each in schema["anyOf"] if each != {"type": "null"}])
        if "enum" in schema:
            return self.random.choice(schema["enum"])
        match schema.get("type"):
            case "object":
                return self._object(schema)
            case "array":
                return [self.value(schema.get("items", {}), f"{name}[]")]
            case "boolean":
                return self.random.random() < 0.7
            case "integer" | "number":
                return self.random.choice([1, 5, 100])
        return self.words()

    def _object(self, schema):
        if isinstance(each := schema.get("additionalProperties"), dict):
            return {self.vocabulary["capability"](): self.value(each)}
        fields = schema.get("properties", {})
        weights = [5 if name in self.vocabulary or f"{name}[]" in self.vocabulary else 1 for name in fields]
        chosen = self.random.choices(list(fields), weights, k=self.random.choice([1, 1, 2])) if fields else []
        return {name: self.value(fields[name], name) for name in [*schema.get("required", []), *chosen]}

    def path(self, template, names):
        """A parameter is looked up by the part of the path before it, such as `calls/`, and then by its own name."""
        for name in names:
            before = template.partition(f"{{{name}}}")[0].rstrip("/").rpartition("/")[2]
            found = self.vocabulary.get(f"{before}/{name}") or self.vocabulary.get(f"{before}/")
            template = template.replace(f"{{{name}}}", str((found or self.vocabulary.get(name, lambda: 1))()))
        return template


@dataclass(frozen=True)
class RestMove:
    name: str
    method: str
    path: str
    operation: dict

    def make(self, inventor, player):
        parameters = self.operation.get("parameters", [])
        path = inventor.path(self.path, [each["name"] for each in parameters if each["in"] == "path"])
        path += "?accept_changes=true" * any(each["name"] == "accept_changes" for each in parameters)
        schema = self.operation.get("requestBody", {}).get("content", {}).get("application/json", {}).get("schema")
        return player.rest(self.method, path, inventor.value(schema) if schema else None)


@dataclass(frozen=True)
class SiteMove:
    name: str
    parameters: tuple

    def make(self, inventor, player):
        """Opens the page and sends one of its forms with a field or two changed, or posts to a route with no page."""
        path = inventor.path(self.name, self.parameters)
        page = player.browser.get(path, inventor.vocabulary["the page's query"]())
        if page.status_code == 405:
            return _is_done(player.browser.post(path))
        if page.status_code != 200 or page.streaming or b"<main" not in page.content:
            return False
        if not (forms := lxml.html.fromstring(page.content).xpath("//main//form[@method='post']")):
            return False
        form = inventor.random.choice(forms)
        action = urljoin(page.wsgi_request.get_full_path(), form.get("action", ""))
        return _is_done(player.browser.post(action, _filled(form, inventor)))


def _is_done(reply):
    return reply.status_code in (302, 303)


def _filled(form, inventor):
    random, data = inventor.random, {}
    for name, value in form.form_values():
        data.setdefault(name, []).append(value)
    fields = [each for each in form.inputs if each.name and each.get("type") not in ("hidden", "file")]
    for field in fields:
        is_needed = field.get("required") is not None and not any(data.get(field.name, []))
        if is_needed or random.random() < 1.5 / len(fields):
            if field.tag == "select":
                data[field.name] = [random.choice(field.value_options)]
            elif field.get("type") in ("checkbox", "radio"):
                data[field.name] = [] if field.get("checked") is not None else [field.get("value", "on")]
            else:
                data[field.name] = [str(inventor.value({}, field.name))]
    buttons = form.xpath(".//button[@name]")
    return data | {each.get("name"): each.get("value", "") for each in random.sample(buttons, len(buttons[:1]))}


@dataclass(frozen=True)
class ToolMove:
    name: str

    def make(self, inventor, player):
        actor = player.agent()
        for tool in (each for each in lists.platform(actor) if each.name == self.name):
            try:
                with transaction.atomic():
                    return bool(tool.run(Use(actor, "mcp"), inventor.value(tool.schema)))
            except Refusal:
                pass
        return False


def _routes(patterns, prefix=""):
    for each in patterns:
        regex = prefix + each.pattern.regex.pattern.removeprefix("^")
        if hasattr(each, "url_patterns"):
            yield from _routes(each.url_patterns, regex)
        elif each.callback.__module__.startswith("marketplace.web"):
            template, names = normalize(regex)[0]
            yield SiteMove("/" + template % {name: f"{{{name}}}" for name in names}, tuple(names))


def all_moves(agent):
    """By name. `agent` is a principal that has every tool."""
    rest = [
        RestMove(operation["operationId"], method, path, operation)
        for path, methods in DOCUMENT["paths"].items()
        for method, operation in methods.items()
        if method != "get"
    ]
    tools = [ToolMove(each.name) for each in lists.platform(agent)]
    named = {each.name: each for each in (*rest, *_routes(get_resolver().url_patterns))}
    return named | {f"tool {each.name}": each for each in tools}
