"""What applying a manifest changes, found by comparing each organization before and after."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from accounts.models import Invitation, Organization, Webhook
from accounts.principals import Principal
from delegation.models import TRIGGER, Document, Starter
from drivethru import kinds
from drivethru.kinds.base import HIDDEN, addresses
from drivethru.models import Capability, Upstream
from marketplace.lib import jsonio, masking
from marketplace.manifest import export

_NAMED_BY = {
    "agents": ("agent", ["slug"]),
    "budgets": ("budget", ["name"]),
    "members": ("member", ["email"]),
    **{each.key: (each.noun, ["name"]) for each in kinds.servers()},
    "knowledge": ("document", ["name"]),
    "skills": ("skill", ["name"]),
    "subagents": ("subagent", ["name"]),
    "schedules": ("schedule", ["name"]),
    "triggers": ("trigger", ["name"]),
    "connections": ("connection to", ["agent"]),
    "bindings": ("binding to", ["drive_thru"]),
    "customers": ("customer", ["organization"]),
    "standing_answers": ("standing answer", ["asked_by", "topic", "wording", "when"]),
    "standing_approvals": ("standing approval", ["capability", "caller", "target", "when"]),
}
"""For each list in a manifest: what one entry is called, and the keys that tell it from the others."""
_LONGEST_VALUE = 200

Picture = dict[str, Any]


class _Hidden(str):
    """The digest of a value that is secret, or too long to show."""


@dataclass(frozen=True)
class Change:
    action: str
    """`add`, `change` or `remove`."""
    place: str
    detail: str = ""

    def __str__(self) -> str:
        return f"{self.action.capitalize()} {self.place}" + (f": {self.detail}" if self.detail else "")


def picture(slug: str) -> Picture:
    """All that a manifest can change about an organization, by name."""
    organization = Organization.objects.filter(slug=slug, deleted=False).first()
    if organization is None:
        return {}
    whole = _by_name(export.organization(Principal.command_line(organization), with_knowledge=False))
    del whole["slug"]
    for email, role in Invitation.objects.filter(organization=organization, used_at=None).values_list("email", "role"):
        whole[f"invitation to {email}"] = {"role": role}
    own = {"agent__organization": organization, "agent__deleted": False}
    for each in Capability.objects.filter(**own, gone=False).select_related("agent").order_by("id"):
        imported = {
            "effect": each.source_effect,
            "arguments": _Hidden(jsonio.digest([each.input_schema, each.operation])),
        }
        agent, name = whole[f"agent {each.agent.slug}"], f"capability {each.name}"
        agent[name] = imported | agent.get(name, {})
    for slug_of_agent, title, digest in Document.objects.filter(**own).values_list("agent__slug", "name", "digest"):
        whole[f"agent {slug_of_agent}"][f"document {title}"]["text"] = _Hidden(digest)
    for trigger in Starter.objects.filter(**own, kind=TRIGGER).select_related("agent"):
        whole[f"agent {trigger.agent.slug}"][f"trigger {trigger.name}"]["secret"] = _Hidden(
            jsonio.digest(trigger.secret)
        )
    for upstream in Upstream.objects.filter(**own).select_related("agent"):
        within = [each for text in addresses(upstream.config) for each in masking.secrets_in(text)]
        secrets = {**upstream.source.secrets, HIDDEN: [*within, *upstream.source.hidden]}
        for name, secret in ((k.replace(HIDDEN, "secrets in the address"), v) for k, v in secrets.items() if v):
            whole[f"agent {upstream.agent.slug}"][f"{name} of its {upstream.source.label}"] = _Hidden(
                jsonio.digest(secret)
            )
    for webhook in Webhook.objects.filter(organization=organization).select_related("agent"):
        owner = whole[f"agent {webhook.agent.slug}"] if webhook.agent else whole
        hidden = [webhook.secret, webhook.url]
        owner["webhook"]["secret"] = _Hidden(jsonio.digest(hidden))
    return {f"organization {slug}": whole}


def _by_name(entry: dict[str, Any]) -> Picture:
    named: Picture = {}
    for key, value in entry.items():
        if key in _NAMED_BY and all(isinstance(each, dict) for each in value):  # A budget's `agents` are only names.
            word, identity = _NAMED_BY[key]
            for each in value:
                name = " ".join(
                    _shown(each[part]) if part == "when" else each[part] for part in identity if part in each
                )
                name += f" per {each['limit']['per']}" if "limit" in each else ""
                named[f"{word} {name}"] = _by_name({k: v for k, v in each.items() if k not in identity})
        else:
            named[key] = _by_name(value) if key == "drive_thru" else value
    if isinstance(named.get("capabilities"), dict):  # The publisher's own settings, shown with each capability.
        named |= {f"capability {name}": dict(own) for name, own in named.pop("capabilities").items()}
    return named


def between(before: Picture, after: Picture, path: tuple[str, ...] = ()) -> Iterator[Change]:
    for key in {**before, **after}:
        old, new, place = before.get(key), after.get(key), ", ".join((*path, key))
        if key not in after:
            yield Change("remove", place, "" if isinstance(old, dict | _Hidden) else _shown(old))
        elif key not in before and isinstance(new, dict):
            plain = {k: v for k, v in new.items() if not isinstance(v, dict | _Hidden)}
            yield Change("add", place, "; ".join(f"{k} {_shown(v)}" for k, v in plain.items()))
            yield from between({}, {k: v for k, v in new.items() if isinstance(v, dict)}, (*path, key))
        elif key not in before:
            yield Change("add", place, "" if isinstance(new, _Hidden) else _shown(new))
        elif isinstance(old, dict) and isinstance(new, dict):
            yield from between(old, new, (*path, key))
        elif old != new:
            yield Change("change", place, "" if isinstance(new, _Hidden) else f"from {_shown(old)} to {_shown(new)}")


def _shown(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False, default=str)
    return text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}…"
