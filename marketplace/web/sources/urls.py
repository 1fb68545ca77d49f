from django.urls import include, path

from marketplace.web.sources import adding, editing

agent_patterns = [
    path("settings/runtime/", editing.runtime, name="agent-settings-runtime"),
    path("settings/runtime/remove/", editing.remove, name="agent-settings-runtime-remove"),
    path("settings/servers/", editing.add_server, name="agent-settings-servers"),
    path("settings/servers/<str:name>/", editing.edit_server, name="agent-settings-server"),
    path("settings/servers/<str:name>/remove/", editing.remove, name="agent-settings-server-remove"),
]

urlpatterns = [
    path("agents/new/", adding.add, name="agents-new"),
    path("agents/<slug:org>/<slug:slug>/", include(agent_patterns)),
]
