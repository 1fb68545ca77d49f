"""A person's dates and times are in their own time zone, which their browser names in a cookie."""

from collections.abc import Callable

from django.http import HttpRequest
from django.http.response import HttpResponseBase
from django.utils import timezone

from accounts.models import User
from marketplace.lib.text import time_zones


def own_time_zone(respond: Callable[[HttpRequest], HttpResponseBase]) -> Callable[[HttpRequest], HttpResponseBase]:
    def middleware(request: HttpRequest) -> HttpResponseBase:
        name = request.COOKIES.get("time_zone", "")
        if name not in time_zones.known() or request.path.startswith("/api/v1/"):
            return respond(request)
        if request.method == "POST" and isinstance(user := request.user, User) and user.time_zone != name:
            user.time_zone = name
            user.save(update_fields=["time_zone"])
        with timezone.override(time_zones.zone(name)):
            return respond(request)

    return middleware
