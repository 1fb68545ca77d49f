from django.urls import path

from marketplace.web.inbox import rules, views

_QUESTION = "inbox/<str:question_id>"
_STANDING = "agents/<slug:org>/<slug:slug>/standing"

urlpatterns = [
    path("inbox/", views.waiting),
    path("inbox/closed/", views.closed),
    path(f"{_QUESTION}/", views.show, {"template": "inbox/question.html"}),
    path(f"{_QUESTION}/card/", views.show, {"template": "inbox/card.html"}),
    path(f"{_QUESTION}/news/", views.show, {"template": "inbox/news.html"}),
    path(f"{_QUESTION}/answer/", views.decide),
    path(f"{_QUESTION}/rule/", views.read_back),
    path(f"{_STANDING}/", rules.index),
    path(f"{_STANDING}/<slug:kind>/new/", rules.edit),
    path(f"{_STANDING}/<slug:kind>/<int:rule_id>/", rules.edit),
    path(f"{_STANDING}/<slug:kind>/<int:rule_id>/expire/", rules.expire),
    path(f"{_STANDING}/<slug:kind>/<int:rule_id>/delete/", rules.delete),
]
