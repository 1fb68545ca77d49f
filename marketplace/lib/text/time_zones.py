"""A person's own time zone."""

from datetime import date, datetime
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

_LAST_ON_EARTH = "Etc/GMT+12"


@cache
def known() -> frozenset[str]:
    return frozenset(available_timezones())


def zone(name: str | None) -> ZoneInfo:
    return ZoneInfo(name or "UTC")


def today(name: str | None) -> date:
    """Today's date in that zone.

    With no zone, it is the earliest date anywhere, so that nobody's today counts as past.
    """
    return datetime.now(ZoneInfo(name or _LAST_ON_EARTH)).date()
