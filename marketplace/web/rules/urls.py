from django.urls import path

from marketplace.web.rules import views

_STANDING = "agents/<slug:org>/<slug:slug>/standing"

urlpatterns = [
    path(f"{_STANDING}/", views.index, name="agent-standing"),
    path(f"{_STANDING}/<slug:kind>/new/", views.edit, name="agent-rule-new"),
    path(f"{_STANDING}/<slug:kind>/<int:rule_id>/", views.edit, name="agent-rule"),
    path(f"{_STANDING}/<slug:kind>/<int:rule_id>/expire/", views.expire, name="agent-rule-expire"),
    path(f"{_STANDING}/<slug:kind>/<int:rule_id>/confirm/", views.wake, name="agent-rule-confirm"),
    path(f"{_STANDING}/<slug:kind>/<int:rule_id>/delete/", views.delete, name="agent-rule-delete"),
]
