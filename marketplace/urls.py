from django.urls import include, path

urlpatterns = [
    path("api/v1/", include("marketplace.api.urls")),
    path("v0.1/", include("marketplace.api.mcp_registry")),
    path("", include("marketplace.web.oauth.urls")),
    path("", include("marketplace.web.urls")),
]

handler400 = "marketplace.web.errors.bad_request"
handler403 = "marketplace.web.errors.forbidden"
handler404 = "marketplace.web.errors.missing"
handler500 = "marketplace.web.errors.broken"
