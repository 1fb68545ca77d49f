"""The files that came with a call, and those in its result."""

from typing import Any

from django.http import HttpRequest, HttpResponse
from django.views.decorators.http import require_safe

from accounts.principals import Principal
from delegation import access
from delegation.serializers.calls import CallJSON, call_json
from drivethru.protocol.parts import files_of
from marketplace.web import files, session


def _files(call: CallJSON, side: str) -> list[dict[str, Any]]:
    return call["files"] if side == "request" else files_of(call["result"]["parts"] if call["result"] else [])


def attachments(call: CallJSON, side: str) -> list[files.Attachment]:
    return files.attachments(_files(call, side), f"/calls/{call['id']}/files/{side}/")


@require_safe
@session.member
def download(request: HttpRequest, actor: Principal, call_id: str, side: str, index: str) -> HttpResponse:
    return files.download(_files(call_json(actor, access.call(actor, call_id)), side), int(index))
