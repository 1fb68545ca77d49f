"""Making and changing a narrow capability."""

import json
from typing import Any

from django import forms
from django.http import HttpRequest, HttpResponse, QueryDict

from accounts.models import Agent
from accounts.parts import change_impact
from accounts.principals import Principal
from drivethru.actions import narrow_capabilities, safeguards
from drivethru.models import Capability, Customer, Standing
from drivethru.pins import Pins
from drivethru.protocol import schemas, templates
from marketplace.lib.errors import Refusal, one
from marketplace.lib.text import jsonio
from marketplace.web.agents import pages
from marketplace.web.agents.customer_form import as_text, in_words
from marketplace.web.forms import EditForm, posted

_PLAIN = {"autocomplete": "off", "autocapitalize": "none", "spellcheck": "false"}
_TAB = "capabilities/"


def _names(label: str, help_text: str) -> forms.CharField:
    return forms.CharField(label=label, help_text=help_text, required=False, widget=forms.TextInput(_PLAIN))


class _OptionalJSON(forms.JSONField):
    def prepare_value(self, value: Any) -> Any:
        """Django would show a missing value as the word null."""
        return "" if value is None else super().prepare_value(value)


def _json(label: str, help_text: str) -> forms.JSONField:
    widget = forms.Textarea(_PLAIN | {"rows": 4, "class": "mono"})
    return _OptionalJSON(label=label, help_text=help_text, required=False, widget=widget)


def _untitled(schema: Any) -> Any:
    """Removes the broad argument's title, which would otherwise label the narrow argument."""
    return {key: value for key, value in schema.items() if key != "title"} if isinstance(schema, dict) else schema


class NarrowForm(EditForm):
    name = forms.CharField(label="Name", help_text="Such as invoice.", widget=forms.TextInput(_PLAIN))
    description = forms.CharField(
        label="Description",
        required=False,
        help_text="For buyers and their agents.",
        widget=forms.Textarea({"rows": 2}),
    )
    own = _names("What a buyer gives", "The names of its arguments, with commas between, such as number.")
    pins = _names("What you pin for each customer", "Further names, if you need any. Their values go under Publishing.")
    input_schema = _json("Input schema", "JSON Schema, for types, limits and descriptions. Empty works it out.")
    arguments = _json("Further arguments", "A JSON object, with slots as above.")

    def __init__(self, data: QueryDict | None, broad: Capability, row: Capability | None = None) -> None:
        self.broad, self.known = broad, schemas.properties(broad.input_schema)
        self.stored: dict[str, Any] = row.template["arguments"] if row else {}
        self.lost: list[str] = row.lost_arguments if row else []
        initial: dict[str, Any] = {
            f"send-{name}": as_text(value) for name, value in self.stored.items() if name in self.known
        }
        if row:
            initial |= {
                "description": row.description,
                "own": ", ".join(schemas.properties(row.input_schema)),
                "pins": ", ".join(sorted(row.pinned_slots)),
                "input_schema": row.input_schema,
                "arguments": {name: value for name, value in self.stored.items() if name not in self.known} or None,
            }
        super().__init__(data, initial=initial)
        if row:
            del self.fields["name"]
        needed = schemas.required(broad.input_schema)
        for name in sorted(self.known, key=lambda name: name not in needed):
            about = str(schemas.resolve(broad.input_schema or {}, self.known[name]).get("description") or "")
            self.fields[f"send-{name}"] = _names(name if name in needed else f"{name} (optional)", about[:200])

    def groups(self) -> dict[str, list[forms.BoundField]]:
        sent = [each for each in self if each.name.startswith("send-")]
        folded = [self["input_schema"]]
        (folded if self.known and not self.lost else sent).append(self["arguments"])
        apart = {each.name for each in (*sent, *folded)}
        return {"about": [each for each in self if each.name not in apart], "sent": sent, "folded": folded}

    def _typed(self, name: str, text: str) -> Any:
        """Reads a typed template value. It stays text, unless the argument takes no text and the value is not just one
        slot.
        """
        if name in self.stored and text == as_text(self.stored[name]):
            return self.stored[name]
        wanted = schemas.types(self.broad.input_schema or {}, self.known[name])
        if not wanted or "string" in wanted or text[1:-1] in templates.slots(text):
            return text
        try:
            return jsonio.loads(text)
        except Refusal:
            self.add_error(f"send-{name}", f"Give {in_words(wanted)}, or just one name in curly brackets.")
        return None

    def clean(self) -> dict[str, Any]:
        given = super().clean()
        for key in ("input_schema", "arguments"):
            if not isinstance(given.get(key), dict | None):
                self.add_error(key, "Write it as a JSON object, in curly brackets.")
        typed = {name: self._typed(name, text) for name in self.known if (text := given.get(f"send-{name}"))}
        given["template"] = typed | (given.get("arguments") or {})
        return given

    def _listed(self, key: str) -> list[str]:
        return list(dict.fromkeys(each.strip("{}") for each in self.cleaned_data[key].replace(",", " ").split()))

    def _schema(self) -> dict[str, Any]:
        """An argument that fills a whole value takes that value's schema, and any other is a required text."""
        schema: dict[str, Any] = self.cleaned_data["input_schema"] or {}
        if schema and "own" not in self.changed_data:
            return schema
        root, stated = self.broad.input_schema or {}, schemas.properties(schema)
        properties, required = {}, []
        for name in self._listed("own"):
            whole = next((k for k in self.known if self.cleaned_data["template"].get(k) == f"{{{name}}}"), None)
            properties[name] = stated.get(name) or (_untitled(self.known[whole]) if whole else {"type": "string"})
            is_needed = name in schemas.required(schema) if name in stated else whole in (None, *schemas.required(root))
            required += [name] if is_needed else []
        shared = {
            key: root[key] for key in ("$defs", "definitions") if key in root and "$ref" in json.dumps(properties)
        }
        return shared | schema | {"type": "object", "properties": properties, "required": required}

    def save(self, actor: Principal, agent: Agent, name: str) -> bool:
        def write() -> None:
            narrow_capabilities.define(
                actor,
                agent,
                name,
                broad=self.broad.name,
                description=self.cleaned_data["description"],
                input_schema=self._schema(),
                arguments=self.cleaned_data["template"],
                pins=self._listed("pins"),
            )

        return self.save_once_accepted(agent, write, arguments="")


