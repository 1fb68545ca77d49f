from django.urls import path

from marketplace.web.inbox import bulk_answers, overview, views

_QUESTION = "inbox/<str:question_id>"

urlpatterns = [
    path("inbox/", views.waiting, name="inbox"),
    path("inbox/closed/", views.closed, name="inbox-closed"),
    path("inbox/together/", bulk_answers.index, name="inbox-together"),
    path("inbox/overview/", overview.index, name="inbox-overview"),
    path("inbox/suggestions/", overview.suggestions, name="inbox-suggestions"),
    path("inbox/suggestions/<slug:name>/", overview.save, name="inbox-suggestion"),
    path(f"{_QUESTION}/", views.show, {"template": "inbox/question.html"}, name="question"),
    path(f"{_QUESTION}/card/", views.show, {"template": "inbox/card.html"}, name="question-card"),
    path(f"{_QUESTION}/news/", views.show, {"template": "inbox/news.html"}, name="question-news"),
    path(f"{_QUESTION}/files/<int:index>/", views.download, name="question-file"),
    path(f"{_QUESTION}/answer/", views.decide, name="question-answer"),
    path(f"{_QUESTION}/rule/", views.read_back, name="question-rule"),
]
