"""All that an organization's agents hold about one customer, as one JSON document that is written as it is read."""

import json
from collections.abc import AsyncIterator, Callable
from functools import partial
from typing import Any

from django.db.models import Prefetch, QuerySet
from django.http import StreamingHttpResponse
from django.utils import timezone

from accounts import audit
from accounts.principals import Principal
from delegation.actions.erasure.customer_data import CustomerRecords
from delegation.models import Call, OrderUpdate, Question
from delegation.reports.decisions import decision_json
from delegation.serializers import questions
from delegation.serializers.calls import calls_json
from delegation.serializers.orders import update_json
from marketplace.lib.database import async_db
from marketplace.lib.errors import Refusal

_BATCH = 10
"""A call can be megabytes."""
Shape = Callable[[list[Any]], list[Any]]


def _each(shape: Callable[[Any], Any]) -> Shape:
    return lambda rows: list(map(shape, rows))


def _calls(reader: Principal, calls: list[Call]) -> list[Any]:
    return [
        {**shown, "updates": [update_json(each.seen_by(reader.organization.pk)) for each in call.updates.all()]}
        for call, shown in zip(calls, calls_json(reader, calls), strict=True)
    ]


def _questions(reader: Principal, rows: list[Question]) -> list[Any]:
    return [{**questions.shape(reader, each), "answer_parts": each.answer_parts} for each in questions.loaded(rows)]


def _ids(rows: QuerySet[Any]) -> list[Any]:
    return list(rows.prefetch_related(None).order_by("pk").values_list("pk", flat=True))


def _batch(rows: QuerySet[Any], ids: list[Any], shape: Shape) -> str:
    return ",\n".join(map(json.dumps, shape(list(rows.filter(pk__in=ids).order_by("pk")))))


async def _document(head: dict[str, str], sections: dict[str, tuple[QuerySet[Any], Shape]]) -> AsyncIterator[str]:
    yield json.dumps(head).removesuffix("}")
    for name, (rows, shape) in sections.items():
        yield f',\n"{name}": ['
        ids, comma = await async_db.run(_ids, rows), ""
        for start in range(0, len(ids), _BATCH):
            if text := await async_db.run(_batch, rows, ids[start : start + _BATCH], shape):
                yield f"{comma}\n{text}"
                comma = ","
        yield "]"
    yield "}\n"


def download(actor: Principal, slug: str) -> StreamingHttpResponse:
    actor.must_manage()
    if actor.test:
        raise Refusal("forbidden", "A test key reads nothing that is live.")
    held = CustomerRecords.of(actor, slug)
    audit.record(actor, "customer.exported", held.customer)
    calls = held.calls.prefetch_related(Prefetch("updates", OrderUpdate.objects.order_by("id")))
    sections: dict[str, tuple[QuerySet[Any], Shape]] = {
        **{data.section: (rows, _each(data.export)) for data, rows in held.in_parts()},
        "calls": (calls, partial(_calls, actor)),
        "questions": (held.questions, partial(_questions, actor)),
        "approvals": (held.decisions, _each(decision_json)),
    }
    head = {"organization": actor.organization.slug, "customer": held.customer.slug}
    document = _document(head | {"at": questions.moment(timezone.now())}, sections)
    attached = f'attachment; filename="{actor.organization.slug}-about-{held.customer.slug}.json"'
    return StreamingHttpResponse(document, "application/json", headers={"Content-Disposition": attached})