def _examples(agent: Agent, row: Capability) -> list[tuple[str, str]]:
    """What it sends for each of the first few customers."""
    found, reserved = [], safeguards.reserved(agent).reserved
    accepted = Customer.objects.filter(listing=agent.pk, standing=Standing.ACCEPTED).select_related("organization")
    for each in accepted.order_by("id")[:5]:
        try:
            sent = Pins(reserved, each.arguments, each.reference).example(row)
            words = "Nothing, since it lacks a reference or a pin." if sent is None else as_text(sent)
        except templates.BadSlot as slot:
            words = f"Nothing, since its {slot.name} has a character that cannot stand inside a longer text."
        found.append((each.organization.name, words))
    return found


def _narrow(agent: Agent, name: str) -> Capability:
    return one(Capability.objects.filter(agent=agent, name=name).exclude(broad=None), "narrow capability")


@pages.agent_manager_view
def add(request: HttpRequest, actor: Principal, agent: Agent) -> HttpResponse:
    broad = one(Capability.objects.filter(agent=agent, name=request.GET.get("from", ""), broad=None), "capability")
    form = NarrowForm(posted(request), broad)
    name = form.cleaned_data["name"] if form.is_valid() else ""
    if Capability.objects.filter(agent=agent, name=name).exists():
        form.add_error("name", "This agent has a capability of that name. Choose another.")
    if form.is_valid() and form.save(actor, agent, name):
        return pages.done(request, agent, _TAB, f"{name} is added. Switch it on to publish it.")
    return pages.form_page(
        request, agent, _TAB, form, "narrow", title=f"A narrow version of {broad}", submit="Add capability"
    )


@pages.agent_manager_view
def edit(request: HttpRequest, actor: Principal, agent: Agent, name: str) -> HttpResponse:
    row = _narrow(agent, name)
    assert row.broad is not None
    form = NarrowForm(posted(request), row.broad, row)
    if form.is_valid() and form.save(actor, agent, name):
        is_closed = safeguards.reserved(agent).trouble(_narrow(agent, name))
        return pages.done(request, agent, _TAB, f"{name} is saved{', and is still closed' if is_closed else ''}.")
    return pages.form_page(
        request,
        agent,
        _TAB,
        form,
        "narrow",
        title=f"Edit {name}",
        remove="Remove capability",
        examples=_examples(agent, row),
    )


@pages.agent_manager_view
def remove(request: HttpRequest, actor: Principal, agent: Agent, name: str) -> HttpResponse:
    row = _narrow(agent, name)
    if request.method == "POST":
        narrow_capabilities.remove(actor, row)
        return pages.done(request, agent, _TAB, f"Removed {name}.")
    stops = [*map(str, change_impact.of([agent], lambda: narrow_capabilities.remove(actor, _narrow(agent, name))))]
    stops.append(f"Its template and settings are forgotten. {row.broad} stays as it is.")
    return pages.confirm(request, agent, _TAB, title=f"Remove {name}?", stops=stops, submit="Remove")
