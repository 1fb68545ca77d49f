"""Prometheus metrics. They are read from the database, so any one web process reports for the whole site."""

from datetime import timedelta

from django.conf import settings
from django.db.models import Count, Min
from django.utils import timezone
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Gauge, ProcessCollector, generate_latest

from accounts.models import QueuedEmail
from delegation.models import OPEN, BackgroundFailure, Call, Delivery, Process, Question
from drivethru.models import Upstream
from marketplace.lib import outages
from marketplace.lib.ids import first_id_at, made_at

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
    failing = gauge("failing_background_work", "Background work that has lately failed with an error.", "name")
    for failure in BackgroundFailure.recent():
        failing.labels(failure.name).set(1)
    first = Delivery.objects.order_by("id").values_list("pk", flat=True).first()
    for name, at in (
        ("delivery", first and made_at(first)),
        ("letter", QueuedEmail.objects.aggregate(at=Min("created_at"))["at"]),
    ):
        gauge(f"oldest_{name}_seconds", f"The age of the oldest {name} not yet sent.").set(
            (now - (at or now)).total_seconds()
        )
    if settings.SCALED_OUT:
        gauge("live_workers", "Workers that are running.").set(Process.live().filter(role=Process.WORKER).count())
        gauge("redis_up", "Whether this process can use Redis.").set(not outages.redis_is_away)
    return generate_latest(registry)
