"""What a caller has reason to expect an order to cost: a quote that it was just shown, or what it last paid."""

import json
from contextlib import suppress
from datetime import timedelta
from typing import Any

from django.utils import timezone

from delegation.models import Basis, Budget, Call, Order, ShownQuote
from drivethru.models import Capability
from drivethru.protocol import money, schemas
from drivethru.protocol.money import Price
from drivethru.protocol.parts import data_of, whole_numbers
from marketplace.lib.text import jsonio

_QUOTE_HOLDS_FOR = timedelta(hours=1)
_PAYMENT_COUNTS_FOR = timedelta(days=30)


def order_digest(call: Call) -> str:
    """A digest of who orders what. Two orders that differ only in their order numbers have the same one."""
    return jsonio.digest([_subject(call, call.capability), call.message, _tidied(call.arguments), call.files])


def _subject(call: Call, capability: str) -> str:
    return jsonio.digest([call.caller_key, call.target_id, capability, call.test])


def _tidied(arguments: dict[str, Any] | None, names: list[str] | None = None) -> Any:
    """The named arguments, or all of them. A null is the same as no value, and 10.0 the same as 10."""
    given = (arguments or {}).items()
    return whole_numbers({name: each for name, each in given if each is not None and (names is None or name in names)})


def keep_shown_quote(call: Call) -> None:
    """Stores the quote from a completed call in which the caller asked for a price itself."""
    involved = Capability.objects.filter(agent=call.target_id, name__in=[call.capability, *call.route.quotes_for])
    by_name = {each.name: each for each in involved}
    schema = by_name[call.capability].input_schema if call.capability in by_name else None
    names = None if schema is None else sorted(schemas.properties(schema))
    for ordering in (each for each in by_name.values() if each.price.get("quote") == call.capability):
        with suppress(ValueError):  # A reply with no amount has shown no quote.
            price = money.price_at(data_of(call.result), ordering.price["amount"], ordering.price["currency"])
            keep_quote(call, names, price, ordering.name)


def keep_quote(call: Call, names: list[str] | None, price: Price, capability: str = "") -> None:
    """Stores a price that the caller was shown for an order whose named arguments are the same as this call's."""
    ShownQuote.objects.update_or_create(
        subject=_subject(call, capability or call.capability),
        arguments_digest=jsonio.digest([names, _tidied(call.arguments, names)]),
        defaults={"argument_names": json.dumps(names), "at": timezone.now(), **price.model_dump()},
    )


def find(call: Call, quote: Price) -> tuple[Price, Basis] | None:
    """The earlier price with which the order's first quote is compared, if there is one."""
    if call.order and call.order.shown_quote:
        return Price(**call.order.shown_quote), Basis.EARLIER_QUOTE
    paid = None if Budget.counting(call, quote.currency) else _last_paid(call)
    return (paid, Basis.LAST_PAID) if paid else None


def shown_quote(call: Call) -> Price | None:
    """The newest quote that the caller was shown for this order in the past hour.

    It goes by the arguments that the quote took when it was shown, so changing its schema evades nothing.
    """
    recent = ShownQuote.objects.filter(
        subject=_subject(call, call.capability), at__gt=timezone.now() - _QUOTE_HOLDS_FOR
    )
    versions = map(json.loads, recent.values_list("argument_names", flat=True).distinct())
    digests = [jsonio.digest([names, _tidied(call.arguments, names)]) for names in versions]
    newest = recent.filter(arguments_digest__in=digests).order_by("at").last()
    return Price.of(newest.amount, newest.currency) if newest else None


def _last_paid(call: Call) -> Price | None:
    same = Order.objects.filter(digest=order_digest(call), charged__isnull=False, is_canceled=False)
    newest = same.filter(call__created_at__gt=timezone.now() - _PAYMENT_COUNTS_FOR).order_by("call_id").last()
    return newest.price if newest else None


def forget_old_quotes() -> None:
    if (old := ShownQuote.objects.filter(at__lte=timezone.now() - _QUOTE_HOLDS_FOR)).exists():
        old.delete()
