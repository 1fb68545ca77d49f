from django.urls import include, path

from delegation.models import HOOK, SCHEDULE, TRIGGER
from marketplace.web.automation import views

patterns = [
    path("", views.index, name="agent-automation"),
    path("schedules/<slug:name>/run/", views.run, name="agent-automation-schedule-run"),
    path("hooks/<slug:name>/runs/<int:number>/again/", views.run_again, name="agent-automation-hook-again"),
]
for _kind in (SCHEDULE, TRIGGER, HOOK):
    patterns += [
        path(f"new-{_kind}/", views.edit, {"kind": _kind}, name=f"agent-automation-new-{_kind}"),
        path(f"{_kind}s/<slug:name>/", views.show, {"kind": _kind}, name=f"agent-automation-{_kind}"),
        path(f"{_kind}s/<slug:name>/edit/", views.edit, {"kind": _kind}, name=f"agent-automation-{_kind}-edit"),
        path(f"{_kind}s/<slug:name>/pause/", views.pause, {"kind": _kind}, name=f"agent-automation-{_kind}-pause"),
        path(f"{_kind}s/<slug:name>/remove/", views.remove, {"kind": _kind}, name=f"agent-automation-{_kind}-remove"),
    ]

urlpatterns = [path("agents/<slug:org>/<slug:slug>/automation/", include(patterns))]
