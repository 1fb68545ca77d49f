"""What is added to an order after its call, and an organization's budgets and statements."""

from functools import partial
from typing import NotRequired

from django.utils import timezone
from drf_spectacular.utils import extend_schema
from rest_framework.request import Request
from rest_framework.response import Response
from typing_extensions import TypedDict

from accounts.parts.stored import Stored
from delegation import access
from delegation.actions import approval_tiers
from delegation.actions import budgets as budget_actions
from delegation.engine import orders
from delegation.engine.requests import SettleRequest, UpdateRequest
from delegation.money import budgets, periods
from delegation.parts.approval_tiers import ApprovalTierSpec, tier_entry
from delegation.parts.budgets import budget_entry
from delegation.reports import order_list, statements
from delegation.reports.statements import StatementJSON
from delegation.serializers.calls import CallJSON, call_json
from delegation.serializers.orders import UpdateJSON, update_json
from drivethru.protocol import money
from marketplace.api import pagination
from marketplace.api.base import PROBLEM, Problem, documented
from marketplace.api.view import PAGING, OrganizationView, View
from marketplace.lib.errors import one
from marketplace.lib.validation import parsing


class Orders(View):
    @documented(
        "list_orders",
        list[order_list.OrderJSON],
        query={"query": str, "target": str, "reference": str, "open": bool, **PAGING},
    )
    def get(self, request: Request) -> object:
        """My own orders and open calls, newest first, each with its latest update."""
        query = request.query_params.dict()
        given = {name: query[name] for name in order_list.Filters.model_fields if query.get(name)}
        size, after = pagination.size_and_start(query)
        ids = order_list.newest(self.actor, parsing.parse(order_list.Filters, given), after, size + 1)
        return pagination.of_calls(request.path, query, ids, size, partial(order_list.orders_json, self.actor))


class Updates(View):
    is_about_calls = True

    @documented("list_order_updates", list[UpdateJSON], query=PAGING)
    def get(self, request: Request, id: str) -> object:
        """Oldest first."""
        found = access.order(self.actor, id).updates.order_by("id")
        return self.page(found, lambda rows: [update_json(each.seen_by(self.actor.organization.pk)) for each in rows])

    @documented("post_order_update", UpdateJSON, body=UpdateRequest, status=(201, 200), headers=("Idempotency-Key",))
    def post(self, request: Request, id: str) -> object:
        """For either side. A seller's higher `charged`, and a buyer's lower `charged` or `cancel`, become a claim."""
        key = request.headers.get("idempotency-key")
        update, is_new = orders.post_update(self.actor, id, self.body(UpdateRequest), key)
        return Response(update_json(update), 201 if is_new else 200)


class Settle(View):
    is_about_calls = True

    @documented("settle_call", CallJSON, body=SettleRequest, headers=("Idempotency-Key",))
    def post(self, request: Request, id: str) -> object:
        """For the serving side: says, once, whether a call whose outcome is unknown was placed."""
        key = request.headers.get("idempotency-key")
        return call_json(self.actor, orders.settle(self.actor, id, self.body(SettleRequest), key))


class BudgetJSON(TypedDict):
    name: str
    amount: str
    currency: str
    per: str
    per_call: NotRequired[str]
    agents: NotRequired[list[str]]
    suppliers: NotRequired[list[str]]
    spent: str
    reserved: str


class Budgets(OrganizationView):
    members_may = ("GET",)

    @documented("list_budgets", list[BudgetJSON])
    def get(self, request: Request, org: str) -> object:
        """`spent` is what is charged in the present period, plus what is `reserved` for open orders."""
        found = budgets.standings(self.actor.organization.pk, periods.day_of(timezone.now()))
        stored = Stored.of(self.actor.organization)
        return [
            budget_entry(stored, each.budget)
            | {key: money.written(getattr(each, key), each.budget.currency) for key in ("spent", "reserved")}
            for each in found
        ]


class Budget(OrganizationView):
    @documented("remove_budget")
    def delete(self, request: Request, org: str, name: str) -> None:
        budget_actions.remove_budget(self.actor, one(budget_actions.of(self.actor).filter(name=name), "budget"))


class ApprovalTiers(OrganizationView):
    members_may = ("GET",)

    @documented("list_approval_tiers", list[ApprovalTierSpec])
    def get(self, request: Request, org: str) -> object:
        """Who signs for which orders. An owner sets them with `approval_tiers` in a PATCH of the organization."""
        return [tier_entry(each) for each in approval_tiers.of(self.actor)]


class ApprovalTier(OrganizationView):
    @documented("remove_approval_tier")
    def delete(self, request: Request, org: str, currency: str, over: str) -> None:
        named = parsing.parse(ApprovalTierSpec, {"over": over, "currency": currency})
        found = approval_tiers.find(self.actor, named.over, named.currency)
        approval_tiers.remove_tier(self.actor, one(filter(None, [found]), "approval tier"))


class Statement(OrganizationView):
    members_may = ("GET",)

    @documented("get_statement", list[StatementJSON])
    def get(self, request: Request, org: str, month: str) -> object:
        """The charged calls that were made in that month, in UTC. Write it as YYYY-MM."""
        return statements.statement(self.actor, periods.month(month))


class StatementLines(OrganizationView):
    members_may = ("GET",)

    @extend_schema(operation_id="get_statement_csv", responses={(200, "text/csv"): str, ("default", PROBLEM): Problem})
    def get(self, request: Request, org: str, month: str) -> object:
        """A line for each charged call of that month."""
        return statements.as_csv(self.actor, periods.month(month))
