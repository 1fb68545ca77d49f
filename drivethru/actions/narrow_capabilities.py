"""Narrow capabilities: a safe slice of a broad tool, which its publisher describes with no code."""

from collections.abc import Collection
from typing import Any

from django.db import transaction

from accounts import audit
from accounts.models import Agent
from accounts.principals import Principal
from drivethru.actions import customers, listings, offer_changes
from drivethru.kinds.offers import CHAT
from drivethru.models import Capability
from drivethru.protocol import schema_validation, schemas, templates
from drivethru.protocol.names import alias
from marketplace.lib.errors import invalid
from marketplace.lib.validation.parsing import suggestion

_NO_ARGUMENTS = {"type": "object", "properties": {}}


@transaction.atomic
def define(
    actor: Principal,
    agent: Agent,
    name: str,
    *,
    broad: str | None = None,
    description: str | None = None,
    input_schema: dict[str, Any] | None = None,
    arguments: dict[str, Any] | None = None,
    pins: Collection[str] = (),
) -> Capability:
    """Adds or changes one. Whatever is None keeps its value. `pins` are names that are about to be pinned."""
    actor.must_manage(agent.organization_id)
    name = name.strip()
    row = Capability.objects.filter(agent=agent, name=name).first() or Capability(agent=agent, name=name)
    if row.pk and not row.template:
        raise invalid(f"{name} is imported from a source. Give the narrow capability a name of its own.", "name")
    if alias(name) != name or name == CHAT:
        raise invalid("Name it with up to 64 letters, digits, hyphens and underscores, and not 'chat'.", "name")
    source = _broad(agent, broad) if broad else row.broad
    if source is None:
        raise invalid("Say which capability it is made from.", "from")
    schema = row.input_schema if input_schema is None else input_schema
    template = (row.template or {}).get("arguments", {}) if arguments is None else arguments
    reserved = {*listings.listing_of(agent).pinned, *pins}
    _check_schema(schema or _NO_ARGUMENTS, template, reserved)
    if not row.template or (source.pk, template) != (row.broad_id, row.template["arguments"]):
        _check_template(template, source, reserved)
        Capability.objects.filter(pk=row.pk).update(lost_arguments=[])  # Its publisher has looked at it again.
    if source.pk != row.broad_id:  # What was decided about the effect held only for the capability before.
        row.overrides = {key: value for key, value in row.overrides.items() if key in ("approval", "price")}
        row.broad, row.upstream, row.output_text = source, source.upstream, source.output_text
        row.source_effect = source.own_effect if source.source_effect else ""  # Its process has yet to say.
        row.save()
        audit.record(actor, "capability.narrowed", f"{agent} {name}", source=source.name)
    audit.change(
        actor,
        "capability.changed",
        f"{agent} {name}",
        row,
        description=description and description.strip(),
        input_schema=schema or _NO_ARGUMENTS,
        template={"arguments": template, "schema": source.input_schema},
    )
    customers.reserve(listings.listing_of(agent), row.pinned_slots)
    offer_changes.announce(agent)
    return row


def _broad(agent: Agent, name: str) -> Capability:
    source = Capability.objects.get(agent=agent, name=listings.own_names(agent, [name], "from")[0])
    if source.is_chat:
        raise invalid("Chat takes words and not arguments, so no template could keep it narrow.", "from")
    if source.broad:
        raise invalid(f"{source} is narrow itself. Make this one from {source.broad}.", "from")
    return source


def _check_schema(schema: dict[str, Any], template: dict[str, Any], pins: set[str]) -> None:
    if schemas.types(schema, schema) - {"object"}:
        raise invalid("The input schema must describe an object, with its arguments as properties.", "input_schema")
    if broken := schema_validation.broken_keywords(schema):
        raise invalid(f"This in the input schema is not valid JSON Schema: {broken[0]}.", "input_schema")
    own, used = list(schemas.properties(schema)), templates.slots(template)
    if templates.REFERENCE in own:
        raise invalid(f"We fill in {templates.REFERENCE}, so it cannot be an argument.", "input_schema")
    ours = [templates.REFERENCE, templates.ORDER_REFERENCE]
    for slot in sorted(used - {*own, *pins, *ours}):
        hint = suggestion(slot, [*own, *pins, *ours]) or f" To keep it as text, write {{{{{slot}}}}}."
        raise invalid(f"{{{slot}}} is not one of its arguments, {', '.join(ours)} or a pin.{hint}", "arguments")
    for name in (each for each in sorted({*pins, *ours}) if templates.has_broken_slot(template, each)):
        raise invalid(
            f"As it is written, {name} would be sent as that very text. Write exactly {{{name}}}.", "arguments"
        )
    for name in (each for each in own if each not in used):
        raise invalid(f"The argument '{name}' would go nowhere. Put {{{name}}} into what is sent.", "arguments")


def _check_template(template: dict[str, Any], source: Capability, pins: set[str]) -> None:
    schema = source.input_schema or {}
    known, takes_others = list(schemas.properties(schema)), schema.get("additionalProperties", False) is not False
    for name in (each for each in template if known and not takes_others and each not in known):
        raise invalid(f"{source} has no argument '{name}'.{suggestion(name, known)}", "arguments")
    if missing := sorted(schemas.required(schema) - {*template, *pins}):
        raise invalid(f"{source} needs {', '.join(missing)}, so say what to send for that.", "arguments")


@transaction.atomic
def remove(actor: Principal, capability: Capability) -> None:
    agent = capability.agent
    actor.must_manage(agent.organization_id)
    if not capability.template:
        raise invalid(f"{capability} is imported from a source, so it can be switched off but not removed.")
    audit.record(actor, "capability.removed", f"{agent} {capability}")
    capability.delete()
    offer_changes.announce(agent)
