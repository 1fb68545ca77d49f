"""Celery, which runs the background jobs of a scaled-out site."""

from urllib.parse import parse_qsl, urlencode, urlsplit

from celery import Celery
from django.conf import settings

from delegation.runner.background_jobs import JOBS


def app_for(site: str) -> Celery:
    """The Celery application. Each of its names in Redis starts with `site`."""
    app = Celery("drivethru", include=["delegation.tasks"], fixups=[])
    schedule = {
        name: {
            "task": "delegation.tasks.run_background_job",
            "args": [name],
            "schedule": each.every,
            "options": {"expires": 30, "soft_time_limit": each.most_seconds, "time_limit": each.most_seconds + 10},
        }
        for name, each in JOBS.items()
    }
    app.conf.update(
        broker_url=_verified(settings.REDIS_URL),
        broker_connection_max_retries=None,
        broker_connection_retry_on_startup=True,
        broker_transport_options={"socket_connect_timeout": 2, "socket_timeout": 5, "global_keyprefix": f"{site}:"},
        task_ignore_result=True,
        task_publish_retry=False,
        worker_cancel_long_running_tasks_on_connection_loss=True,
        worker_enable_remote_control=False,
        worker_hijack_root_logger=False,
        worker_redirect_stdouts=False,
        worker_prefetch_multiplier=1,
        beat_scheduler="celery.beat:Scheduler",
        beat_schedule=schedule,
    )
    return app


def _verified(url: str) -> str:
    """Turns on certificate checks for a Redis URL, since Celery makes none unless it is told to."""
    parts = urlsplit(url)
    if parts.scheme != "rediss":
        return url
    query = {"ssl_cert_reqs": "required", "ssl_check_hostname": "true", **dict(parse_qsl(parts.query))}
    return parts._replace(query=urlencode(query)).geturl()
