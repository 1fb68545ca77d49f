import os

from celery import Celery
from django.conf import settings

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "marketplace.settings")

app = Celery("drivethru", include=["delegation.tasks"])
app.conf.update(
    broker_url=settings.REDIS_URL,
    broker_connection_max_retries=None,
    broker_connection_retry_on_startup=True,
    broker_transport_options={"socket_connect_timeout": 2, "max_retries": 0},
    task_ignore_result=True,
    worker_enable_remote_control=False,
    worker_hijack_root_logger=False,
    worker_prefetch_multiplier=64,
    beat_scheduler="celery.beat:Scheduler",
    beat_schedule={"sweep": {"task": "delegation.tasks.sweep", "schedule": 1.0, "options": {"expires": 2}}},
)
