"""Tool names that every MCP client and model provider accepts."""

import hashlib
import re
from collections.abc import Container

_LONGEST = 64


def default_prefix(server_name: str) -> str:
    return server_name.replace("-", "_")


def alias(name: str, taken: Container[str] = (), *, source: str = "", for_model: bool = False) -> str:
    """`name` if it is valid and free; otherwise a name that is, and that is the same every time.

    With `for_model` it starts with a letter or an underscore, as Gemini requires. MCP has no such rule.
    """
    plain = re.sub(r"[^A-Za-z0-9_-]", "_", name) or "tool"
    plain = f"_{plain}" if for_model and plain[0] in "-0123456789" else plain
    candidate, salt = plain, source
    while len(candidate) > _LONGEST or candidate in taken:
        suffix = hashlib.sha256(f"{salt}\n{name}".encode(errors="replace")).hexdigest()[:6]
        candidate, salt = f"{plain[: _LONGEST - 7]}_{suffix}", salt + "+"
    return candidate


def aliases(names: list[str], taken: set[str], *, source: str = "", for_model: bool = False) -> dict[str, str]:
    """An alias for each name. Those that are valid already choose first, so `a_b` never yields to `a.b`."""
    used, chosen = set(taken), {}
    for name in sorted(set(names), key=lambda name: (alias(name, for_model=for_model) != name or name in taken, name)):
        chosen[name] = alias(name, used, source=source, for_model=for_model)
        used.add(chosen[name])
    return chosen
