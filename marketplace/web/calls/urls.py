from django.urls import path, re_path

from marketplace.web.calls import files, playground, search, trace

urlpatterns = [
    path("calls/", search.index),
    path("calls/<str:call_id>/", trace.show),
    path("calls/<str:call_id>/cancel/", trace.cancel),
    re_path(r"^calls/(?P<call_id>[^/]+)/files/(?P<side>request|result)/(?P<index>[0-9]{1,6})/$", files.download),
    path("agents/<slug:org>/<slug:slug>/playground", playground.show),
    path("agents/<slug:org>/<slug:slug>/playground/", playground.show),
    path("agents/<slug:org>/<slug:slug>/playground/thread", playground.turns),
]
