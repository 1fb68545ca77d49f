"""The form that starts a call: a message in chat, or one capability's arguments."""

import base64
from typing import Any
from urllib.parse import quote
from uuid import uuid4

from django import forms
from django.conf import settings
from django.http import HttpRequest
from django.template.defaultfilters import filesizeformat

from delegation.engine.requests import CallRequest
from delegation.policy import Grant
from drivethru.models import Capability
from marketplace.lib import schemas, validation
from marketplace.web.calls import arguments
from marketplace.web.forms import Form, posted


class _ManyFiles(forms.FileInput):
    allow_multiple_selected = True


class _Uploads(forms.Field):
    widget = _ManyFiles

    def clean(self, value: Any) -> list[dict[str, str]]:
        uploads, most = value or [], settings.MAX_REQUEST_BYTES * 3 // 4  # As much as fits in base64 over REST.
        if sum(each.size for each in uploads) > most:
            raise forms.ValidationError(f"Files can be {filesizeformat(most)} in all. Send smaller ones.")
        return [
            {
                "name": each.name,
                "media_type": each.content_type or "application/octet-stream",
                "base64": base64.b64encode(each.read()).decode(),
            }
            for each in uploads
        ]


class Composer(Form):
    key = forms.CharField(widget=forms.HiddenInput, max_length=64)
    message = forms.CharField(required=False, widget=forms.Textarea({"rows": 2}))
    uploads = _Uploads(label="Files", required=False)

    def __init__(self, request: HttpRequest, grant: Grant, capability: Capability) -> None:
        super().__init__(posted(request), request.FILES or None)
        self.target, self.capability = grant.target, capability
        self.schema = None if capability.is_chat else grant.schema(capability)
        self.next_key = uuid4().hex
        """Drawn with the form, so that sending it twice makes one call."""
        self._names: dict[str, str] = {}
        root, needed = self.schema or {}, schemas.required(self.schema)
        for name, each in schemas.properties(root).items():
            field = f"arg-{quote(name, safe='', errors='replace')}"
            self._names[field] = name
            self.fields[field] = arguments.field_for(root, name, each, required=name in needed)
        if not (capability.is_chat or self._names or ("properties" in root and not root.get("additionalProperties"))):
            hint = 'As JSON, such as {"name": "value"}.'
            self.fields["arguments"] = arguments.JSONField(label="Arguments (optional)", required=False, help_text=hint)
        source = capability.upstream.source
        self.takes_text = source.kind != "mcp"
        self.takes_files = self.takes_text and (source.kind != "model" or bool(source.config.get("files")))
        if capability.is_chat:
            self.fields["message"].widget.attrs.update(rows=1, placeholder=f"Message {grant.target.name}")
        elif capability.examples:
            self.fields["message"].help_text = f"For example: {capability.examples[0]}"

    @property
    def argument_fields(self) -> list[forms.BoundField]:
        return [each for each in self if each.name in self._names or each.name == "arguments"]

    def _arguments(self) -> Any:
        given = {name: self.cleaned_data.get(field) for field, name in self._names.items()}
        return {name: each for name, each in given.items() if each is not None} or self.cleaned_data.get("arguments")

    def clean(self) -> dict[str, Any]:
        given = self._arguments() or {}
        if self.schema and self._names and schemas.violation(self.schema, given):
            parts = schemas.properties(self.schema)
            for field, name in self._names.items():
                if name in given and (problem := arguments.violation(self.schema, parts[name], given[name])):
                    self.add_error(field, f"{problem}.")
        return self.cleaned_data

    def call_request(self, conversation_id: str | None) -> CallRequest:
        request = {
            "target": self.target.address,
            "capability": self.capability.name,
            "message": self.cleaned_data["message"].replace("\r\n", "\n"),
            "arguments": self._arguments(),
            "files": self.cleaned_data["uploads"],
            "conversation_id": conversation_id,
        }
        return validation.parse(CallRequest, request)
