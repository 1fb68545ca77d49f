from django.urls import re_path

from marketplace.web.calls import files

urlpatterns = [
    re_path(r"^calls/(?P<call_id>[^/]+)/files/(?P<side>request|result)/(?P<index>[0-9]{1,6})/$", files.download),
]
