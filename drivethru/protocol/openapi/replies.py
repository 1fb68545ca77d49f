"""What a REST API's reply says."""

import base64
import mimetypes
from contextlib import suppress
from email.message import Message

import httpx

from drivethru.protocol import jsontext
from drivethru.protocol.openapi.plans import is_json
from drivethru.protocol.parts import Part, file_name, file_part

_TEXTS = ("xml", "yaml", "javascript", "x-www-form-urlencoded", "x-ndjson")
_MOST_WORDS = 2000


def parts(response: httpx.Response) -> list[Part]:
    """JSON is data, other text is text, and anything else is a file."""
    media_type = response.headers.get("content-type", "").partition(";")[0].strip().lower()
    if not response.content:
        return []
    if is_json(media_type):
        with suppress(ValueError, RecursionError):
            return [{"data": jsontext.loads(response.text.removeprefix("\ufeff"))}]
    if is_json(media_type) or media_type.startswith("text/") or media_type.endswith(_TEXTS):
        return [{"text": response.text}]
    disposition = Message()
    disposition["Content-Disposition"] = response.headers.get("content-disposition", "")
    name = file_name(disposition.get_filename() or f"reply{mimetypes.guess_extension(media_type) or ''}")
    return [file_part(name, media_type, None, base64.b64encode(response.content).decode())]


def refusal(response: httpx.Response, *, is_read: bool) -> str:
    """The status, with the API's own words if its body `is_read`."""
    words = f"The API replied with HTTP {response.status_code}."
    if response.is_redirect:
        return f"{words} We follow a redirect only for a read, and only on the same origin."
    if not is_read or "html" in response.headers.get("content-type", ""):
        return words
    said = " ".join(response.content[: 4 * _MOST_WORDS].decode(response.encoding or "utf-8", "replace").split())
    return f"{words} It said: {said[:_MOST_WORDS]}" if said else words
