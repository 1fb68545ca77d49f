from django.urls import include, path

from marketplace.web.directory import binding, changes, front_page, invitation, listing, logins, preferences, reporting

_AGENT = [
    path("", listing.agent_page),
    path("listing/", listing.listing),
    path("request-access/", listing.request_access),
    path("report/", reporting.report),
    path("bind/", binding.bind),
    path("bind/summary/", binding.summary),
    path("unbind/", binding.unbind),
    path("changes/", changes.show),
    path("accounts/<str:source>/callback/", logins.callback),
    path("about-us/", preferences.about_us),
    path("about-us/add/", preferences.add),
    path("about-us/correct/", preferences.correct),
    path("about-us/delete/", preferences.delete),
]

urlpatterns = [
    path("", front_page.directory),
    path("preferences/", preferences.suppliers),
    path("connect/<str:token>/", logins.page),
    path("connect/<str:token>/remove/", logins.disconnect),
    path("customer-invitations/<str:token>/", invitation.accept),
    path("agents/<slug:org>/<slug:slug>/", include(_AGENT)),
]
