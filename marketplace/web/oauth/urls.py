from django.urls import include, path, re_path

from marketplace.web.oauth import consent, metadata, provider
from marketplace.web.oauth.provider import open_to_any_page

# Of the provider's routes, only those of the authorization code flow.
_provider = [
    path("oauth/authorize", consent.Consent.as_view(), name="authorization"),
    path("oauth/token", open_to_any_page(provider.token), name="token"),
    path("oauth/revoke", open_to_any_page(provider.revoke), name="revoke"),
    path("oauth/register", open_to_any_page(provider.Registration.as_view()), name="client_registration"),
]

urlpatterns = [
    path("", include(([path("", include((_provider, "oidc")))], "idp"))),
    path(
        ".well-known/oauth-authorization-server",
        open_to_any_page(metadata.server),
        name="well-known-oauth-authorization-server",
    ),
    re_path(
        r"^\.well-known/oauth-protected-resource(?P<path>(/agents/[^/]+/[^/]+)?/mcp)?/?$",
        open_to_any_page(metadata.resource),
        name="oauth-protected-resource",
    ),
    path("clients/", consent.allowed_clients, name="clients"),
    path("clients/<int:grant_id>/revoke/", consent.revoke, name="client-revoke"),
]
