from django.urls import path

from marketplace.web.rules import views

_STANDING = "agents/<slug:org>/<slug:slug>/standing"

urlpatterns = [
    path(f"{_STANDING}/", views.index),
    path(f"{_STANDING}/<slug:kind>/new/", views.edit),
    path(f"{_STANDING}/<slug:kind>/<int:rule_id>/", views.edit),
    path(f"{_STANDING}/<slug:kind>/<int:rule_id>/expire/", views.expire),
    path(f"{_STANDING}/<slug:kind>/<int:rule_id>/confirm/", views.wake),
    path(f"{_STANDING}/<slug:kind>/<int:rule_id>/delete/", views.delete),
]
