"""What `every_route` sends to each route, tool and command. It stops at any that this table does not provide for."""

from typing import Any

from django.utils import timezone

from accounts.models import ApiKey, ClientGrant, Invitation, Membership, Notice
from delegation.models import ApprovalTier, Budget, Call, Document, Memory, Question, StandingAnswer, StandingApproval
from delegation.runner import order_sharing
from drivethru.models import CustomerInvitation, Preference

DESK, SUPPLIER = "acme/desk", "other0/desk"
QUERIES = {
    "agent-capabilities-narrow": "from=order",
    "agent-capabilities-price": "of=order",
    "agent-publishing-pins-release": "name=n",
    "agent-bind": "agent=desk",
    "agent-bind-summary": "agent=desk",
    "agent-unbind": "agent=desk",
    "agent-changes": "agent=desk",
    "agent-about-us-correct": "key=key0",
    "agent-about-us-delete": "key=key0",
    "settings-customers": "customer=other0",
    "spending-what-if": f"who={DESK}&supplier={SUPPLIER}&amount=5000",
    "calls": "q=hello",
    "directory": "q=desk",
}
"""By the route's name."""
REGISTRY_PATHS = ("/v0.1/servers", "/v0.1/servers?search=desk", "/v0.1/servers/1.0.0.127%2Facme.desk/versions/latest")
NOT_TIMED = {
    "It needs a secret link or token, and reads one row by it.": """
        sign-in-link invitation customer-invitation login-connect login-disconnect agent-account-callback
        connect_account disconnect_account record_preference forget_preference
    """,
    "It sends one stored file.": "question-file call-file call-update-file",
    "It asks another server.": "settings-domain-check check_domain sync_agent agent-sync create_supplier",
    "It needs an agent that only an earlier release could add.": "agent-move-to-supplier",
    "It exists only in the demo, or with single sign-on.": "demo-people openid_connect_login openid_connect_callback",
    "It runs until it is stopped, or waits for a person or an agent.": "serve worker demo dev connect chat eval",
    "It replaces the database or its key, which no transaction can take back.": "load-sqlite backup migrate",
}
"""For each reason, the names of routes, operations and commands."""


def parameters() -> dict[str, Any]:
    """A value for each parameter in a path. Its key is the part of the path before it, or else its name."""

    def first(model: Any, **which: Any) -> Any:
        return model.objects.filter(**which).order_by("pk").first()

    order = first(Call, reference="PO-0-1")
    question = first(Question, status="open", gate="callee", organization__slug="acme")
    answer, approval = first(StandingAnswer), first(StandingApproval)
    return {
        "org": "acme",
        "slug": "desk",
        "agent": "desk",
        "target": "desk",
        "supplier": "desk",
        "publisher": "other0",
        "customer": "other0",
        "colleague": "agent0",
        "email": "m0@acme.example",
        "key": "key0",
        "month": f"{timezone.now():%Y-%m}",
        "number": 1,
        "kind": "approvals",
        "rule_id": approval.pk,
        "path": "",
        "calls/": order.pk,
        "conversations/": first(Call, status="completed", caller_agent=None).conversation_id,
        "inbox/": question.pk,
        "questions/": question.pk,
        "members/pk": first(Membership, user__email="m0@acme.example").pk,
        "settings/invitations/": first(Invitation).pk,
        "publishing/invitations/": first(CustomerInvitation).pk,
        "keys/": first(ApiKey, name="key0").prefix,
        "clients/": first(ClientGrant).pk,
        "notices/": first(Notice, organization__slug="acme").pk,
        "budgets/pk": first(Budget).pk,
        "budgets/name": "b0",
        "tiers/": first(ApprovalTier).pk,
        "currency": "EUR",
        "over": first(ApprovalTier).over,
        "knowledge/pk": first(Document).pk,
        "knowledge/name": "notes0",
        "skills/": "skill0",
        "subagents/": "subagent0",
        "schedules/": "s0",
        "triggers/": "t0",
        "hooks/": "h0",
        "servers/": "s0",
        "mcp-servers/": "s0",
        "apis/": "api0",
        "narrow/": "narrow0",
        "capabilities/": "narrow0",
        "suggestions/": "none",
        "memories/": first(Memory).pk,
        "preferences/pk": first(Preference, agent__address=DESK).pk,
        "standing-answers/": answer.pk,
        "standing-approvals/": approval.pk,
    }


