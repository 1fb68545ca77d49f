"""An MCP server's forms as questions, and the answers as their content."""

import json
from typing import Any

from pydantic import ValidationError

from delegation.backends.base import Asked
from drivethru.protocol import coercion, schemas
from drivethru.protocol.questions import MAX_ITEMS, MAX_OPTIONS, QuestionSpec, visit_item

Forms = dict[str, dict[str, Any]]
"""Each request by its key. It has a `message`, and a `requestedSchema` or a `url` to visit."""


def _item_id(forms: Forms, key: str, name: str) -> str:
    return name if len(forms) == 1 else f"{key}.{name}"


def _options(schema: dict[str, Any]) -> list[dict[str, str]]:
    if schema.get("type") == "boolean":
        return [{"id": "true", "label": "Yes"}, {"id": "false", "label": "No"}]
    titled = [each for each in schema.get("oneOf") or schema.get("anyOf") or [] if "const" in each]
    values = schema.get("enum", [])
    pairs = [(each["const"], each.get("title")) for each in titled] or zip(
        values, schema.get("enumNames") or values, strict=False
    )
    ids = [(value if isinstance(value, str) else json.dumps(value), label) for value, label in pairs]
    return [{"id": id, "label": str(label or id)} for id, label in ids] if len(ids) <= MAX_OPTIONS else []


def questions(topic: str, forms: Forms) -> list[Asked]:
    """The questions to ask, one after the other: a long form takes several, and each link one of its own.

    Raises `ValueError` if the server asked for anything else.
    """
    items, item_schemas, visits = list[dict[str, Any]](), {}, []
    try:
        for key, form in forms.items():
            message = form["message"].strip()
            if "url" in form:
                item = visit_item(_item_id(forms, key, "visit"), message or "Open this link to go on.")
                visits.append(Asked(QuestionSpec(topic=topic, items=[item], link=form["url"])))
                continue
            root = form["requestedSchema"]
            fields = {name: schemas.resolve(root, each) for name, each in schemas.properties(root).items()}
            for index, (name, schema) in enumerate(fields.items()):
                label = schema.get("description") or schema.get("title") or name
                opens_page = not index or len(items) % MAX_ITEMS == 0
                text = (
                    (message or label) if len(fields) == 1 else f"{message}\n{label}".strip() if opens_page else label
                )
                many = schema.get("type") == "array"
                options = _options(schemas.resolve(root, schema.get("items")) if many else schema)
                id, required = _item_id(forms, key, name), name in schemas.required(root)
                items.append({"id": id, "text": text, "options": options, "multiple": many, "required": required})
                item_schemas[id] = schema
            if not fields:
                options = [{"id": "accept", "label": "Go on"}]
                items.append({"id": _item_id(forms, key, "confirm"), "text": message or "Go on?", "options": options})
        pages = (items[start : start + MAX_ITEMS] for start in range(0, len(items), MAX_ITEMS))
        return visits + [
            Asked(QuestionSpec.model_validate({"topic": topic, "items": each}), item_schemas) for each in pages
        ]
    except (ValidationError, KeyError, TypeError, AttributeError):
        raise ValueError("The tool asked for input that is neither a form nor a web link.") from None


def joined(earlier: dict[str, Any], answer: dict[str, Any] | None) -> dict[str, Any] | None:
    """The answer to one question, together with the answers to the questions before it."""
    return answer | {"answers": earlier | answer["answers"]} if answer and "answers" in answer else answer


def responses(forms: Forms, answer: dict[str, Any] | None) -> dict[str, dict[str, Any]]:
    if answer is None or "answers" not in answer:
        return {key: {"action": "decline" if answer else "cancel"} for key in forms}
    found: dict[str, dict[str, Any]] = {}
    for key, form in forms.items():
        if "url" in form:
            found[key] = {"action": "accept"}
            continue
        root = form["requestedSchema"]
        content = {
            name: coercion.typed(schemas.resolve(root, schema), given)
            for name, schema in schemas.properties(root).items()
            if (given := answer["answers"].get(_item_id(forms, key, name)))
        }
        found[key] = {"action": "accept", "content": content}
    return found
