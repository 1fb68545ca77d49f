from django.urls import include, path

from marketplace.web.editor import documents, entries, experiment, history, overview

editor_patterns = [
    path("", overview.index, name="agent-editor"),
    path("knowledge/upload/", documents.upload, name="agent-editor-knowledge-upload"),
    path("knowledge/new/", documents.edit, name="agent-editor-knowledge-new"),
    path("knowledge/<int:pk>/", documents.edit, name="agent-editor-document"),
    path("knowledge/<int:pk>/remove/", documents.remove, name="agent-editor-document-remove"),
    path("new-skill/", entries.skill, name="agent-editor-new-skill"),
    path("upload-skill/", entries.upload_skill, name="agent-editor-upload-skill"),
    path("skills/<str:name>/", entries.skill, name="agent-editor-skill"),
    path("skills/<str:name>/remove/", entries.remove, {"key": "skills"}, name="agent-editor-skill-remove"),
    path("new-subagent/", entries.subagent, name="agent-editor-new-subagent"),
    path("subagents/<str:name>/", entries.subagent, name="agent-editor-subagent"),
    path("subagents/<str:name>/remove/", entries.remove, {"key": "subagents"}, name="agent-editor-subagent-remove"),
    path("experiment/", experiment.show, name="agent-editor-experiment"),
    path("experiment/edit/", experiment.edit, name="agent-editor-experiment-edit"),
    path("experiment/adopt/", experiment.end, {"adopts": True}, name="agent-editor-experiment-adopt"),
    path("experiment/stop/", experiment.end, {"adopts": False}, name="agent-editor-experiment-stop"),
    path("revisions/", history.index, name="agent-editor-revisions"),
    path("revisions/<int:number>/", history.compare, name="agent-editor-revision"),
    path("revisions/<int:number>/restore/", history.restore, name="agent-editor-revision-restore"),
]

urlpatterns = [path("agents/<slug:org>/<slug:slug>/editor/", include(editor_patterns))]
