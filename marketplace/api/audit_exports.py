"""What an auditor or a customer asks for: the audit log, the record of approvals, and one customer's data."""

from datetime import datetime
from typing import Any

from django.db.models import QuerySet
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework.request import Request
from typing_extensions import TypedDict

from delegation.actions.erasure import customer_erasure
from delegation.models import Decision
from delegation.reports import customer_export, decisions
from delegation.reports.decisions import DecisionJSON, decision_json
from delegation.serializers.questions import moment
from marketplace.api.base import PROBLEM, Problem, documented
from marketplace.api.view import COUNTING, PAGING, OrganizationView
from marketplace.lib.validation import parsing

_FILTERS = {"since": datetime, "until": datetime, "customer": str}


class AuditEntryJSON(TypedDict):
    at: str
    actor: str
    action: str
    subject: str
    detail: dict[str, Any]


class Audit(OrganizationView):
    members_may = ("GET",)

    @documented("list_audit_entries", list[AuditEntryJSON], query=COUNTING)
    def get(self, request: Request, org: str) -> object:
        self.actor.must_audit()
        entries = self.actor.organization.audit.order_by("-id").values("at", "actor", "action", "subject", "detail")
        return self.page(entries, lambda rows: [each | {"at": moment(each["at"])} for each in rows])


def _chosen(view: OrganizationView) -> QuerySet[Decision]:
    customer = view.request.query_params.get("customer", "")
    return decisions.of(view.actor, since=view.time("since"), until=view.time("until", is_end=True), customer=customer)


class Approvals(OrganizationView):
    members_may = ("GET",)

    @documented("list_approvals", list[DecisionJSON], query=_FILTERS | PAGING)
    def get(self, request: Request, org: str) -> object:
        """Every decision at our gates, newest first. A date alone as `until` includes that day, in UTC."""
        return self.page(_chosen(self), lambda rows: [decision_json(each) for each in rows])


class ApprovalLines(OrganizationView):
    members_may = ("GET",)

    @extend_schema(
        operation_id="get_approvals_csv",
        parameters=[OpenApiParameter(*each) for each in _FILTERS.items()],
        responses={(200, "text/csv"): str, ("default", PROBLEM): Problem},
    )
    def get(self, request: Request, org: str) -> object:
        parsing.refuse_unknown(request.query_params, list(_FILTERS), "query parameter")
        return decisions.as_csv(self.actor, _chosen(self))


class CustomerExport(OrganizationView):
    @extend_schema(operation_id="export_customer", responses={200: dict, ("default", PROBLEM): Problem})
    def get(self, request: Request, org: str, customer: str) -> object:
        """Its `terms`, `preferences`, `rules`, `standing_answers`, `calls`, `questions` and `approvals`."""
        return customer_export.download(self.actor, customer)


class ErasureJSON(TypedDict):
    calls: int


class CustomerErasure(OrganizationView):
    @documented("erase_customer", ErasureJSON)
    def post(self, request: Request, org: str, customer: str) -> object:
        """For owners. Blanks that customer's words in all that we hold. It cannot be undone."""
        return {"calls": customer_erasure.erase(self.actor, customer)}
