"""Each binding accepts the terms that stand, except that a capability which is paused stays paused."""

import hashlib
import json

from django.db import migrations

from drivethru.protocol import pinning, schemas

EFFECTS = ["read", "write", "irreversible"]
NOTHING_KNOWN = {
    "price": {},
    "title": "",
    "description": "",
    "examples": [],
    "input_schema": None,
    "output_schema": None,
}


def digest(value):
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()


def terms_of(capability, pinned):
    own_effect = capability.overrides.get("effect") or capability.source_effect or "irreversible"
    price, schema = capability.overrides.get("price") or {}, pinning.hidden(capability.input_schema, pinned)
    amount = {"fixed": price["fixed"]} if "fixed" in price else {"quote": True}
    return {
        "effect": max(own_effect, capability.least_effect or "read", key=EFFECTS.index),
        "price": price and {"currency": price["currency"], **amount},
        "required": schemas.required_paths(schema),
        "title": capability.title,
        "description": capability.description,
        "examples": capability.examples,
        "input_schema": schema,
        "output_schema": json.loads(capability.output_text) if capability.output_text else None,
        "is_placeholder": not capability.source_effect,
    }


def accepted_terms(offered, earlier):
    """`earlier` has the effect and the required arguments that the binding had accepted."""
    if offered is None:
        return NOTHING_KNOWN | earlier
    return offered | {
        "effect": min(offered["effect"], earlier["effect"], key=EFFECTS.index),
        "required": [each for each in offered["required"] if each in earlier["required"]],
    }


def missed_quantities(order, quoting):
    """The order's numbers and lists that its quote does not take."""
    root, known = order.input_schema or {}, schemas.properties(quoting.input_schema)
    return [
        name
        for name, node in schemas.properties(root).items()
        if quoting.input_schema is not None
        and name not in known
        and any({"integer", "number", "array"} & schemas.types(root, each) for each in schemas.reachable(root, node))
    ]


class Upgrade:
    def __init__(self, apps):
        self.rows = lambda name: apps.get_model(name).objects

    def agent(self, agent):
        listing = self.rows("drivethru.Listing").filter(pk=agent.pk).first()
        capabilities = {each.name: each for each in self.rows("drivethru.Capability").filter(agent=agent)}
        offered = {name: terms_of(each, listing.pinned if listing else []) for name, each in capabilities.items()}
        for order in capabilities.values():
            if quoting := capabilities.get(order.overrides.get("price", {}).get("quote")):
                quoting.quotes_for.append(order.name)
                self.tell_of_blind_quote(agent, order, quoting)
        for name, capability in capabilities.items():
            capability.terms_digest = digest(offered[name])
            capability.save(update_fields=["terms_digest", "quotes_for"])
        for binding in self.rows("drivethru.Binding").filter(target=agent).select_related("agent"):
            self.binding(binding, agent, listing, offered)

    def binding(self, binding, agent, listing, offered):
        for name, earlier in binding.toggles.items():
            terms = accepted_terms(offered.get(name), earlier)
            binding.toggles[name] = digest(terms)
            self.rows("drivethru.AcceptedTerms").get_or_create(
                target=agent, digest=digest(terms), defaults={"terms": terms}
            )
        entry = self.rows("drivethru.Customer").filter(listing=agent.pk, organization=binding.agent.organization_id)
        binding.listing_terms = {
            "name": agent.name,
            "publisher": agent.organization.name,
            "description": agent.description,
            "tags": listing.tags if listing else [],
            "mode": entry.values_list("mode", flat=True).first() or "live",
        }
        binding.save(update_fields=["toggles", "listing_terms"])

    def tell_of_blind_quote(self, agent, order, quoting):
        if missed := ", ".join(missed_quantities(order, quoting)):
            text = (
                f"Orders of {order.name} at {agent.address} now fail, because {quoting.name} does not take {missed} "
                "and could quote the wrong price. Give the quote that argument, or list it under the price's ignores."
            )
            about = {"organization_id": agent.organization_id, "agent": agent, "kind": "upgrade"}
            path = f"/agents/{agent.address}/capabilities/"
            self.rows("accounts.Notice").create(**about, subject=f"quote {order.name}", text=text, path=path)


def accept_what_stands(apps, schema_editor):
    upgrade = Upgrade(apps)
    for agent in upgrade.rows("accounts.Agent").select_related("organization"):
        upgrade.agent(agent)


class Migration(migrations.Migration):
    dependencies = [("drivethru", "0011_accepted_terms"), ("delegation", "0015_earlier_decisions")]
    operations = [migrations.RunPython(accept_what_stands)]
