from django.urls import include, path

from marketplace.web.sources import adding, editing

agent_patterns = [
    path("settings/runtime/", editing.runtime),
    path("settings/runtime/remove/", editing.remove),
    path("settings/servers/", editing.add_server),
    path("settings/servers/<str:name>/", editing.edit_server),
    path("settings/servers/<str:name>/remove/", editing.remove),
]

urlpatterns = [
    path("agents/new/", adding.add),
    path("agents/<slug:org>/<slug:slug>/", include(agent_patterns)),
]
