from django.urls import include, path

from delegation.models import SCHEDULE, TRIGGER
from marketplace.web.automation import views

patterns = [path("", views.index), path("schedules/<slug:name>/run/", views.run)]
for _kind in (SCHEDULE, TRIGGER):
    patterns += [
        path(f"new-{_kind}/", views.edit, {"kind": _kind}),
        path(f"{_kind}s/<slug:name>/", views.show, {"kind": _kind}),
        path(f"{_kind}s/<slug:name>/edit/", views.edit, {"kind": _kind}),
        path(f"{_kind}s/<slug:name>/pause/", views.pause, {"kind": _kind}),
        path(f"{_kind}s/<slug:name>/remove/", views.remove, {"kind": _kind}),
    ]

urlpatterns = [path("agents/<slug:org>/<slug:slug>/automation/", include(patterns))]
