"""Markdown files that start with a YAML header: a SKILL.md, and a subagent's file."""

from typing import Any

import yaml

from marketplace.lib.errors import invalid
from marketplace.lib.text import documents

_MOST_BYTES = 2**20


def _split(content: bytes) -> tuple[dict[str, Any], str]:
    import frontmatter

    if len(content) > _MOST_BYTES:
        raise invalid("It is over 1 MiB. Move what is only looked up into knowledge.")
    try:
        header, body = frontmatter.parse("\n".join(documents.decoded(content).splitlines()))
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        problem = getattr(error, "problem", None) or "it cannot be read"
        raise invalid(f"Its header is not valid YAML: {problem}. Put quotes around a value that has a colon.") from None
    header = {str(key).strip().lower(): value for key, value in header.items()}
    if not header.get("description"):
        raise invalid("It must start with a header between two lines of ---, which gives its description.")
    if not body:
        raise invalid("It has no instructions below its header.")
    return header, body


def skill(content: bytes) -> dict[str, Any]:
    """The keys of a skill. The format's other keys, such as `license`, mean nothing here."""
    header, body = _split(content)
    stated = (header["metadata"] if isinstance(header.get("metadata"), dict) else {}) | header
    return {key: stated[key] for key in ("name", "description", "audience") if stated.get(key)} | {"instructions": body}


def subagent(content: bytes) -> dict[str, Any]:
    header, body = _split(content)
    return header | {"instructions": body, "tools": header["tools"] or [] if "tools" in header else None}
