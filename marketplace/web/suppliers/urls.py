from django.urls import include, path

from marketplace.web.agents import capabilities, prices
from marketplace.web.sources import editing
from marketplace.web.suppliers import adding, settings

# These are the only pages of an agent that an outside supplier has too. They keep their names, for shared templates.
supplier_patterns = [
    path("settings/", settings.edit, name="agent-settings"),
    path("capabilities/", settings.edit, name="agent-capabilities"),
    path("capabilities/price/", prices.edit, name="agent-capabilities-price"),
    path("sync/", capabilities.sync, name="agent-sync"),
    path("settings/runtime/", editing.runtime, name="agent-settings-runtime"),
    path("settings/servers/<str:name>/", editing.edit_server, name="agent-settings-server"),
    path("settings/delete/", settings.remove, name="agent-settings-delete"),
]

urlpatterns = [
    path("suppliers/new/", adding.add, name="suppliers-new"),
    path("agents/<slug:org>/<slug:slug>/move-to-supplier/", adding.move, name="agent-move-to-supplier"),
    path("agents/<suppliers:org>/<slug:slug>/", include(supplier_patterns)),
]
