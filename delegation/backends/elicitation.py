"""An MCP server's forms as a question, and the answer as their content."""

import json
from typing import Any

from pydantic import ValidationError

from delegation.backends.base import Asked
from drivethru.sdk.errors import BadReply
from drivethru.sdk.questions import QuestionSpec
from marketplace.lib import schemas

Forms = dict[str, dict[str, Any]]
"""Each request's `message` and `requestedSchema`, by its key."""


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
    return [{"id": id, "label": str(label or id)} for id, label in ids] if len(ids) <= 50 else []


def question(topic: str, forms: Forms) -> Asked:
    items, item_schemas = [], {}
    try:
        for key, form in forms.items():
            root, message = form["requestedSchema"], form["message"].strip()
            fields = {name: schemas.resolve(root, each) for name, each in schemas.properties(root).items()}
            for index, (name, schema) in enumerate(fields.items()):
                label = schema.get("description") or schema.get("title") or name
                text = (message or label) if len(fields) == 1 else label if index else f"{message}\n{label}".strip()
                many = schema.get("type") == "array"
                options = _options(schemas.resolve(root, schema.get("items")) if many else schema)
                id, required = _item_id(forms, key, name), name in schemas.required(root)
                items.append({"id": id, "text": text, "options": options, "multiple": many, "required": required})
                item_schemas[id] = schema
            if not fields:
                options = [{"id": "accept", "label": "Go on"}]
                items.append({"id": _item_id(forms, key, "confirm"), "text": message or "Go on?", "options": options})
        return Asked(QuestionSpec.model_validate({"topic": topic, "items": items}), item_schemas)
    except (ValidationError, KeyError, TypeError, AttributeError):
        raise BadReply("The tool asked for input that is not a form of 1 to 10 fields.") from None


def responses(forms: Forms, answer: dict[str, Any] | None) -> dict[str, dict[str, Any]]:
    if answer is None or "answers" not in answer:
        return {key: {"action": "decline" if answer else "cancel"} for key in forms}
    found = {}
    for key, form in forms.items():
        root = form["requestedSchema"]
        content = {
            name: schemas.typed(schemas.resolve(root, schema), given)
            for name, schema in schemas.properties(root).items()
            if (given := answer["answers"].get(_item_id(forms, key, name)))
        }
        found[key] = {"action": "accept", "content": content}
    return found
