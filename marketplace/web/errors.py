"""The pages for what went wrong."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.template.loader import render_to_string
from django.utils.deprecation import MiddlewareMixin

from marketplace.lib.database import async_db
from marketplace.lib.errors import Refusal, unavailable
from marketplace.web.session import is_htmx

_TITLES = {
    403: ("lock", "You can't do that here"),
    404: ("search-x", "Page not found"),
    429: ("timer", "Too many requests"),
    500: ("triangle-alert", "Something went wrong"),
    503: ("unplug", "Back in a moment"),
}


def page(request: HttpRequest, refusal: Refusal, title: str = "") -> HttpResponse:
    icon, usual = _TITLES.get(refusal.status, ("circle-alert", "That did not work"))
    context = {"icon": icon, "title": title or usual, "detail": refusal.detail}
    if is_htmx(request):
        headers = {"HX-Retarget": "#toasts", "HX-Reswap": "innerHTML", "HX-Reselect": ".banner", "HX-Push-Url": "false"}
        response = HttpResponse(render_to_string("errors/toast.html", context), headers=headers)
    elif refusal.status >= 500:
        # Drawn without the request, because the bar's own queries may be what failed.
        response = HttpResponse(render_to_string("errors/page.html", context))
    else:
        response = render(request, "errors/page.html", context)
    response.status_code = refusal.status
    for name, value in refusal.headers.items():
        response[name] = value
    return response


class Refusals(MiddlewareMixin):
    def process_exception(self, request: HttpRequest, exception: Exception) -> HttpResponse | None:
        if async_db.is_outage(exception):
            async_db.note_failure(exception)
            return page(request, unavailable())
        return page(request, exception) if isinstance(exception, Refusal) else None


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    detail = "The request was too large or malformed."
    context = {"icon": "circle-alert", "title": "That did not work", "detail": detail}
    return HttpResponse(render_to_string("errors/page.html", context), status=400)


def forbidden(request: HttpRequest, exception: Exception) -> HttpResponse:
    return page(request, Refusal("forbidden", "Your account is not allowed to open this page."))


def missing(request: HttpRequest, exception: Exception) -> HttpResponse:
    return page(request, Refusal("not_found", "There is no such page, or it is not yours to see."))


def broken(request: HttpRequest) -> HttpResponse:
    return page(request, Refusal("internal_error", "The fault is ours, and it was logged. Try again shortly."))
