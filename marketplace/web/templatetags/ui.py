"""Tags and filters that every template has."""

import json
import re
import zlib
from datetime import datetime
from decimal import Decimal
from itertools import islice
from typing import Any

from django import template
from django.urls import reverse
from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString

from accounts.models import Agent
from drivethru import kinds
from drivethru.effects import EFFECTS
from drivethru.models import Capability, Upstream
from drivethru.protocol import money
from marketplace.lib.text import invisible_characters as visible_
from marketplace.lib.text import markdown as markdown_
from marketplace.web import capability_titles, word_diff

register = template.Library()


@register.simple_tag
def agent_url(name: str, agent: Agent | str, *args: object) -> str:
    """Like `url`, for a page under an agent. It takes the agent, or its address, in place of the first two values."""
    return reverse(name, args=[*str(agent).split("/"), *args])


_STATUSES = {
    "test": ("test", "flask-conical", "Test"),
    "running": ("accent", "loader-circle", "Running"),
    "queued": ("muted", "hourglass", "Queued"),
    "completed": ("green", "circle-check", "Done"),
    "failed": ("red", "circle-x", "Failed"),
    "not_approved": ("muted", "circle-x", "Not approved"),
    "refused": ("muted", "circle-x", "Refused"),
    "canceled": ("muted", "ban", "Canceled"),
    "outcome_unknown": ("amber", "triangle-alert", "May have gone through"),
    "placed": ("green", "circle-check", "Settled: placed"),
    "not_placed": ("muted", "circle-x", "Settled: not placed"),
    "claim_open": ("amber", "hand", "Claim open"),
    "disputed": ("red", "scale", "Disputed"),
    "amount_needed": ("amber", "clock", "Amount not stated"),
    "needs_answer": ("amber", "message-circle-question-mark", "Needs your answer"),
    "needs_approval": ("amber", "shield-alert", "Needs your approval"),
    "input_required": ("muted", "clock", "Waiting for an answer"),
    "waiting_approval": ("muted", "clock", "Waiting for approval"),
    "verified": ("green", "badge-check", "Same organization"),
    "unverified": ("muted", "globe", "Outside caller"),
    "organization": ("muted", "lock", "Only your organization"),
    "customers": ("amber", "globe", "Customers too"),
    "read": ("muted", "eye", EFFECTS["read"]),
    "write": ("accent", "pencil", EFFECTS["write"]),
    "irreversible": ("amber", "triangle-alert", EFFECTS["irreversible"]),
}
_TINTS = 6
_DEEPEST_LIST = 6


@register.filter
def markdown(text: object) -> SafeString:
    return format_html('<div class="prose">{}</div>', markdown_.render(visible_.marked(str(text or ""))))


@register.inclusion_tag("parts/pill.html")
def status(code: str, label: str = "") -> dict[str, str]:
    tone, icon, usual = _STATUSES.get(code, ("muted", "circle", sentence(code)))
    return {"tone": tone, "icon": icon, "label": label or usual}


register.inclusion_tag("parts/pill.html", name="effect")(status)
register.simple_tag(word_diff.mark, name="word_difference")


@register.simple_tag
def avatar(name: object, size: str = "") -> SafeString:
    initial, tint = str(name).rpartition("/")[2][:1].upper(), zlib.crc32(str(name).encode(errors="replace")) % _TINTS
    return format_html('<span class="avatar tint-{} {}" aria-hidden="true">{}</span>', tint, size, initial)


@register.inclusion_tag("parts/time.html")
def when(moment: datetime | str | None, style: str = "relative") -> dict[str, Any]:
    return {"moment": datetime.fromisoformat(moment) if moment and isinstance(moment, str) else moment, "style": style}


@register.filter
def sentence(name: object) -> str:
    """`short_by` reads as "Short by"."""
    words = re.sub(r"[_\s]+", " ", str(name)).strip() or str(name)
    return words[:1].upper() + words[1:]


@register.filter
def in_words(capability: Capability) -> str:
    return visible(capability_titles.in_words(capability.name, capability.title))


@register.simple_tag
def capability_title(capability: Capability | str, title: str = "") -> str:
    """A capability's title, and then its identifier if that says more. It takes a capability, or its name and title."""
    name, title = (capability, title) if isinstance(capability, str) else (capability.name, capability.title)
    words = visible(capability_titles.in_words(name, title))
    return words if words.lower() == name.lower() else format_html('{} <code class="identifier">{}</code>', words, name)


@register.filter
def person(address: str) -> str:
    """Someone in the reader's own organization, without that organization's slug."""
    return address.partition("/")[2] or sentence(address)


@register.filter
def kind(name: str, trait: str) -> object:
    """One trait of the kind of upstream that has this name."""
    return getattr(kinds.of(name), trait)


@register.filter
def serves(agent: Agent) -> bool:
    return bool(agent.runtime) or Upstream.objects.filter(agent=agent).exists()


@register.filter
def of(found: dict[Any, Any], key: object) -> Any:
    return found.get(key)


@register.filter
def in_currency(amount: str | Decimal, currency: str) -> str:
    return money.in_words(amount, currency)


@register.filter
def duration(seconds: float) -> str:
    for unit, size in (("d", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 1.5 * size:
            return f"{seconds / size:,.0f} {unit}"
    return f"{seconds * 1000:.0f} ms" if seconds < 0.9995 else f"{seconds:.{int(seconds < 10)}f} s"


@register.filter(is_safe=True)
def visible(text: object) -> str:
    """Shows a mark for each character that a reader could not see."""
    return visible_.marked(str(text))


@register.simple_tag
def fields(value: object, depth: int = 0) -> SafeString:
    """Any JSON as labelled fields. Nothing is cut, because people approve what they read here."""
    if value is None or value in ("", [], {}):
        return format_html('<span class="muted">{}</span>', "Null" if value is None else "Empty")
    if isinstance(value, dict | list) and depth >= _DEEPEST_LIST:
        return format_html('<span class="value mono">{}</span>', json.dumps(value, ensure_ascii=False, default=str))
    if isinstance(value, dict):
        rows = ((key, sentence(key), fields(each, depth + 1)) for key, each in value.items())
        row = '<div><dt title="{}">{}</dt><dd>{}</dd></div>'
        return format_html('<dl class="fields">{}</dl>', format_html_join("", row, rows))
    if isinstance(value, list):
        items = format_html_join("", "<li>{}</li>", ((fields(each, depth + 1),) for each in value))
        return format_html('<ol class="values">{}</ol>', items)
    return format_html(
        '<span class="value">{}</span>', ("Yes" if value else "No") if isinstance(value, bool) else value
    )


@register.filter
def in_a_line(value: object, depth: int = 0) -> str:
    """The start of some JSON, for a row in a list."""
    if not isinstance(value, dict | list):
        return str(value)[:160]
    entries = (
        ((f"{key}: ", each) for key, each in value.items())
        if isinstance(value, dict)
        else (("", each) for each in value)
    )
    line = ", ".join(name + in_a_line(each, depth + 1) for name, each in islice(entries, 6)) if depth < 3 else "…"
    return f"({line})" if depth and isinstance(value, dict) else line
