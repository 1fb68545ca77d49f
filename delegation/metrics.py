"""Prometheus metrics. They are read from the database, so any one web process reports for the whole site."""

from datetime import timedelta

from django.db.models import Count, Min
from django.utils import timezone
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Gauge, ProcessCollector, generate_latest

from delegation.models import OPEN, Call, Delivery, Question
from drivethru.models import Upstream
from marketplace.lib.ids import first_id_at

CONTENT_TYPE = CONTENT_TYPE_LATEST


def exposition() -> bytes:
    registry, now = CollectorRegistry(), timezone.now()
    ProcessCollector(registry=registry)

    def gauge(name: str, words: str, *labels: str) -> Gauge:
        return Gauge(f"drivethru_{name}", words, labels, registry=registry)

    open_calls = gauge("open_calls", "Calls that have not ended, by the phase of their job.", "phase")
    for phase, count in Call.objects.filter(OPEN).values_list("phase").annotate(Count("pk")):
        open_calls.labels(phase).set(count)
    recent = gauge("recent_calls", "Calls made in the last five minutes.", "status", "error")
    made = Call.objects.filter(pk__gte=first_id_at(now - timedelta(minutes=5)))
    for status, error, count in made.values_list("status", "error_code").annotate(Count("pk")):
        recent.labels(status, error).set(count)
    oldest = Call.objects.filter(due_at__lte=now).aggregate(at=Min("due_at"))["at"] or now
    gauge("backlog_seconds", "How long the oldest step that is due has waited.").set((now - oldest).total_seconds())
    gauge("open_questions", "Questions and approvals that are open.").set(Question.objects.exclude(due_at=None).count())
    gauge("pending_deliveries", "Webhooks and push notifications not yet delivered.").set(Delivery.objects.count())
    gauge("upstreams_down", "Upstreams that are not working.").set(Upstream.objects.exclude(down_since=None).count())
    return generate_latest(registry)
