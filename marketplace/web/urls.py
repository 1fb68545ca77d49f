from django.urls import include, path, register_converter
from django.views.generic import RedirectView

from marketplace.web import converters, next_steps, page_frame

register_converter(converters.OutsideSuppliers, "suppliers")
register_converter(converters.AnySeller, "seller")

urlpatterns = [
    path("favicon.ico", RedirectView.as_view(url="/static/web/favicon.svg"), name="favicon-ico"),
    path("service-worker.js", page_frame.service_worker, name="service-worker-js"),
    path("login/<str:token>/", page_frame.login_link, name="sign-in-link"),
    path("organizations/switch/", page_frame.switch_organization, name="organizations-switch"),
    path("notices/", page_frame.notice_list, name="notices"),
    path("notices/<int:notice_id>/dismiss/", page_frame.dismiss_notice, name="notice-dismiss"),
    path("next-steps/", next_steps.choose, name="next-steps"),
    path("demo/people/", page_frame.demo_people, name="demo-people"),
    path("", include("marketplace.web.organization.urls")),
    path("", include("marketplace.web.inbox.urls")),
    path("", include("marketplace.web.rules.urls")),
    path("", include("marketplace.web.calls.urls")),
    path("", include("marketplace.web.spending.urls")),
    path("", include("marketplace.web.sources.urls")),
    path("", include("marketplace.web.editor.urls")),
    path("", include("marketplace.web.automation.urls")),
    path("", include("marketplace.web.agents.urls")),
    path("", include("marketplace.web.suppliers.urls")),
    path("", include("marketplace.web.directory.urls")),
]
