"""What an MCP client reads to find its way to a token: RFC 9728 and RFC 8414."""

from typing import Any

from django.http import HttpRequest, JsonResponse
from django.urls import reverse

from marketplace.lib.text import links
from marketplace.web.oauth.provider import SCOPE


def _public(document: dict[str, Any]) -> JsonResponse:
    return JsonResponse(document | {"scopes_supported": [SCOPE]})


def resource(request: HttpRequest, path: str = "/mcp") -> JsonResponse:
    """The metadata of an MCP endpoint. It is the same whether or not that agent exists."""
    base = links.base(request.get_host())
    return _public({"resource": base + path, "authorization_servers": [base], "bearer_methods_supported": ["header"]})


def server(request: HttpRequest) -> JsonResponse:
    base = links.base(request.get_host())
    routes = {
        "authorization": "authorization",
        "token": "token",
        "revocation": "revoke",
        "registration": "client_registration",
    }
    return _public(
        {
            "issuer": base,
            **{f"{name}_endpoint": base + reverse(f"idp:oidc:{route}") for name, route in routes.items()},
            "response_types_supported": ["code"],
            "grant_types_supported": ["authorization_code", "refresh_token"],
            "code_challenge_methods_supported": ["S256"],
            "token_endpoint_auth_methods_supported": ["none", "client_secret_basic", "client_secret_post"],
            "client_id_metadata_document_supported": True,
            "authorization_response_iss_parameter_supported": True,
        }
    )
