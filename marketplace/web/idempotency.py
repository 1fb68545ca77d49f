"""Any form is safe to send twice: the second time gets the first reply, and does nothing.

A form is known by its token and by what was typed into it. Its reply may hold a new key or link, so that is kept
encrypted with the token, which only the browser has.
"""

import base64
import hashlib
import json
import re
import time
from collections.abc import Callable
from datetime import timedelta
from functools import wraps
from typing import Any

from cryptography.fernet import Fernet
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.http.response import HttpResponseBase
from django.utils import timezone

from accounts.models import FormReply
from marketplace.lib.errors import Refusal
from marketplace.lib.text import jsonio

View = Callable[..., HttpResponseBase]
_TOKENS = ("once", "csrfmiddlewaretoken")
"""drafts.js adds `once`, which outlives a reload. Django draws the other anew for each page."""
_KEPT = timedelta(days=1)
_PATIENCE = 30


def handled_by_view(view: View) -> View:
    """Turns this protection off, for a view whose posts change nothing or that recognizes a repeat by itself."""
    vars(view)["handles_repeats"] = True
    return view


def unfinished(response: HttpResponse) -> HttpResponse:
    """Marks a reply that only shows a form's next step. Nothing was done, so the browser keeps its draft."""
    vars(response)["is_unfinished"] = True
    return response


def _is_done(response: HttpResponseBase) -> bool:
    return response.status_code < 400 and "is_unfinished" not in vars(response)


def safe(view: View) -> View:
    @wraps(view)
    def guarded(request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponseBase:
        token = next(filter(None, map(request.POST.get, _TOKENS)), None)
        if not token or not request.user.is_authenticated or "handles_repeats" in vars(view):
            return view(request, *args, **kwargs)
        response = _once(request, token, lambda: view(request, *args, **kwargs))
        if _is_done(response) and "once" in request.POST:  # This tells drafts.js that it may forget the draft.
            response.set_cookie("saved", re.sub(r"\W", "", token)[-8:], max_age=60, samesite="Lax")
        return response

    return guarded


def _once(request: HttpRequest, token: str, run: Callable[[], HttpResponseBase]) -> HttpResponseBase:
    typed = {name: values for name, values in request.POST.lists() if name not in _TOKENS}
    files = [hashlib.sha256(each.read()).hexdigest() for _, many in request.FILES.lists() for each in many]
    for _, many in request.FILES.lists():
        for each in many:
            each.seek(0)
    secret = bytes.fromhex(jsonio.digest([request.user.pk, request.path, token, typed, files]))
    name, cipher = hashlib.sha256(secret).hexdigest(), Fernet(base64.urlsafe_b64encode(secret))
    give_up = time.monotonic() + _PATIENCE
    while not (found := FormReply.objects.get_or_create(digest=name))[1]:
        if found[0].sealed:
            return _replayed(request, json.loads(cipher.decrypt(found[0].sealed)))
        if time.monotonic() > give_up:
            raise Refusal(
                "idempotency_conflict", "This was already sent, and has not finished. Check whether it worked."
            )
        time.sleep(0.1)
    row, is_kept = FormReply.objects.filter(digest=name), False
    try:
        response = run()
        if is_kept := _is_done(response) and isinstance(response, HttpResponse):
            row.update(sealed=cipher.encrypt(json.dumps(_record(request, response)).encode()).decode())
            FormReply.objects.filter(at__lt=timezone.now() - _KEPT).delete()
    finally:
        if not is_kept:  # Nothing was done, so the same form may be tried again.
            row.delete()
    return response


def _unread(request: HttpRequest) -> list[list[Any]]:
    """Takes the messages that wait for the next page."""
    storage = messages.get_messages(request)
    return [] if getattr(storage, "used", False) else [[each.level, str(each.message)] for each in storage]


def _record(request: HttpRequest, response: Any) -> dict[str, Any]:
    said = _unread(request)
    for level, text in said:
        messages.add_message(request, level, text)
    reply = {"content": response.text, "status": response.status_code, "headers": dict(response.headers)}
    return {"reply": reply, "messages": said, "organization": request.session.get("organization")}


def _replayed(request: HttpRequest, record: dict[str, Any]) -> HttpResponse:
    for level, text in dict.fromkeys(map(tuple, _unread(request) + record["messages"])):
        messages.add_message(request, level, text)
    if record["organization"]:
        request.session["organization"] = record["organization"]
    return HttpResponse(**record["reply"])
