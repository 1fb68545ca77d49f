from django.urls import path, re_path

from marketplace.web.calls import files, playground, quote_panel, search, trace

urlpatterns = [
    path("calls/", search.index, name="calls"),
    path("calls/<str:call_id>/", trace.show, name="call"),
    path("calls/<str:call_id>/cancel/", trace.cancel, name="call-cancel"),
    path("calls/<str:call_id>/feedback/", trace.give_feedback, name="call-feedback"),
    path("calls/<str:call_id>/quote/", quote_panel.show, name="call-quote"),
    re_path(
        r"^calls/(?P<call_id>[^/]+)/files/(?P<side>request|result)/(?P<index>[0-9]{1,6})/$",
        files.download,
        name="call-file",
    ),
    path("agents/<seller:org>/<slug:slug>/playground", playground.show, name="agent-playground"),
    path("agents/<seller:org>/<slug:slug>/playground/", playground.show, name="agent-playground-with-slash"),
    path("agents/<seller:org>/<slug:slug>/playground/thread", playground.turns, name="agent-playground-thread"),
]
