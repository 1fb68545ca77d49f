"""When a cron line fires, and how to say that in words."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError
from django.utils import timezone

from marketplace.lib.errors import invalid
from marketplace.lib.text import time_zones
from marketplace.lib.validation.parsing import suggestion

_FORM = "Write five fields: minute, hour, day of the month, month and weekday. Weekdays at six are 0 6 * * mon-fri."
_SHORTHANDS = {"@hourly": "0 * * * *", "@daily": "0 0 * * *", "@weekly": "0 0 * * sun", "@monthly": "0 0 1 * *"}
_DAYS = {"*": "Every day", "mon-fri": "Weekdays", "1-5": "Weekdays", "sat,sun": "Weekends", "sat-sun": "Weekends"}


def _as_read(cron: str) -> str:
    """The line as CronSim must get it.

    It follows the wall clock through daylight saving only if neither the minute nor the hour starts with a star.
    A schedule that runs every hour should not, or it would pause for the hour that is repeated.
    """
    minute, hour, day, month, weekday = cron.split()
    if hour not in ("*", "*/1"):
        minute, hour = minute.replace("*", "0-59"), hour.replace("*", "0-23")
    return " ".join([minute, hour, day, month, re.sub(r"(?<!sun)(?<!0)-(sun|0)\b", "-7", weekday)])


def clean_cron(text: str) -> str:
    cron = " ".join(re.sub(r"\s*,\s*", ",", text[:500].lower()).split())
    cron = _SHORTHANDS.get(cron, cron)
    if (count := len(cron.split())) != 5:
        raise invalid(f"This has {count} field{'' if count == 1 else 's'}. {_FORM}", "cron")
    try:
        for alone in (" ".join(each if n == at else "*" for n, each in enumerate(cron.split())) for at in range(5)):
            CronSim(_as_read(alone), timezone.now())
    except CronSimError as error:
        raise invalid(f"Its {str(error).removeprefix('Bad ')} cannot be read. {_FORM}", "cron") from None
    try:
        next(CronSim(_as_read(cron), timezone.now()))
    except (CronSimError, StopIteration):
        raise invalid("This would never fire, since no such day comes. Change its day or its month.", "cron") from None
    return cron


def clean_zone(text: str) -> str:
    known = {each.lower(): each for each in sorted(time_zones.known(), key=lambda each: each.count("/") == 1)}
    if found := known.get("_".join(text.lower().split())):
        return found
    if re.fullmatch(r"(utc|gmt)? ?[-+\u2212] ?\d{1,2}(:?\d\d)?", text.strip().lower()):
        words = "is an offset, which knows no daylight saving. Name a city in that zone, like Europe/Berlin."
        raise invalid(f"'{text.strip()}' {words}", "timezone")
    known = {name: each for name, each in known.items() if not name.startswith("etc/")}  # Their signs are reversed.
    city = next(
        (each for name, each in reversed(known.items()) if name.endswith(f"/{'_'.join(text.lower().split())}")), None
    )
    hint = f" Did you mean '{city}'?" if city else suggestion(text, [each for each in known.values() if "/" in each])
    raise invalid(f"'{text[:60]}' is not a time zone. Write it like Europe/Berlin.{hint}", "timezone")


def after(cron: str, zone: str, moment: datetime) -> Iterator[datetime]:
    """The slots after that moment, in UTC. A time of day that comes twice fires once, and a skipped one late."""
    for slot in CronSim(_as_read(cron), moment.astimezone(ZoneInfo(zone))):
        if slot.astimezone(UTC) > moment:
            yield (moment := slot.astimezone(UTC))


def in_words(cron: str, zone: str) -> str:
    minute, hour, day, month, weekday = cron.split()
    if minute.isdecimal() and hour.isdecimal() and day == month == "*" and weekday in _DAYS:
        words = f"{_DAYS[weekday]} at {int(hour):02}:{int(minute):02}"
    else:
        words = CronSim(" ".join([minute, hour, day, month, _as_read(cron).split()[4]]), timezone.now()).explain()
    return f"{words}, {zone.rpartition('/')[2].replace('_', ' ')}"
