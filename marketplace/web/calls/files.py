"""A call's files. Their names, types and contents are a stranger's, so they are only ever downloaded."""

import base64
from dataclasses import dataclass
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.utils.http import content_disposition_header
from django.views.decorators.http import require_safe

from accounts.principals import Principal
from delegation import access
from delegation.shapes.calls import CallJSON, call_json
from marketplace.lib import links
from marketplace.lib.errors import Refusal, not_found
from marketplace.web import session


@dataclass(frozen=True)
class Attachment:
    name: str
    href: str
    """Empty if the file was given by a URL that is not fit to link to."""
    size: int | None
    """None if it is kept elsewhere."""


def _files(call: CallJSON, side: str) -> list[dict[str, Any]]:
    if side == "request":
        return call["files"]
    return [part["file"] for part in (call["result"]["parts"] if call["result"] else []) if "file" in part]


def _name(file: dict[str, Any]) -> str:
    last = file["name"].replace("\\", "/").rpartition("/")[2]
    return "".join(filter(str.isprintable, last)).strip(". ")[-255:] or "file"


def attachments(call: CallJSON, side: str) -> list[Attachment]:
    found = []
    for index, file in enumerate(_files(call, side)):
        if "base64" in file:
            size = len(file["base64"].rstrip("=")) * 3 // 4
            found.append(Attachment(_name(file), f"/calls/{call['id']}/files/{side}/{index}/", size))
            continue
        try:
            found.append(Attachment(_name(file), links.clean_url(file["url"]), None))
        except Refusal:
            found.append(Attachment(_name(file), "", None))
    return found


@require_safe
@session.member
def download(request: HttpRequest, actor: Principal, call_id: str, side: str, index: str) -> HttpResponse:
    files = _files(call_json(actor, access.call(actor, call_id)), side)
    if int(index) >= len(files):
        raise not_found("file")
    file = files[int(index)]
    if "base64" not in file:
        raise Refusal("not_found", "That file was given as a link, which we never fetch. The call's page shows it.")
    try:
        # A2A allows either alphabet, with or without padding.
        content = base64.urlsafe_b64decode(file["base64"] + "==")
    except ValueError:
        raise Refusal("not_found", "That file arrived damaged: its content is not valid base64.") from None
    headers = {
        "Content-Disposition": content_disposition_header(True, _name(file)),
        "Content-Security-Policy": "default-src 'none'; sandbox",
    }
    return HttpResponse(content, content_type="application/octet-stream", headers=headers)
