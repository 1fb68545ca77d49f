"""The writes to calls that other packages need. They change no call's state, and only the engine writes those rows."""

from collections.abc import Collection
from functools import partial
from typing import Any
from uuid import UUID

from django.db import connection
from django.db.models import QuerySet

from accounts.models import Agent
from delegation.engine.locking import locked
from delegation.models import OPEN, SENT, Call, Erasable, IndexedWords

_DELETE_WORD = "DELETE FROM delegation_callword WHERE organization_id = %s AND word = %s AND call_id = %s"


def set_indexed(call_ids: Collection[UUID], is_indexed: bool) -> None:
    Call.objects.filter(pk__in=call_ids).update(indexed=is_indexed)


def mark_tallied(calls: QuerySet[Call]) -> None:
    calls.update(tallied=True)


def write_erasure(row: Erasable, values: dict[str, Any]) -> None:
    """Writes the blanked values of a call that has ended, or of a row that belongs to one."""
    type(row)._default_manager.filter(pk=row.pk).update(**values)


def delete_ended(calls: QuerySet[Call]) -> None:
    ended = calls.exclude(OPEN)
    forget_words(IndexedWords.objects.filter(call__in=ended))
    ended.only("pk").delete()


def forget_words(indexed: QuerySet[IndexedWords]) -> None:
    """Takes these words out of the search index."""
    stored_id = partial(Call._meta.pk.get_db_prep_value, connection=connection)
    rows = [(each.organization_id, word, stored_id(each.call_id)) for each in indexed for word in each.words.split()]
    with connection.cursor() as cursor:
        cursor.executemany(_DELETE_WORD, rows)
    indexed.delete()


def rename_unsent_calls(target: Agent, names: dict[str, str]) -> None:
    waiting = Call.objects.filter(OPEN, ~SENT, target=target, capability__in=names).order_by("id")
    for call_id, root_id in list(waiting.values_list("pk", "root_id")):
        with locked(root_id) as chain:
            if (call := chain.call(call_id)).is_open and not call.sent:
                chain.set(call, capability=names[call.capability])
