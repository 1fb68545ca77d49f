from django.urls import path

from marketplace.web.inbox import bulk_answers, overview, views

_QUESTION = "inbox/<str:question_id>"

urlpatterns = [
    path("inbox/", views.waiting),
    path("inbox/closed/", views.closed),
    path("inbox/together/", bulk_answers.index),
    path("inbox/overview/", overview.index),
    path("inbox/suggestions/", overview.suggestions),
    path("inbox/suggestions/<slug:name>/", overview.save),
    path(f"{_QUESTION}/", views.show, {"template": "inbox/question.html"}),
    path(f"{_QUESTION}/card/", views.show, {"template": "inbox/card.html"}),
    path(f"{_QUESTION}/news/", views.show, {"template": "inbox/news.html"}),
    path(f"{_QUESTION}/files/<int:index>/", views.download),
    path(f"{_QUESTION}/answer/", views.decide),
    path(f"{_QUESTION}/rule/", views.read_back),
]
