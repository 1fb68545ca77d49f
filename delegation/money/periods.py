"""Days, weeks, months, quarters and years in UTC, by which budgets, quotas and statements go."""

import re
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta

from dateutil.relativedelta import relativedelta

from marketplace.lib.errors import invalid

PERS = ("day", "month")
BUDGET_PERS = ("day", "week", "month", "quarter", "year")
_MONTHS = {"month": 1, "quarter": 3, "year": 12}


@dataclass(frozen=True)
class Period:
    first: date
    last: date

    @property
    def days(self) -> list[date]:
        return [self.first + timedelta(days=n) for n in range((self.last - self.first).days + 1)]

    @property
    def ends_at(self) -> datetime:
        return datetime.combine(self.last + timedelta(days=1), time(), UTC)


def day_of(moment: datetime) -> date:
    return moment.astimezone(UTC).date()


def around(day: date, per: str) -> Period:
    if per == "day":
        return Period(day, day)
    if per == "week":
        monday = day - timedelta(days=day.weekday())
        return Period(monday, monday + timedelta(days=6))
    first = date(day.year, day.month - (day.month - 1) % _MONTHS[per], 1)
    return Period(first, first + relativedelta(months=_MONTHS[per], days=-1))


def month(text: str) -> Period:
    if not (found := re.fullmatch(r"([12][0-9]{3})-(0?[1-9]|1[0-2])", text.strip())):
        raise invalid("Write the month as YYYY-MM, such as 2027-03.", "month")
    return around(date(int(found[1]), int(found[2]), 1), "month")
