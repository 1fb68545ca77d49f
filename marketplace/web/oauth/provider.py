"""allauth's registration and token endpoints, adjusted to how MCP clients really behave."""

import asyncio
import base64
import secrets
from collections.abc import Callable
from datetime import timedelta
from functools import wraps
from typing import Any
from urllib.parse import unquote_plus

import httpx
from allauth.core.internal.httpkit import extract_basic_auth
from allauth.idp.oidc import views
from allauth.idp.oidc.adapter import DefaultOIDCAdapter
from allauth.idp.oidc.internal import cimd
from allauth.idp.oidc.models import Client, Token
from django.core.exceptions import ValidationError
from django.db import connection, transaction
from django.http import HttpRequest, HttpResponse, JsonResponse, QueryDict
from django.utils import timezone
from django.views.decorators.csrf import csrf_exempt

from accounts import revocation
from marketplace.lib.database import async_db
from marketplace.lib.http import outbound
from marketplace.lib.text import links

SCOPE = "mcp"
_GRANTS = ("authorization_code", "refresh_token")
_FETCH_SECONDS, _MOST_DOCUMENT_BYTES = 5, 2**14
_REFRESH_GRACE = timedelta(seconds=30)


class Adapter(DefaultOIDCAdapter):  # type: ignore[misc]
    def generate_client_secret(self) -> str:
        """Some clients percent-encode the secret and some do not. This one reads the same either way."""
        return secrets.token_hex(32)


def open_to_any_page(view: Callable[..., HttpResponse]) -> Callable[..., HttpResponse]:
    """For a route that reads no cookie, and so may be used by a client in any web page."""

    @wraps(view)
    def answer(request: HttpRequest, **path: str) -> HttpResponse:
        response = HttpResponse(status=204) if request.method == "OPTIONS" else view(request, **path)
        response["Access-Control-Allow-Origin"] = "*"
        response["Access-Control-Allow-Methods"] = "GET, POST"
        response["Access-Control-Allow-Headers"] = "Authorization, Content-Type, MCP-Protocol-Version, *"
        return response

    return csrf_exempt(answer)


def as_meant(request: HttpRequest, given: QueryDict) -> Any:
    """The parameters with our one scope in place of any others, and `/mcp` where the resource is the whole site."""
    base, meant = links.base(request.get_host()), given.copy()
    meant["scope"] = SCOPE
    resources = [each.rstrip("/") for each in given.getlist("resource") if each]
    meant.setlist("resource", [f"{base}/mcp" if each == base else each for each in resources])
    return meant


class Registration(views.ClientRegistrationView):  # type: ignore[misc]
    def _get_client_metadata(self) -> dict[str, Any] | None:
        """The scopes and grant types that we lack are left out, as RFC 7591 allows."""
        given = super()._get_client_metadata()
        return None if given is None else _with_what_we_have(given)


def _with_what_we_have(client: dict[str, Any]) -> dict[str, Any]:
    asked = client.get("grant_types")
    grants = {"grant_types": [each for each in asked if each in _GRANTS]} if isinstance(asked, list) else {}
    return {**client, **grants, "scope": SCOPE}


async def _get_document(url: str) -> Any:
    async with asyncio.timeout(_FETCH_SECONDS):
        limits = {outbound.MOST_BYTES: _MOST_DOCUMENT_BYTES, outbound.ONCE: True}  # It must not follow a redirect.
        reply = await outbound.client().get(url, headers={"Accept": "application/json"}, extensions=limits)
    return reply.raise_for_status().json()


def _fetch_client_document(url: str) -> Any:
    """Reads a client ID metadata document. A stranger chose its address, which allauth's own fetch would not check."""
    if connection.in_atomic_block:
        raise ValidationError(
            "The copy from when its person signed in is used, so that no write waits for the network."
        )
    async_db.release_connection()
    try:
        document = outbound.run(_get_document(url))
    except (httpx.HTTPError, httpx.InvalidURL, TimeoutError, ValueError, RecursionError) as error:
        raise ValidationError(f"Its document could not be read: {error}") from None
    return _with_what_we_have(document) if isinstance(document, dict) else document


cimd.fetch_metadata = _fetch_client_document
_is_document_url = cimd.is_cimd_url
cimd.is_cimd_url = lambda client_id: _is_document_url(client_id or "")  # allauth passes None if a header has the id.


@transaction.atomic
def token(request: HttpRequest) -> HttpResponse:
    _decode_basic(request)
    request.POST = as_meant(request, request.POST)
    spent = Token.objects.lookup(Token.Type.REFRESH_TOKEN, request.POST.get("refresh_token", ""))
    if spent:
        Client.objects.select_for_update().get(pk=spent.client_id)  # One client's refreshes take turns.
        spent = Token.objects.lookup(Token.Type.REFRESH_TOKEN, request.POST.get("refresh_token", ""))
    try:
        response: HttpResponse = views.token(request)
    except ValidationError as error:
        return JsonResponse({"error": "invalid_target", "error_description": error.message}, status=400)
    if spent and response.status_code == 200:
        # Clients with several windows refresh twice at once. The spent token stays good for a moment.
        spent.expires_at = min(filter(None, [spent.expires_at, timezone.now() + _REFRESH_GRACE]))
        spent.save()
    return response


def revoke(request: HttpRequest) -> HttpResponse:
    _decode_basic(request)
    token = Token.objects.lookup_by_value(list(Token.Type), request.POST.get("token", ""))
    response: HttpResponse = views.revoke(request)
    if token and token.user:
        revocation.recheck_person(token.user)
    return response


def _decode_basic(request: HttpRequest) -> None:
    """RFC 6749 has a client percent-encode its id and secret. The provider does not decode them."""
    sent = extract_basic_auth({"Authorization": request.META.get("HTTP_AUTHORIZATION", "")})
    if None in sent or "%" not in "".join(sent):
        return
    client_id, secret = map(unquote_plus, sent)
    if any(client.check_secret(secret) for client in Client.objects.filter(pk=client_id.replace("\0", ""))):
        request.META["HTTP_AUTHORIZATION"] = "Basic " + base64.b64encode(f"{client_id}:{secret}".encode()).decode()
