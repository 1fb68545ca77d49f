"""Showing a URL or a program's argument without the secrets in it, and taking such a text back.

A secret is a query value, the password in a URL, or one of the `hidden` texts that the caller names.
"""

import re
from collections.abc import Iterable
from urllib.parse import unquote_plus

from marketplace.lib.errors import invalid

PLACEHOLDER = "(secret)"
_ORIGIN = re.compile(r"https?://[^/?#@]+(?=$|[/?#])", re.IGNORECASE)
_QUERY_VALUE = re.compile(r"([?&][^=&#]+=)([^&#]+)")
_PASSWORD = re.compile(r"(://[^/:@]*:)([^/]+)(?=@)")


def secrets_in(text: str) -> list[str]:
    found = [match[2] for pattern in (_QUERY_VALUE, _PASSWORD) for match in pattern.finditer(text)]
    return [*found, *map(unquote_plus, found)]


def masked(text: str, hidden: Iterable[str] = ()) -> str:
    """Replaces the secrets in a text with a placeholder.

    A URL keeps its origin, so that people can still tell where it leads.
    """
    start = match[0] if (match := _ORIGIN.match(text)) else ""
    rest = text[len(start) :]
    for secret in sorted(hidden, key=len, reverse=True):
        is_whole = start and secret.lower().startswith(start.lower())
        if part := (secret[len(start) :] if is_whole else secret).removeprefix("/" if is_whole else ""):
            rest = rest.replace(part, "\0")
    for pattern in (_QUERY_VALUE, _PASSWORD):
        rest = pattern.sub("\\1\0", rest)
    return start + re.sub("\0+", PLACEHOLDER, rest)


def restored(given: str, stored: Iterable[str], hidden: Iterable[str], field: str) -> str:
    """The stored text that `given` stands for, if it holds a placeholder. A URL's other query values may differ."""
    if PLACEHOLDER not in given:
        return given
    stored, hidden = list(stored), list(hidden)
    for each in stored:
        if masked(each, hidden) == given:
            return each
    for each in stored:
        base, _, query = given.partition("?")
        if base == masked(each, hidden).partition("?")[0]:
            kept = {pair.partition("=")[0]: pair for pair in each.partition("?")[2].split("&")}
            pairs = [kept.get(pair.removesuffix(f"={PLACEHOLDER}"), pair) for pair in query.split("&") if pair]
            if PLACEHOLDER not in (whole := "?".join(filter(None, [each.partition("?")[0], "&".join(pairs)]))):
                return whole
    raise invalid(
        f"{PLACEHOLDER} stands for a saved value, and none is saved for this address. Give it in full.", field
    )
