from django.urls import path, re_path

from marketplace.api import agents, calls, organizations, questions, schema, targets
from marketplace.api.base import no_route

_ORG = "organizations/<str:org>"
_AGENT = f"{_ORG}/agents/<str:agent>"
_VIEWS = {
    "schema": schema.Schema,
    "targets": targets.Targets,
    "targets/<str:org>/<str:agent>/preferences": targets.KeptPreferences,
    "targets/<str:org>/<str:agent>/preferences/<str:key>": targets.KeptPreference,
    "directory": targets.Directory,
    "preferences/<str:key>": targets.OwnPreference,
    "calls": calls.Calls,
    "calls/<str:id>/tree": calls.Tree,
    "calls/<str:id>/cancel": calls.Cancel,
    "conversations/<str:id>/messages": calls.Messages,
    "questions": questions.Inbox,
    "questions/<str:id>": questions.Question,
    "questions/<str:id>/answer": questions.Answer,
    "questions/<str:id>/escalate": questions.Escalate,
    "questions/<str:id>/forward": questions.Forward,
    _ORG: organizations.Organization,
    f"{_ORG}/webhook": organizations.Webhook,
    f"{_ORG}/members": organizations.Members,
    f"{_ORG}/members/<str:email>": organizations.Member,
    f"{_ORG}/invitations": organizations.Invitations,
    f"{_ORG}/access-requests": organizations.AccessRequests,
    f"{_ORG}/keys": organizations.Keys,
    f"{_ORG}/keys/<str:id>": organizations.Key,
    f"{_ORG}/audit": organizations.Audit,
    f"{_ORG}/notices": organizations.Notices,
    f"{_ORG}/notices/<int:id>": organizations.Notice,
    f"{_ORG}/agents": agents.Agents,
    _AGENT: agents.Agent,
    f"{_AGENT}/capabilities": agents.Capabilities,
    f"{_AGENT}/sync": agents.Sync,
    f"{_AGENT}/runtime": agents.Runtime,
    f"{_AGENT}/mcp-servers/<str:name>": agents.Server,
    f"{_AGENT}/drive-thru": agents.Listing,
    f"{_AGENT}/webhook": agents.Webhook,
    f"{_AGENT}/connections/<str:colleague>": agents.Connection,
    f"{_AGENT}/bindings/<str:publisher>/<str:target>": agents.Binding,
    f"{_AGENT}/standing-answers": agents.StandingAnswers,
    f"{_AGENT}/standing-answers/<int:id>": agents.OneStandingAnswer,
    f"{_AGENT}/standing-approvals": agents.StandingApprovals,
    f"{_AGENT}/standing-approvals/<int:id>": agents.OneStandingApproval,
    f"{_AGENT}/customers": agents.Customers,
    f"{_AGENT}/customers/<str:customer>": agents.Customer,
    f"{_AGENT}/customers/<str:customer>/preferences": agents.CustomerPreferences,
    f"{_AGENT}/customers/<str:customer>/preferences/<str:key>": agents.CustomerPreference,
    f"{_AGENT}/invitations": agents.CustomerInvitations,
}

# The front door has taken any trailing slash off already.
urlpatterns = [*(path(route, view.as_view()) for route, view in _VIEWS.items()), re_path("", no_route)]
