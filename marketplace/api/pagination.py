"""Lists, a page at a time."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar
from urllib.parse import urlencode
from uuid import UUID

from django.db.models import Model, QuerySet
from django.db.models.functions import Coalesce, Length

from delegation.models import Call
from marketplace.lib.errors import invalid
from marketplace.lib.ids import parse_id
from marketplace.lib.text import links, sizes

Row = TypeVar("Row", bound=Model)

DEFAULT_SIZE = 100
MAX_SIZE = 500
MOST_BYTES = 4 * 2**20


def _whole(query: Mapping[str, str], name: str, default: int, least: int, most: int) -> int:
    text = query.get(name, "").strip() or str(default)
    if not (text.isascii() and text.isdecimal() and len(text) < 12 and least <= int(text) <= most):
        raise invalid(f"{name} must be a whole number from {least} to {most:,}.")
    return int(text)


def page(
    path: str, query: Mapping[str, str], rows: QuerySet[Row], shape: Callable[[list[Row]], list[Any]]
) -> dict[str, Any]:
    """Rows in the order of their ids go on from the last one, so that new rows shift nothing. Others count off."""
    order = rows.query.order_by
    if order not in (("id",), ("-id",)) or rows.model._meta.pk.get_internal_type() != "UUIDField":
        return counted_off(path, query, rows, shape)
    size, after = size_and_start(query)
    found = list((rows.filter(**{"pk__gt" if order == ("id",) else "pk__lt": after}) if after else rows)[: size + 1])
    results, count = _fitting(found[:size], shape)
    return {"results": results, "next": _link(path, query, after=found[count - 1].pk) if found[count:] else None}


def _fitting(rows: list[Any], shape: Callable[[list[Any]], list[Any]]) -> tuple[list[Any], int]:
    """The results that fit in `MOST_BYTES`, and how many of the rows they stand for."""
    results = shape(rows)
    fitting = sizes.fitting_as_json(results, MOST_BYTES)
    return fitting, len(rows) if len(fitting) == len(results) else len(fitting)


def counted_off(
    path: str,
    query: Mapping[str, str],
    rows: QuerySet[Any] | list[Any],
    shape: Callable[[list[Any]], list[Any]],
    *,
    weigh: Callable[[list[Any]], list[int]] | None = None,
    usual_size: int = DEFAULT_SIZE,
) -> dict[str, Any]:
    """`weigh` estimates the bytes of each row's result, so that rows which cannot fit are never read."""
    size, offset = _whole(query, "limit", usual_size, 1, MAX_SIZE), _whole(query, "offset", 0, 0, 10**9)
    found = list(rows[offset : offset + size + 1])
    if weigh:
        count = sizes.count_fitting(weigh(found[:size]), MOST_BYTES)
        results = shape(found[:count])
    else:
        results, count = _fitting(found[:size], shape)
    return {"results": results, "next": _link(path, query, offset=offset + count) if found[count:] else None}


def _link(path: str, query: Mapping[str, str], **cursor: object) -> str:
    return links.absolute(f"{path}?{urlencode({**query, **cursor})}")


def size_and_start(query: Mapping[str, str], usual: int = DEFAULT_SIZE) -> tuple[int, UUID | None]:
    return _whole(query, "limit", usual, 1, MAX_SIZE), parse_id(query["after"], "page") if query.get("after") else None


def of_calls(
    path: str, query: Mapping[str, str], ids: list[UUID], size: int, shape: Callable[[list[Call]], list[Any]]
) -> dict[str, Any]:
    """`ids` has one more than the page if more follow. A page also ends once it holds `MOST_BYTES`."""
    content = sum((Coalesce(Length(each), 0) for each in ("result", "arguments", "message")), Length("files"))
    by_id = dict(Call.objects.filter(pk__in=ids[:size]).values_list("pk", content))
    fitting = ids[: sizes.count_fitting((by_id.get(each, 0) for each in ids[:size]), MOST_BYTES)]
    rows = Call.objects.select_related("caller_user").in_bulk(fitting)
    following = _link(path, query, after=fitting[-1]) if len(ids) > len(fitting) else None
    return {"results": shape([rows[each] for each in fitting if each in rows]), "next": following}


def whole(results: list[Any]) -> dict[str, Any]:
    return {"results": results, "next": None}
