"""Rewriting a whole database: under a new key, without a lost one, or from SQLite into PostgreSQL."""

from itertools import islice
from pathlib import Path

from django.apps import apps
from django.contrib.sessions.backends.db import SessionStore
from django.contrib.sessions.models import Session
from django.core.management.color import no_style
from django.db import DatabaseError, connection, connections, transaction
from django.db.migrations.executor import MigrationExecutor
from encrypted_fields.fields import EncryptedFieldMixin

from accounts import notices
from accounts.models import Canary, Organization, QueuedEmail, User, Webhook
from delegation.models import TRIGGER, Automation, Device, Experiment, PushConfig, PushKey, Revision
from drivethru.actions import upstreams
from drivethru.kinds.base import LOST
from drivethru.models import Account, CapabilityVersion, FormerUpstream, Upstream
from marketplace.lib.errors import invalid
from marketplace.lib.fields import SealedJSON

_SOURCE = "sqlite-source"


@transaction.atomic
def encrypt_again() -> int:
    count = 0
    for model in apps.get_models():
        if fields := [each.name for each in model._meta.fields if isinstance(each, EncryptedFieldMixin | SealedJSON)]:
            for row in model._default_manager.select_for_update():
                row.save(update_fields=fields)
                count += 1
    for session in Session.objects.select_for_update():
        session.session_data = SessionStore().encode(session.get_decoded())
        session.save(update_fields=["session_data"])
    return count


@transaction.atomic
def forget_secrets() -> tuple[int, int]:
    """Drops what only the lost key could read. Returns how many sources and webhooks that affects."""
    for model in (Account, Device, FormerUpstream, PushConfig, PushKey, QueuedEmail, Session):
        model._default_manager.only("pk").delete()
    Upstream.objects.update(config={}, facts={}, secrets=None)
    Revision.objects.update(model={})
    Experiment.objects.exclude(model=None).only("pk").delete()
    Automation.objects.update(secret=None)
    for trigger in Automation.objects.filter(kind=TRIGGER).select_related("agent"):
        text = f"The secret of {trigger} was lost with the site's secret key. Give it a new one."
        notices.alert(trigger.agent, "trigger_failing", trigger.name, text, trigger.get_absolute_url())
    lost = [each for each in Upstream.objects.select_related("agent") if each.source.is_lost]
    for upstream in lost:
        upstreams.record_outage(upstream, LOST)
    webhooks = list(Webhook.objects.select_related("agent", "organization"))
    for webhook in webhooks:
        owner = webhook.agent or webhook.organization
        text = f"The webhook of {owner} was lost with the site's secret key. Set it up again."
        notices.raise_notice(owner, "webhook_stopped", "", text, webhook.get_absolute_url())
        webhook.delete()
    return len(lost), len(webhooks)


def load_sqlite(file: Path) -> int:
    if connection.vendor != "postgresql":
        raise invalid("Set DATABASE_URL to the PostgreSQL database that is to be filled.")
    if Organization.objects.exists() or User.objects.exists():
        raise invalid("The database at DATABASE_URL is not empty. Create a new one.")
    described = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": file}}
    connections.settings[_SOURCE] = connections.configure_settings(described)["default"]
    try:
        _check_source()
        return _copy()
    except DatabaseError as error:
        raise invalid(f"{file} could not be copied, and nothing was changed: {error}") from None
    finally:
        connections[_SOURCE].close()


def _check_source() -> None:
    executor = MigrationExecutor(connections[_SOURCE])
    if executor.migration_plan(executor.loader.graph.leaf_nodes()):
        raise invalid("That database is not up to date. Run `drivethru migrate` on it first, without DATABASE_URL.")
    if Canary.objects.using(_SOURCE).get().value != Canary.objects.get().value:
        raise invalid("That database was written with another secret key. Set DRIVETHRU_SECRET_KEY to it.")


@transaction.atomic
def _copy() -> int:
    """Foreign keys are checked at the commit, so the order of the tables does not matter."""
    models, count = apps.get_models(include_auto_created=True), 0
    connection.ops.execute_sql_flush(connection.ops.sql_flush(no_style(), [each._meta.db_table for each in models]))
    with connection.cursor() as cursor:
        for model in (each for each in models if each is not CapabilityVersion):  # Triggers fill that one.
            fields, quote = model._meta.concrete_fields, connection.ops.quote_name
            columns, marks = ", ".join(quote(str(each.column)) for each in fields), ", ".join(["%s"] * len(fields))
            # Not bulk_create, which would set every auto_now field to now.
            insert = f"INSERT INTO {quote(model._meta.db_table)} ({columns}) VALUES ({marks})"
            rows = model._base_manager.using(_SOURCE).values_list(*(each.attname for each in fields)).iterator()
            while batch := list(islice(rows, 200)):
                values = [
                    [f.get_db_prep_save(v, connection) for f, v in zip(fields, row, strict=True)] for row in batch
                ]
                cursor.executemany(insert, values)
                count += len(batch)
        for statement in connection.ops.sequence_reset_sql(no_style(), models):
            cursor.execute(statement)
    return count
