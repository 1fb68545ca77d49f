"""A call's arguments and files as the request that an operation's plan describes."""

import base64
import hashlib
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any
from urllib.parse import quote

import httpx

from drivethru.protocol.openapi import styles
from drivethru.protocol.openapi.operations import VARIABLE
from drivethru.protocol.openapi.plans import Plan
from drivethru.protocol.openapi.styles import BadValue, escaped

File = dict[str, Any]
_AS_WRITTEN = "/%:@!$&'()*+,;="


@dataclass
class Request:
    path: str
    query: list[str]
    """Each `name=value`, escaped."""
    headers: dict[str, str]
    content: bytes = b""


def write(plan: Plan, arguments: dict[str, Any], files: list[File], credentials: Collection[str] = ()) -> Request:
    """Builds the request. `credentials` are the names in the query that are ours to set. Raises `BadValue`."""
    given = [(each, arguments[each["name"]]) for each in plan["parameters"] if arguments.get(each["name"]) is not None]
    path, _, fixed = _path(plan, arguments).partition("?")
    ours = [*credentials, *(each.partition("=")[0] for each in fixed.split("&"))]
    query, cookies = (
        _pairs([each for each in given if each[0]["in"] == place], [*ours, *(p["name"] for p in plan["parameters"])])
        for place in ("query", "cookie")
    )
    headers = {each["name"]: styles.in_header(each, value) for each, value in given if each["in"] == "header"}
    request = Request(path, [*filter(None, [fixed]), *_escaped(query)], headers)
    if cookies:
        headers["Cookie"] = "; ".join(_escaped(cookies))
    placed = _placed(plan.get("body", {}).get("files", []), files)
    if "body" in plan:
        _write_body(request, plan, arguments, placed)
    return request


def _path(plan: Plan, arguments: dict[str, Any]) -> str:
    parameters = {each["name"]: each for each in plan["parameters"] if each["in"] == "path"}
    pieces = VARIABLE.split(plan["path"].partition("#")[0])  # Fixed text and variables take turns.
    path = "".join(
        styles.in_path(parameters[each], arguments.get(each)) if index % 2 else quote(each, safe=_AS_WRITTEN + "?")
        for index, each in enumerate(pieces)
    )
    if {".", ".."} & {*path.partition("?")[0].split("/")}:
        raise BadValue("a part of the path would be '.' or '..'")
    return path


def _pairs(
    given: list[tuple[Plan, Any]], taken: Collection[str], escape: styles.Escape = escaped
) -> list[tuple[str, str]]:
    """The query's pairs.

    An object may be written as one pair for each key, and no such key may pose as another parameter.
    """
    pairs, others = [], {each.lower() for each in taken}
    for parameter, value in given:
        for name, text in styles.in_query(parameter, value, escape):
            stem = name.partition("[")[0]
            if stem != parameter["name"].partition("[")[0] and stem.strip().lower() in others:
                raise BadValue(f"'{parameter['name']}' cannot have the key '{name}', which is another parameter's name")
            pairs.append((name, text))
    return pairs


def _escaped(pairs: list[tuple[str, str]]) -> list[str]:
    return [f"{escaped(name)}={text}" for name, text in pairs]


def _placed(fields: list[Plan], files: list[File]) -> list[tuple[str, File]]:
    """Assigns files to fields. A file goes to the field that it is named after, and the others fill the rest, required
    ones first.
    """
    if any("base64" not in each for each in files):
        raise BadValue("a file must be sent itself, since we fetch no URL")
    placed: list[tuple[str, File]] = []
    for file in sorted(files, key=lambda each: all(PurePath(each["name"]).stem != f["name"] for f in fields)):
        filled = dict(placed)
        free = [each for each in fields if each.get("many") or each["name"] not in filled]
        if not free:
            raise BadValue(f"it takes {len(fields) or 'no'} file{'' if len(fields) == 1 else 's'}")
        named = (each for each in free if each["name"] == PurePath(file["name"]).stem)
        needed = (each for each in free if each["required"] and each["name"] not in filled)
        placed.append(([*named, *needed, *free][0]["name"], file))
    if missing := [each["name"] for each in fields if each["required"] and each["name"] not in dict(placed)]:
        raise BadValue(f"it needs a file for '{missing[0]}', sent among the call's files")
    return placed


def _write_body(request: Request, plan: Plan, arguments: dict[str, Any], files: list[tuple[str, File]]) -> None:
    body, elsewhere = plan["body"], {each["name"] for each in plan["parameters"]}
    if "argument" in body:
        value, is_given = arguments.get(body["argument"], {}), body["argument"] in arguments
    else:
        value = {name: each for name, each in arguments.items() if name not in elsewhere}
        is_given = bool(value)
    if not (is_given or files or body["required"]):
        return
    media_type = body["media"]
    if body["kind"] in ("form", "multipart") and not isinstance(value, dict):
        raise BadValue("the body is a form, so it must be an object")
    match body["kind"]:
        case "json":
            request.content = styles.as_json(value).encode()
        case "text":
            request.content = styles.as_text(value).encode()
        case "form":
            request.content = "&".join(_escaped(_pairs(_fields(body, value), [*value, *elsewhere]))).encode()
        case "multipart":
            media_type, request.content = _multipart(body, value, files, elsewhere)
        case "file":
            media_type, request.content = files[0][1]["media_type"], base64.b64decode(files[0][1]["base64"])
            media_type = media_type if "*" in body["media"] else body["media"]
    request.headers["Content-Type"] = media_type


def _fields(body: Plan, values: dict[str, Any]) -> list[tuple[Plan, Any]]:
    """With no style of its own, a field is JSON if it is an object, and a list gives one field for each item."""
    fields = []
    for name, value in values.items():
        stated = body.get("styles", {}).get(name, {})
        for each in value if isinstance(value, list) and not stated else [value]:
            usual = {"media": "application/json"} if isinstance(each, dict | list) else {}
            fields += [] if each is None else [({"name": name} | (stated or usual), each)]
    return fields


def _multipart(body: Plan, values: dict[str, Any], files: list[tuple[str, File]], taken: set[str]) -> tuple[str, bytes]:
    parts: list[tuple[str, tuple[str | None, bytes, str | None]]] = []
    for field, value in _fields(body, values):
        pairs = _pairs([(field, value)], [*values, *taken], str)
        parts += [(name, (None, text.encode(), field.get("media"))) for name, text in pairs]
    parts += [(name, (each["name"], base64.b64decode(each["base64"]), each["media_type"])) for name, each in files]
    if not parts:
        return "multipart/form-data; boundary=empty", b"--empty--\r\n"
    # A resend has the same boundary, since a server compares the whole body with that of the same idempotency key.
    boundary = hashlib.sha256(b"".join(content for _, (_, content, _) in parts)).hexdigest()[:32]
    headers = {"Content-Type": f"multipart/form-data; boundary={boundary}"}
    encoded = httpx.Request("POST", "/", files=parts, headers=headers)
    return encoded.headers["content-type"], encoded.read()
