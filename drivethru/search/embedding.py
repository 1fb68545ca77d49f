"""Working out the meaning of stored passages: a few at once, and more in the background."""

import logging
import threading
from collections.abc import Hashable

from django.db import connection, transaction

from drivethru.models import Passage
from drivethru.search.embedding_model import Model
from marketplace.lib.database import async_db

log = logging.getLogger(__name__)

AT_ONCE = 16
_waiting: dict[Hashable, list[int]] = {}
"""For each shelf, the passages that lack a vector. Shelves take turns."""
_changing = threading.Lock()
_is_running = False


def embed(model: Model, passage_ids: list[int]) -> None:
    lacking = Passage.objects.filter(pk__in=passage_ids).exclude(embedded_with=model.key)
    vectors = {
        pk: model.embed(f"{place} {text}") for pk, place, text in list(lacking.values_list("pk", "place", "text"))
    }
    with transaction.atomic():
        for pk, vector in sorted(vectors.items()):
            Passage.objects.filter(pk=pk).update(vector=vector.tobytes(), embedded_with=model.key)


def embed_later(model: Model, shelf: Hashable, passage_ids: list[int]) -> None:
    global _is_running
    with _changing:
        _waiting[shelf] = passage_ids
        if not _is_running:
            _is_running = True
            threading.Thread(target=_work, args=[model], name="embedding", daemon=True).start()


def _next_batch() -> list[int]:
    global _is_running
    with _changing:
        for shelf in _waiting:
            ids = _waiting.pop(shelf)
            if ids[AT_ONCE:]:
                _waiting[shelf] = ids[AT_ONCE:]
            return ids[:AT_ONCE]
        _is_running = False
        return []


def _work(model: Model) -> None:
    while batch := _next_batch():
        try:
            embed(model, batch)
        except async_db.CONNECTION_ERRORS as error:  # The next search asks for these again.
            async_db.note_failure(error)
        except Exception:
            log.exception("Some passages could not be embedded")
        finally:
            connection.close()
