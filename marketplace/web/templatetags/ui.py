"""Tags and filters that every template has."""

import json
import re
import zlib
from datetime import datetime
from typing import Any

from django import template
from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString

from marketplace.lib import markdown as markdown_

register = template.Library()

_STATUSES = {
    "running": ("accent", "loader-circle", "Running"),
    "completed": ("green", "circle-check", "Done"),
    "failed": ("red", "circle-x", "Failed"),
    "canceled": ("muted", "ban", "Canceled"),
    "outcome_unknown": ("amber", "triangle-alert", "May have gone through"),
    "needs_answer": ("amber", "message-circle-question-mark", "Needs your answer"),
    "needs_approval": ("amber", "shield-alert", "Needs your approval"),
    "input_required": ("muted", "clock", "Waiting for an answer"),
    "waiting_approval": ("muted", "clock", "Waiting for approval"),
    "verified": ("green", "badge-check", "Same organization"),
    "unverified": ("muted", "globe", "Outside caller"),
    "read": ("muted", "eye", "Reads only"),
    "write": ("accent", "pencil", "Makes changes"),
    "irreversible": ("amber", "triangle-alert", "Can't be undone"),
}
_TINTS = 6
_DEEPEST_LIST = 6


@register.filter
def markdown(text: object) -> SafeString:
    return format_html('<div class="prose">{}</div>', markdown_.render(str(text or "")))


@register.inclusion_tag("parts/pill.html")
def status(code: str, label: str = "") -> dict[str, str]:
    tone, icon, usual = _STATUSES.get(code, ("muted", "circle", sentence(code)))
    return {"tone": tone, "icon": icon, "label": label or usual}


register.inclusion_tag("parts/pill.html", name="effect")(status)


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
def pretty_json(value: object) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False, default=str)


@register.simple_tag
def fields(value: object, depth: int = 0) -> SafeString:
    """Any JSON as labelled fields. Nothing is cut, because people approve what they read here."""
    if value is None or value in ("", [], {}):
        return format_html('<span class="muted">{}</span>', "Not set" if value is None else "Empty")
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
