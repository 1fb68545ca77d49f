from django.urls import include, path
from django.views.generic import RedirectView

from marketplace.web import shell

urlpatterns = [
    path("favicon.ico", RedirectView.as_view(url="/static/web/favicon.svg")),
    path("service-worker.js", shell.service_worker),
    path("login/<str:token>/", shell.login_link),
    path("organizations/switch/", shell.switch_organization),
    path("notices/<int:notice_id>/dismiss/", shell.dismiss_notice),
    path("demo/people/", shell.demo_people),
    path("", include("marketplace.web.owner.urls")),
    path("", include("marketplace.web.inbox.urls")),
    path("", include("marketplace.web.rules.urls")),
    path("", include("marketplace.web.calls.urls")),
    path("", include("marketplace.web.spending.urls")),
    path("", include("marketplace.web.sources.urls")),
    path("", include("marketplace.web.editor.urls")),
    path("", include("marketplace.web.automation.urls")),
    path("", include("marketplace.web.agents.urls")),
    path("", include("marketplace.web.directory.urls")),
]
