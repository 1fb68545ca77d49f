from allauth.idp.oidc import views as provider
from django.urls import include, path, re_path

from marketplace.web.oauth import consent, metadata

# Of the provider's routes, only those of the authorization code flow.
_provider = [
    path("oauth/authorize", consent.Consent.as_view(), name="authorization"),
    path("oauth/token", provider.token, name="token"),
    path("oauth/revoke", provider.revoke, name="revoke"),
    path("oauth/register", provider.client_registration, name="client_registration"),
]

urlpatterns = [
    path("", include(([path("", include((_provider, "oidc")))], "idp"))),
    path(".well-known/oauth-authorization-server", metadata.server),
    re_path(r"^\.well-known/oauth-protected-resource(?P<path>(/agents/[^/]+/[^/]+)?/mcp)?/?$", metadata.resource),
    path("clients/", consent.allowed_clients),
    path("clients/<int:grant_id>/revoke/", consent.revoke),
]
