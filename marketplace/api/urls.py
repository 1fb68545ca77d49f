"""The REST routes under `/api/v1`."""

from django.urls import path, re_path

from marketplace.api import (
    audit_exports,
    calls,
    domains,
    logins,
    orders,
    organizations,
    push,
    questions,
    schema,
    suppliers,
    targets,
)
from marketplace.api.agents import automation, customers, hosted, rules, setup, sources, wiring
from marketplace.api.base import no_route

_ORG = "organizations/<str:org>"
_AGENT = f"{_ORG}/agents/<str:agent>"
_VIEWS = {
    "schema": schema.Schema,
    "targets": targets.Targets,
    "targets/<str:org>/<str:agent>/preferences": targets.KeptPreferences,
    "targets/<str:org>/<str:agent>/preferences/<str:key>": targets.KeptPreference,
    "targets/<str:org>/<str:agent>/accounts": logins.Accounts,
    "targets/<str:org>/<str:agent>/accounts/<str:source>": logins.Account,
    "directory": targets.Directory,
    "preferences/<str:key>": targets.OwnPreference,
    "orders": orders.Orders,
    "calls": calls.Calls,
    "calls/<str:id>/tree": calls.Tree,
    "calls/<str:id>/cancel": calls.Cancel,
    "calls/<str:id>/updates": orders.Updates,
    "calls/<str:id>/settle": orders.Settle,
    "conversations/<str:id>/messages": calls.Messages,
    "questions": questions.Inbox,
    "questions/<str:id>": questions.Question,
    "questions/<str:id>/answer": questions.Answer,
    "questions/<str:id>/escalate": questions.Escalate,
    "questions/<str:id>/forward": questions.Forward,
    "push": push.Push,
    "push/subscriptions": push.Subscriptions,
    _ORG: organizations.Organization,
    f"{_ORG}/attention": questions.Attention,
    f"{_ORG}/preview": organizations.Preview,
    f"{_ORG}/webhook": organizations.Webhook,
    f"{_ORG}/members": organizations.Members,
    f"{_ORG}/members/<str:email>": organizations.Member,
    f"{_ORG}/invitations": organizations.Invitations,
    f"{_ORG}/access-requests": organizations.AccessRequests,
    f"{_ORG}/keys": organizations.Keys,
    f"{_ORG}/keys/<str:id>": organizations.Key,
    f"{_ORG}/budgets": orders.Budgets,
    f"{_ORG}/budgets/<str:name>": orders.Budget,
    f"{_ORG}/approval-tiers": orders.ApprovalTiers,
    f"{_ORG}/approval-tiers/<str:currency>/<str:over>": orders.ApprovalTier,
    f"{_ORG}/statements/<str:month>.csv": orders.StatementLines,
    f"{_ORG}/statements/<str:month>": orders.Statement,
    f"{_ORG}/audit": audit_exports.Audit,
    f"{_ORG}/approvals": audit_exports.Approvals,
    f"{_ORG}/approvals.csv": audit_exports.ApprovalLines,
    f"{_ORG}/customers/<str:customer>/export": audit_exports.CustomerExport,
    f"{_ORG}/customers/<str:customer>/erase": audit_exports.CustomerErasure,
    f"{_ORG}/domain": domains.OwnDomain,
    f"{_ORG}/domain/check": domains.Check,
    f"{_ORG}/notices": organizations.Notices,
    f"{_ORG}/notices/<int:id>": organizations.Notice,
    f"{_ORG}/suppliers": suppliers.Suppliers,
    f"{_ORG}/suppliers/<str:supplier>": suppliers.Supplier,
    f"{_ORG}/site-keys": suppliers.SiteKeys,
    f"{_ORG}/agents": setup.Agents,
    _AGENT: setup.Agent,
    f"{_AGENT}/capabilities": sources.Capabilities,
    f"{_AGENT}/capabilities/<str:name>": sources.NarrowCapability,
    f"{_AGENT}/sync": sources.Sync,
    f"{_AGENT}/runtime": sources.Runtime,
    f"{_AGENT}/mcp-servers/<str:name>": sources.Server,
    f"{_AGENT}/apis/<str:name>": sources.Api,
    f"{_AGENT}/knowledge/<path:name>": hosted.Document,
    f"{_AGENT}/skills/<str:name>": hosted.Skill,
    f"{_AGENT}/subagents/<str:name>": hosted.Subagent,
    f"{_AGENT}/revisions": hosted.Revisions,
    f"{_AGENT}/revisions/<int:number>/restore": hosted.Restore,
    f"{_AGENT}/schedules": automation.Schedules,
    f"{_AGENT}/schedules/<str:name>": automation.Schedule,
    f"{_AGENT}/schedules/<str:name>/run": automation.Run,
    f"{_AGENT}/triggers/<str:name>": automation.Trigger,
    f"{_AGENT}/drive-thru": setup.Listing,
    f"{_AGENT}/webhook": setup.Webhook,
    f"{_AGENT}/connections/<str:colleague>": wiring.Connection,
    f"{_AGENT}/bindings/<str:publisher>/<str:target>": wiring.Binding,
    f"{_AGENT}/bindings/<str:publisher>/<str:target>/changes": wiring.Changes,
    f"{_AGENT}/bindings/<str:publisher>/<str:target>/accept-change": wiring.AcceptChange,
    f"{_AGENT}/standing-answers": rules.StandingAnswers,
    f"{_AGENT}/standing-answers/<int:id>": rules.OneStandingAnswer,
    f"{_AGENT}/standing-approvals": rules.StandingApprovals,
    f"{_AGENT}/standing-approvals/<int:id>": rules.OneStandingApproval,
    f"{_AGENT}/customers": customers.Customers,
    f"{_AGENT}/customers/<str:customer>": customers.Customer,
    f"{_AGENT}/customers/<str:customer>/preferences": customers.CustomerPreferences,
    f"{_AGENT}/customers/<str:customer>/preferences/<str:key>": customers.CustomerPreference,
    f"{_AGENT}/invitations": customers.CustomerInvitations,
}


def _name_of(route: str) -> str:
    """`calls/<str:id>/tree` is named `api-calls-id-tree`."""
    return "-".join(["api", *(each.rpartition(":")[2].removesuffix(">") for each in route.split("/"))])


# `marketplace.asgi` has taken any trailing slash off already.
urlpatterns = [
    *(path(route, view.as_view(), name=_name_of(route)) for route, view in _VIEWS.items()),
    re_path("", no_route),
]
