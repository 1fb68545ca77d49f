"""The public directory in the shape of the official MCP registry's API, for editors that can browse a registry."""

import re
from collections.abc import Callable
from functools import wraps
from typing import Any
from urllib.parse import urlsplit

from django.db.models import Q, QuerySet
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.urls import path
from django.utils.text import Truncator
from django.views.decorators.csrf import csrf_exempt

from drivethru import grants
from drivethru.models import Listing
from marketplace.lib.errors import Refusal, invalid, not_found
from marketplace.lib.text import links

_SCHEMA = "https://static.modelcontextprotocol.io/schemas/2025-12-11/server.schema.json"
_VERSION = "1.0.0"
"""A listing has no versions: its endpoint always serves what is published now."""
_USUAL_LIMIT, _MOST = 30, 100
_LONGEST_TEXT, _LONGEST_NAMESPACE = 100, 72
_CORS = {
    "Access-Control-Allow-Origin": "*",
    "Access-Control-Allow-Methods": "GET, OPTIONS",
    "Access-Control-Allow-Headers": "Authorization, *",
    "Access-Control-Max-Age": "86400",
}


def _public(view: Callable[..., Any]) -> Callable[..., HttpResponse]:
    """Any page may read these routes. They are the same for everyone, whatever credential is sent."""

    @csrf_exempt
    @wraps(view)
    def respond(request: HttpRequest, **given: str) -> HttpResponse:
        if request.method == "OPTIONS":
            return HttpResponse(status=204, headers=_CORS)
        try:
            if request.method not in ("GET", "HEAD"):
                raise Refusal("method_not_allowed", "This registry can only be read.")
            if "\0" in "".join([*given.values(), *request.GET.dict().values()]):
                raise invalid("Text cannot hold a NUL character.")
            return JsonResponse(view(request, **given), headers=_CORS)
        except Refusal as refusal:
            return JsonResponse({"error": refusal.detail}, status=refusal.status, headers=_CORS)

    return respond


def _namespace() -> str:
    """The site's host name in reverse, as the registry's names begin."""
    labels = re.findall(r"[a-z0-9-]+", urlsplit(links.absolute("/")).hostname or "")
    return ".".join(reversed(labels))[:_LONGEST_NAMESPACE]


def _address(name: str) -> str:
    """`com.example/acme.orders` is `acme/orders`. No slug has a dot."""
    return name.lower().rpartition("/")[2].replace(".", "/")


def _entry(listing: Listing) -> dict[str, Any]:
    agent, url = listing.agent, links.absolute(listing.agent.get_absolute_url())
    server = {
        "$schema": _SCHEMA,
        "name": f"{_namespace()}/{agent.address.replace('/', '.')}",
        "title": _shortened(agent.name),
        "description": _shortened(agent.description) or _shortened(f"{agent.name}, by {agent.organization.name}"),
        "version": _VERSION,
        "websiteUrl": url,
        "remotes": [{"type": "streamable-http", "url": f"{url}mcp"}],
    }
    official = {"status": "active", "publishedAt": agent.created_at.isoformat(), "isLatest": True}
    return {"server": server, "_meta": {"io.modelcontextprotocol.registry/official": official}}


def _shortened(text: str) -> str:
    return Truncator(" ".join(text[: 10 * _LONGEST_TEXT].split())).chars(_LONGEST_TEXT)[:_LONGEST_TEXT]


def _page(listings: list[Listing], following: str = "") -> dict[str, Any]:
    metadata = {"count": len(listings)} | ({"nextCursor": following} if following else {})
    return {"servers": [_entry(each) for each in listings], "metadata": metadata}


def _number(request: HttpRequest, name: str, usual: int) -> int:
    if not re.fullmatch(r"[0-9]{0,18}", given := request.GET.get(name, "")):
        raise invalid(f"{name} is not valid.")
    return int(given or usual)


def _matching(listings: QuerySet[Listing], search: str) -> QuerySet[Listing]:
    if search.lower() in f"{_namespace()}/":
        return listings
    return listings.filter(Q(agent__address__contains=_address(search)) | Q(agent__name__icontains=search))


@_public
def servers(request: HttpRequest) -> dict[str, Any]:
    """`updated_since` filters nothing out, since a listing keeps no time of its last change."""
    if request.GET.get("version", "") not in ("", "latest", _VERSION):
        return _page([])
    limit = max(1, min(_number(request, "limit", _USUAL_LIMIT), _MOST))
    found = _matching(grants.directory(None), request.GET.get("search", "").strip()[:200])
    rows = list(found.filter(pk__gt=_number(request, "cursor", 0)).order_by("pk")[: limit + 1])
    return _page(rows[:limit], str(rows[limit - 1].pk) if rows[limit:] else "")


def _named(name: str) -> Listing:
    found = grants.directory(None).filter(agent__address=_address(name)).first()
    if found is None or name.lower().rpartition("/")[0] != _namespace():
        raise not_found("server")
    return found


@_public
def versions(request: HttpRequest, name: str) -> dict[str, Any]:
    return _page([_named(name)])


@_public
def one_version(request: HttpRequest, name: str, version: str) -> dict[str, Any]:
    if version not in ("latest", _VERSION):
        raise not_found("version")
    return _entry(_named(name))


# A name's slash arrives decoded, although clients send it as %2F.
urlpatterns = [
    path("servers", servers, name="mcp-registry-servers"),
    path("servers/<path:name>/versions", versions, name="mcp-registry-versions"),
    path("servers/<path:name>/versions/<str:version>", one_version, name="mcp-registry-version"),
]