def bodies(exported: dict[str, Any]) -> dict[str, Any]:
    """By the REST operation's id. `exported` is the organization's own entry."""
    renamed = {"name": "Renamed", "agents": [{"slug": each["slug"]} for each in exported["agents"]]}
    return {
        "start_call": {"target": DESK, "message": "Hello"},
        "give_feedback": {"good": True},
        "settle_call": {"placed": True},
        "post_order_update": {"text": "Thank you."},
        "apply_organization": renamed,
        "preview_organization": renamed,
        "request_access": {"drive_thru": SUPPLIER},
        "create_agent": {"slug": "new"},
        "change_agent": {"description": "Changed."},
        "change_supplier": {"name": "Changed"},
        "create_site_key": {"drive_thru": SUPPLIER},
        "accept_change": {},
        "set_customer": {"reference": "Changed"},
        "invite_customer": {"email": "new@guests.example"},
        "claim_domain": {"domain": "other.example"},
        "invite_member": {"email": "new@acme.example"},
        "create_key": {},
        "change_member": {"role": "member"},
        "subscribe_to_pushes": {},
        "answer_question": {"answers": {"decision": {"selected": ["approve"]}}},
        "escalate_question": {},
        "forward_question": {"to": "m1@acme.example"},
        **{name: {"value": 1} for name in ("set_customer_preference", "correct_kept_preference")},
    }


def tool_arguments(call: Call, question: Question) -> dict[str, dict[str, Any]]:
    """By the tool's name. The main agent made the call, and the question has reached it."""
    starting = {"target": "acme/agent0", "message": "Hello"}
    return {
        "whoami": {},
        "list_targets": {},
        "describe": {"target": SUPPLIER},
        "get_quotes": {"orders": [{"target": SUPPLIER, "name": "order"}] * 3},
        "list_orders": {},
        "update_order": {"call_id": str(Call.objects.get(reference="PO-0-1").pk), "text": "Thank you."},
        "remember": {"text": "Deliveries go to the back door."},
        "recall": {"query": "Tuesdays"},
        "ask": starting,
        "start_task": starting,
        "call_tool": {"target": "acme/agent0", "name": "order"},
        "check": {"sessionId": str(call.conversation_id)},
        "answer_question": {"question_id": str(question.pk), "decline": True},
        "escalate_question": {"question_id": str(question.pk)},
        "cancel": {"call_id": str(call.pk)},
        "search_directory": {"query": "desk"},
        "record_preference": {"key": "delivery", "value": "Tuesdays"},
    }


def commands(manifest: str) -> dict[str, list[str]]:
    """By the command's name, its arguments."""
    return {
        "apply": [manifest],
        "validate": [manifest],
        "export": ["acme"],
        "key": ["create", DESK],
        **{name: ["owner@acme.example"] for name in ("login-link", "reset-two-factor", "staff")},
        **{name: [] for name in ("doctor", "after-restore", "rotate-key")},
        "forget-secrets": ["--yes"],
    }


def waiting_requests(call: Call) -> dict[str, tuple[str, str, Any]]:
    """For each plain ASGI route, a method, a path and a body. The main agent sends them."""
    there = "/agents/acme/agent0"
    listing = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
    cards = [f"{under}/.well-known/{name}.json" for under in ("", "/a2a") for name in ("agent", "agent-card")]
    return {
        "/api/v1/calls": ("POST", "/api/v1/calls", {"target": "acme/agent0", "message": "Hello", "wait": 0}),
        "/api/v1/calls/{call_id}": ("GET", f"/api/v1/calls/{call.pk}", None),
        "/api/v1/quotes": ("POST", "/api/v1/quotes", {"orders": [{"target": SUPPLIER, "capability": "order"}] * 3}),
        "/a2a": ("POST", f"{there}/a2a", listing | {"method": "tasks/list"}),
        "/mcp": ("POST", "/mcp", listing),
        "/triggers/{name}": ("POST", f"/agents/{DESK}/triggers/t0", {}),
        "/order-hints/{token}": ("POST", f"/order-hints/{order_sharing.hint_token(call.pk)}", {}),
        "/a2a/v1/card": ("GET", f"{there}/a2a/v1/card", None),
        **{each: ("GET", f"/agents/{DESK}{each}", None) for each in cards},
        **{each: ("GET", each, None) for each in ("/healthz", "/readyz", "/metrics")},
    }
