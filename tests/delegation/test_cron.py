"""A schedule fires once for each slot. The clock is the test's own, and the engine and database are real."""

from datetime import UTC, datetime, timedelta

import pytest
from django.core import mail
from django.utils import timezone

from accounts.actions import agents, organizations
from accounts.models import Notice, User
from delegation.automation import automations, cron, firing
from delegation.engine import sweep
from delegation.models import Call, Firing
from drivethru import kinds
from drivethru.actions import upstreams
from drivethru.kinds.base import UpstreamSettings
from drivethru.kinds.offers import IMPORTED_CHAT, Found
from marketplace.lib.errors import Refusal


@pytest.fixture
def clock(db, monkeypatch):
    class Clock:
        now = None

        def save(self, at=None, **keys):
            self.now = datetime.fromisoformat(f"{at}Z") if at else self.now
            automations.save(
                actor, agent, "schedule", **{"name": "s", "message": "Go.", "timezone": "Europe/Berlin"} | keys
            )

        def run(self, until, minutes=10):
            """Returns when calls were made. Each moment is looked at twice, as by two processes."""
            before = set(Call.objects.values_list("pk", flat=True))
            while self.now < datetime.fromisoformat(f"{until}Z"):
                self.now += timedelta(minutes=minutes)
                firing.fire_some(self.now), firing.fire_some(self.now)
            made = Firing.objects.exclude(call=None).exclude(call__in=before).order_by("id")
            return [f"{each.call.send_by.astimezone(UTC):%d %H:%M}" for each in made]

    actor = organizations.create_organization(slug="acme", owner=User.objects.create_user("owner@acme.example"))
    agent, made = agents.create_agent(actor, slug="bot"), Clock()
    upstreams.save_upstream(actor, agent, UpstreamSettings(kinds.of("connected")), Found((IMPORTED_CHAT,)))
    monkeypatch.setattr(timezone, "now", lambda: made.now)
    return made


@pytest.mark.parametrize(
    ("cron", "start", "end", "following"),
    [
        ("30 2 * * *", "2027-03-27T00:00", "2027-03-29T02:00", ["28 01:00", "29 00:30", "30 00:30"]),
        ("30 2 * * *", "2027-10-30T00:00", "2027-11-01T02:00", ["31 00:30", "01 01:30", "02 01:30"]),
        ("0 2,3 * * *", "2027-03-28T00:00", "2027-03-28T09:00", ["29 00:00"]),
        ("30 * * * *", "2027-10-31T00:00", "2027-10-31T02:00", ["31 01:30", "31 02:30"]),
        ("0 */2 * * *", "2027-10-30T23:00", "2027-10-31T03:00", ["31 03:00", "31 05:00"]),
        ("0 */2 * * *", "2027-03-28T00:00", "2027-03-28T02:00", ["28 02:00", "28 04:00"]),
        ("0 6 * * sat-sun", "2027-01-01T00:00", "2027-01-04T12:00", ["03 05:00", "09 05:00"]),
    ],
)
def test_each_slot_fires_once_through_daylight_saving_and_expires_at_the_next(clock, cron, start, end, following):
    clock.save(start, cron=cron)
    assert clock.run(end) == following


def test_after_downtime_only_the_latest_slot_fires_and_only_within_an_hour(clock):
    clock.save("2027-01-04T00:00", cron="0,20 6 * * mon-fri")
    assert clock.run("2027-01-04T05:50", minutes=350) == ["05 05:00"]
    assert clock.run("2027-01-06T06:20", minutes=2910) == []
    assert list(Firing.objects.order_by("id").values_list("outcome", flat=True)) == ["missed", "", "missed"]
    assert "missed 4 runs from 2027-01-05 06:00 (Europe/Berlin)" in Notice.objects.get(kind="schedule_missed").text
    assert len([each for each in mail.outbox if each.subject == "A schedule has missed runs"]) == 2
    sweep.run_timers()
    assert Call.objects.get().error_message == "The call was not sent before it expired."


def test_a_clock_that_jumps_forward_and_back_silences_no_schedule(clock):
    clock.save("2027-01-04T10:05", cron="*/30 * * * *")
    assert clock.run("2027-01-04T12:05", minutes=120) == ["04 12:30"]
    clock.now -= timedelta(hours=2)
    assert clock.run("2027-01-04T12:35") == ["04 11:00", "04 11:30", "04 12:00", "04 13:00"]  # Noon has fired already.


def test_an_organization_with_many_schedules_due_makes_no_other_wait(clock):
    for number in range(50):
        clock.save("2027-01-04T04:00", name=f"s{number}", cron="0 6 * * *")
    other = organizations.create_organization(slug="other", owner=None)
    automations.save(
        other, agents.create_agent(other, slug="bot"), "schedule", name="s", cron="1 5 * * *", message="Go."
    )
    assert firing.fire_some(clock.now + timedelta(minutes=62))
    assert Firing.objects.filter(agent__address="other/bot").exists() and Firing.objects.count() < 50


def test_an_edit_or_the_end_of_a_pause_starts_at_the_next_slot_and_saving_the_same_changes_nothing(clock):
    clock.save("2027-01-04T04:00", cron="0 6 * * *", paused=True)
    assert clock.run("2027-01-04T05:10") == []
    clock.save(paused=False)
    assert clock.run("2027-01-05T04:50") == []
    clock.save("2027-01-05T05:00:30")
    assert clock.run("2027-01-05T05:10") == ["06 05:00"]
    clock.save("2027-01-06T05:00:30", message="Other.")
    assert clock.run("2027-01-06T05:10") == []


@pytest.mark.once
def test_a_slip_is_refused_with_its_fix_and_a_schedule_reads_as_words():
    for line, words in {
        "0 0 6 * * *": "6 fields",
        "0 25 * * *": "Its hour",
        "0 6 30 feb *": "never fire",
        "daily": "1 field",
    }.items():
        with pytest.raises(Refusal, match=words):
            cron.clean_cron(line)
    with pytest.raises(Refusal, match="Did you mean 'Europe/Berlin'"):
        cron.clean_zone("Berlin")
    assert (
        cron.in_words(cron.clean_cron(" 0  6 * * MON-Fri"), cron.clean_zone("europe/berlin"))
        == "Weekdays at 06:00, Berlin"
    )
