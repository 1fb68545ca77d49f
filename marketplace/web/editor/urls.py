from django.urls import include, path

from marketplace.web.editor import documents, entries, history, overview

editor_patterns = [
    path("", overview.index),
    path("knowledge/upload/", documents.upload),
    path("knowledge/new/", documents.edit),
    path("knowledge/<int:pk>/", documents.edit),
    path("knowledge/<int:pk>/remove/", documents.remove),
    path("new-skill/", entries.skill),
    path("upload-skill/", entries.upload_skill),
    path("skills/<str:name>/", entries.skill),
    path("skills/<str:name>/remove/", entries.remove, {"key": "skills"}),
    path("new-subagent/", entries.subagent),
    path("subagents/<str:name>/", entries.subagent),
    path("subagents/<str:name>/remove/", entries.remove, {"key": "subagents"}),
    path("revisions/", history.index),
    path("revisions/<int:number>/", history.compare),
    path("revisions/<int:number>/restore/", history.restore),
]

urlpatterns = [path("agents/<slug:org>/<slug:slug>/editor/", include(editor_patterns))]
