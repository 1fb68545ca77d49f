from django.urls import include, path

from marketplace.web.directory import (
    binding,
    changes,
    front_page,
    invitation,
    listing,
    logins,
    preferences,
    reporting,
    site_key,
)

_AGENT = [
    path("", listing.agent_page, name="agent"),
    path("listing/", listing.listing, name="agent-listing"),
    path("request-access/", listing.request_access, name="agent-request-access"),
    path("report/", reporting.report, name="agent-report"),
    path("bind/", binding.bind, name="agent-bind"),
    path("bind/summary/", binding.summary, name="agent-bind-summary"),
    path("use-from-another-site/", site_key.create, name="agent-site-key"),
    path("unbind/", binding.unbind, name="agent-unbind"),
    path("changes/", changes.show, name="agent-changes"),
    path("accounts/<str:source>/callback/", logins.callback, name="agent-account-callback"),
    path("about-us/", preferences.about_us, name="agent-about-us"),
    path("about-us/add/", preferences.add, name="agent-about-us-add"),
    path("about-us/correct/", preferences.correct, name="agent-about-us-correct"),
    path("about-us/delete/", preferences.delete, name="agent-about-us-delete"),
]

urlpatterns = [
    path("", front_page.directory, name="directory"),
    path("preferences/", preferences.suppliers, name="preferences"),
    path("connect/<str:token>/", logins.page, name="login-connect"),
    path("connect/<str:token>/remove/", logins.disconnect, name="login-disconnect"),
    path("customer-invitations/<str:token>/", invitation.accept, name="customer-invitation"),
    path("agents/<seller:org>/<slug:slug>/", include(_AGENT)),
]
