"""Finding calls by their words. The index is a plain table, so both databases search it alike.

A call only notes that it has changed. Its words are indexed in the background, or else just before a search.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from datetime import timedelta
from typing import Any
from uuid import UUID

from django.db import connection, transaction
from django.db.models import CharField, Exists, F, OuterRef, Q, QuerySet
from django.db.models.functions import Left
from django.utils import timezone

from accounts.models import Organization
from accounts.principals import Principal
from delegation.engine import housekeeping
from delegation.models import OPEN, Call, CallWord, Hop, IndexedWords, Order, Question
from delegation.reports import activity, reliability
from delegation.serializers import questions
from drivethru.search.stemming import stems
from marketplace.lib.database import async_db

_BATCH = 100
_YOUNG = timedelta(seconds=30)
_MOST_CHARACTERS = 20_000
"""Of each part of a call: its message, its arguments, its result, and each question."""
_MOST_WORDS = 12
_RARE = 300
_CONTENTS = ("message", "arguments", "result", "files")
_JSON_VALUE = re.compile(r'(?:"(base64|media_type)":)?("(?:[^"\\]|\\u[0-9a-f]{4}|\\[^u])*+|-?[0-9][0-9.]*)"?(:?)')


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        value = [each for key, each in value.items() if key not in ("base64", "media_type")]
    if isinstance(value, list):
        for each in value:
            yield from _texts(each)
    elif value is not None:
        yield str(value)


def _beginning(column: str) -> Left:
    """Selects only the start of a column, since a reply can be megabytes and only its start is indexed."""
    return Left(column, 5 * _MOST_CHARACTERS, output_field=CharField())


def _values_in(start_of_json: str | None) -> list[str]:
    found = _JSON_VALUE.findall(start_of_json or "")
    texts = (value for key, value, colon in found if not colon and key not in ("base64", "media_type"))
    return [json.loads(each + '"') if each[0] == '"' else each for each in texts]


def _words(*parts: Any) -> set[str]:
    return set(stems(" ".join(" ".join(_texts(each))[:_MOST_CHARACTERS] for each in parts)))


def _of_question(organization_id: int, question: Question) -> set[str]:
    shown = questions.shape(Principal(Organization(pk=organization_id)), question)
    items = [[each["text"], [option["label"] for option in each["options"]]] for each in shown["items"]]
    notes = [shown["note"], *(each["note"] for each in shown["path"])]
    return _words([shown["topic"], items, shown["facts"], shown["answers"], notes])


def _stale(of: Organization | None) -> QuerySet[Call]:
    """The calls that need indexing. A young call that is still open is left out, unless an organization is about to
    search.
    """
    stale = Call.objects.filter(indexed=False)
    if of is None:
        return stale.filter(~OPEN | Q(created_at__lt=timezone.now() - _YOUNG))
    # The + 0 stops the planner from choosing the index of the organization's whole history over that of stale calls.
    return stale.alias(buyer=F("caller_org") + 0, seller=F("target_org") + 0).filter(Q(buyer=of.pk) | Q(seller=of.pk))


@transaction.atomic
def index_some(*, of: Organization | None = None) -> bool:
    """Indexes the newest calls that have changed, and tallies those that have ended. Returns whether more may wait."""
    async_db.limit_waits()
    stale = _stale(of).order_by("-id")
    ids = list(stale.select_for_update(skip_locked=True, no_key=True).values_list("pk", flat=True)[:_BATCH])
    asked = Question.objects.filter(Q(call__in=ids) | Q(pk__in=Hop.objects.filter(via__in=ids).values("question")))
    through: dict[UUID, list[Question]] = defaultdict(list)
    for question in questions.loaded(asked):
        for call_id in {question.call_id, *(hop.via_id for hop in question.hops.all())}:
            through[call_id].append(question)
    earlier = {each.pk: set(each.words.split()) for each in IndexedWords.objects.filter(call__in=ids)}
    rows, lists, prepare = [], [], Call._meta.pk.get_db_prep_value
    starts = {f"some_{each}": _beginning(each) for each in _CONTENTS}
    settlements = dict(Order.objects.filter(call__in=ids, settlement__isnull=False).values_list("call", "settlement"))
    for call in Call.objects.filter(pk__in=ids).only(*_READ).annotate(**starts):
        names = [call.target_address, call.capability, call.public_caller, call.error_message, call.stopped_because]
        message, *documents = (getattr(call, each) for each in starts)
        shared, stored_id = _words(names, message, *map(_values_in, documents)), prepare(call.pk, connection)
        for side in {call.caller_org_id, call.target_org_id or call.caller_org_id}:
            words = shared | (_words(call.caller, call.acting_for) if side == call.caller_org_id else set())
            if not (call.was_erased and call.is_erased_by(side)):
                words |= _words(call.reference, settlements.get(call.pk, {}).get("note"))
            if call.was_erased and not call.is_erased_by(side):
                words |= _words(*(call.kept.get(each) for each in _CONTENTS if call.kept))
            for question in through[call.pk]:
                if side in (question.organization_id, *(hop.organization_id for hop in question.hops.all())):
                    words |= _of_question(side, question)
            known = earlier.get((call.pk, side), set())
            if new := words - known:
                rows += [(side, word, stored_id) for word in new]
                lists.append((stored_id, side, " ".join(known | new)))
    with connection.cursor() as cursor:  # Model instances for these would cost more than the call itself did.
        cursor.executemany(_INSERT, rows)
        cursor.executemany(_SAVE_LIST, lists)
    activity.add_to_tallies(ids)
    reliability.note_changes(ids)
    housekeeping.set_indexed(ids, True)
    return len(ids) == _BATCH


_READ = (
    *("target_address", "capability", "caller", "verified", "caller_agent", "caller_org", "target_org"),
    *("error_message", "stopped_because", "acting_for", "was_erased", "reference"),
)
_INSERT = "INSERT INTO delegation_callword (organization_id, word, call_id) VALUES (%s, %s, %s) ON CONFLICT DO NOTHING"
_SAVE_LIST = (
    "INSERT INTO delegation_indexedwords (call_id, organization_id, words) VALUES (%s, %s, %s) "
    "ON CONFLICT (call_id, organization_id) DO UPDATE SET words = excluded.words"
)


def is_behind(*, of: Organization | None = None) -> bool:
    return _stale(of).exists()


def newest(
    organization: Organization, query: str, among: QuerySet[Call], before: UUID | None, count: int
) -> list[UUID]:
    """The newest of these calls that have every word of the query. It walks the index of the rarest word."""
    ours = CallWord.objects.filter(organization_id=organization.pk)
    words = sorted(stems(query)[:_MOST_WORDS], key=lambda word: ours.filter(word=word)[:_RARE].count())
    if not words:
        return []
    found = ours.filter(word=words[0], **({"call__lt": before} if before else {}))
    for word in words[1:]:
        found = found.filter(Exists(ours.filter(word=word, call=OuterRef("call"))))
    found = found.filter(Exists(among.filter(pk=OuterRef("call"))))
    return list(found.order_by("-call_id").values_list("call", flat=True)[:count])
