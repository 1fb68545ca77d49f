"""Cuts long lists into pages."""

from typing import Any

from django.core.paginator import Page, Paginator
from django.http import HttpRequest


def page_of(request: HttpRequest, rows: Any, size: int = 25, name: str = "page") -> Page[Any]:
    """The page that `?page=` names, for `parts/paging.html`. A second list on a page needs another `name`."""
    return Paginator(rows, size).get_page(request.GET.get(name))


class _Uncounted(Paginator[Any]):
    count = 0
    is_uncounted = True


def page_of_history(request: HttpRequest, rows: Any, size: int = 25, name: str = "page") -> Page[Any]:
    """Like `page_of`, for rows that pile up. It only finds out whether there is a next page, and never counts them."""
    given = request.GET.get(name, "")
    number = max(1, int(given)) if given.isascii() and given.isdecimal() and len(given) < 7 else 1
    found, paginator = list(rows[(number - 1) * size : number * size + 1]), _Uncounted([], size)
    paginator.count = (number - 1) * size + max(1, len(found))
    return Page(found[:size], number, paginator)
