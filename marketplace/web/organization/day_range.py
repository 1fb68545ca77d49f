"""A filter for a range of days."""

from datetime import datetime, time, timedelta
from typing import Any

from django.utils import timezone

from marketplace.web.forms import Form
from marketplace.web.typed_fields import DayField


class DayRangeForm(Form):
    since = DayField(label="From", required=False)
    until = DayField(label="To", required=False)

    def clean(self) -> dict[str, Any]:
        given = self.cleaned_data
        for name in ("since", "until"):
            if given.get(name) and not 2000 <= given[name].year < 3000:
                self.add_error(name, "Check the year.")
        if given.get("since") and given.get("until") and given["since"] > given["until"]:
            self.add_error("until", "This is before the first day.")
        return given

    def moments(self) -> tuple[datetime | None, datetime | None]:
        """When the first day begins and the last one ends, in the reader's own time zone."""
        zone, given = timezone.get_current_timezone(), self.cleaned_data
        since, last = (given[each] and datetime.combine(given[each], time(), zone) for each in ("since", "until"))
        return since, last and last + timedelta(days=1)
