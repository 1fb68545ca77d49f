"""An agent's standing answers and standing approvals."""

from collections.abc import Iterable
from typing import Any

from rest_framework.request import Request
from typing_extensions import TypedDict

from delegation.models import StandingAnswer, StandingApproval
from delegation.money import approval_ledger
from delegation.parts.standing_rules import rule_entry
from delegation.rules import rule_actions
from delegation.serializers.questions import moment
from marketplace.api.base import documented
from marketplace.api.view import AgentView
from marketplace.lib.errors import one


class RuleJSON(TypedDict):
    id: str
    words: str
    rule: dict[str, Any]
    created_by: str
    times_fired: int
    fired_at: str | None
    limits: list[dict[str, Any]]


def _rule(rule: StandingAnswer | StandingApproval, allowances: Iterable[approval_ledger.Allowance] = ()) -> RuleJSON:
    return {
        "id": str(rule.pk),
        "words": str(rule),
        "rule": rule_entry(rule),
        "created_by": rule.created_by,
        "times_fired": rule.times_fired,
        "fired_at": moment(rule.fired_at) if rule.fired_at else None,
        "limits": [{"of": each.name, "spent": float(each.spent), "limit": each.most} for each in allowances],
    }


class StandingAnswers(AgentView):
    members_may = ("GET",)

    @documented("list_standing_answers", list[RuleJSON])
    def get(self, request: Request, **path: str) -> object:
        return [_rule(each) for each in StandingAnswer.objects.filter(agent=self.agent).order_by("id")]


class StandingApprovals(AgentView):
    members_may = ("GET",)

    @documented("list_standing_approvals", list[RuleJSON])
    def get(self, request: Request, **path: str) -> object:
        rules = list(StandingApproval.objects.filter(agent=self.agent).select_related("agent").order_by("id"))
        return [_rule(*each) for each in approval_ledger.allowances_of(rules).items()]


class OneStandingAnswer(AgentView):
    members_may = ("DELETE",)

    @documented("delete_standing_answer")
    def delete(self, request: Request, id: int, **path: str) -> None:
        rule_actions.delete_rule(self.actor, one(StandingAnswer.objects.filter(agent=self.agent, pk=id), "rule"))


class OneStandingApproval(AgentView):
    @documented("delete_standing_approval")
    def delete(self, request: Request, id: int, **path: str) -> None:
        rule_actions.delete_rule(self.actor, one(StandingApproval.objects.filter(agent=self.agent, pk=id), "rule"))
