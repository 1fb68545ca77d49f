"""Form fields made from a JSON Schema that a stranger wrote. What has no plainer field is typed as JSON."""

import json
from typing import Any

from django import forms

from marketplace.lib import jsonio, schemas
from marketplace.lib.errors import Refusal
from marketplace.lib.schemas import Schema
from marketplace.web.templatetags.ui import sentence

_HINTS = {
    "array": 'As JSON, such as ["first", "second"].',
    "object": 'As JSON, such as {"name": "value"}.',
    "date-time": "Such as 2026-04-01T09:00:00Z.",
}
_ANY_JSON = 'As JSON: text goes in "double quotes".'


class JSONField(forms.CharField):
    widget = forms.Textarea({"rows": 3, "class": "mono", "spellcheck": "false"})

    def clean(self, value: Any) -> Any:
        text = super().clean(value)
        try:
            return jsonio.loads(text) if text else None
        except Refusal as refusal:
            raise forms.ValidationError(refusal.detail.replace("The body", "This")) from None


class _Number(forms.FloatField):
    def clean(self, value: Any) -> Any:
        number = super().clean(value)
        return int(value) if number is not None and value.strip().removeprefix("-").isdecimal() else number


class _Date(forms.DateField):
    widget = forms.DateInput({"type": "date"})

    def clean(self, value: Any) -> Any:
        day = super().clean(value)
        return day and day.isoformat()


def _label(value: Any) -> str:
    if isinstance(value, bool):
        return "Yes" if value else "No"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _flattened(root: Schema, schema: Any) -> Schema:
    """Sees through `$ref`, and through the wrappers that only make a value optional."""
    own = schemas.resolve(root, schema) | (schema if isinstance(schema, dict) else {})
    for key in ("anyOf", "oneOf", "allOf"):
        if isinstance(own.get(key), list):
            branches = [each for each in (schemas.resolve(root, x) for x in own[key]) if each.get("type") != "null"]
            if len(branches) == 1:
                return branches[0] | own
            if branches and all("const" in each for each in branches):
                return own | {"enum": [each["const"] for each in branches]}
    return own | {"enum": [own["const"]]} if "const" in own else own


def field_for(root: Schema, name: str, schema: Any, *, required: bool) -> forms.Field:
    """Its cleaned value is the argument itself, or None to leave it out."""
    own = _flattened(root, schema)
    kinds = schemas.types(root, own) - {"null"}
    kind = next(iter(kinds)) if len(kinds) == 1 else ""
    choices = own["enum"] if isinstance(own.get("enum"), list) else [True, False] if kind == "boolean" else []
    initial, hint = own.get("default"), ""
    as_json = None if initial is None else json.dumps(initial, ensure_ascii=False)
    field: forms.Field
    if choices:
        options = [(json.dumps(each, ensure_ascii=False), _label(each)) for each in choices if each is not None]
        blank = ("", "Choose one" if required else "Not set")
        field = forms.TypedChoiceField(choices=[blank, *options], coerce=json.loads, empty_value=None)
        initial = as_json
    elif kind == "integer":
        field = forms.IntegerField()
    elif kind == "number":
        field = _Number()
    elif kind == "string" and own.get("format") == "date":
        field = _Date()
    elif "string" in kinds and not kinds & {"object", "array"}:
        field, hint = forms.CharField(empty_value=None), _HINTS.get(str(own.get("format")), "")
    else:
        field, hint, initial = JSONField(), _HINTS.get(kind, _ANY_JSON), as_json
        if members := schemas.properties(_flattened(root, own.get("items", own))):
            hint = f"As JSON: {'a list of objects' if kind == 'array' else 'an object'} with {', '.join(members)}."
    field.required, field.initial = required, initial
    field.label = sentence(name) + ("" if required else " (optional)")
    field.help_text = f"{own.get('description') or ''} {hint}".strip()
    return field


def violation(root: Schema, schema: Any, value: Any) -> str | None:
    """How one argument breaks its own part of the schema."""
    shared = {key: root[key] for key in ("$schema", "$defs", "definitions") if key in root}
    return schemas.violation(shared | {"allOf": [schema]}, value)
