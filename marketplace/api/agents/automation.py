"""An agent's schedules, triggers and hooks. PATCH on the agent adds and changes them."""

from django.db.models import OuterRef, Subquery
from rest_framework.request import Request
from rest_framework.response import Response

from delegation import models
from delegation.automation import automations, cron, firing
from delegation.parts.automations import automation_entry
from delegation.serializers.calls import CallJSON, call_json
from delegation.serializers.questions import moment
from marketplace.api.base import documented
from marketplace.api.view import AgentView


class ScheduleJSON(automations.ScheduleSpec):
    words: str
    next_at: str | None
    last_call_id: str | None


class Schedules(AgentView):
    members_may = ("GET",)

    @documented("list_schedules", list[ScheduleJSON])
    def get(self, request: Request, **path: str) -> object:
        runs = models.Firing.objects.filter(agent=OuterRef("agent"), kind=models.SCHEDULE, name=OuterRef("name"))
        last = Subquery(runs.exclude(call=None).order_by("-id").values("call")[:1])
        return [
            automation_entry(each)
            | {
                "paused": each.paused,
                "words": cron.in_words(each.cron, each.timezone),
                "next_at": each.next_at and moment(each.next_at),
                "last_call_id": each.last_call and str(each.last_call),
            }
            for each in automations.of(self.agent, models.SCHEDULE).annotate(last_call=last)
        ]


class Run(AgentView):
    @documented("run_schedule", CallJSON, status=(201, 200), headers=("Idempotency-Key",))
    def post(self, request: Request, name: str, **path: str) -> object:
        """Makes its call now."""
        schedule = automations.named(self.agent, models.SCHEDULE, name)
        call, is_new = firing.run_now(self.actor, schedule, request.headers.get("idempotency-key"))
        return Response(call_json(self.actor, call), 201 if is_new else 200)


class Schedule(AgentView):
    @documented("remove_schedule")
    def delete(self, request: Request, name: str, **path: str) -> None:
        automations.remove(self.actor, automations.named(self.agent, models.SCHEDULE, name))


class Hook(AgentView):
    @documented("remove_hook")
    def delete(self, request: Request, name: str, **path: str) -> None:
        automations.remove(self.actor, automations.named(self.agent, models.HOOK, name))


class Trigger(AgentView):
    @documented("remove_trigger")
    def delete(self, request: Request, name: str, **path: str) -> None:
        automations.remove(self.actor, automations.named(self.agent, models.TRIGGER, name))
