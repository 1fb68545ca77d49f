"""Managing an agent. Adding and changing take the manifest's shape; removing has a route for each part."""

from typing import Any, Literal, TypeVar

from django.db.models import Model, QuerySet
from rest_framework.request import Request
from rest_framework.response import Response
from typing_extensions import TypedDict

from accounts import access
from accounts.actions import webhooks
from accounts.models import Agent as AgentRow
from delegation import imports
from delegation.actions import connections, removal, standing
from delegation.models import Connection as ConnectionRow
from delegation.models import StandingAnswer, StandingApproval
from delegation.shapes.offers import CapabilityJSON, capability_json
from delegation.shapes.questions import moment
from drivethru import models
from drivethru.actions import bindings, customers, listings, preferences, upstreams
from marketplace.api import pages
from marketplace.api.base import documented
from marketplace.api.organizations import LinkJSON, apply_changes
from marketplace.api.targets import PreferenceJSON, PreferenceValue
from marketplace.api.view import COUNTING, OrganizationView
from marketplace.lib.errors import invalid, not_found
from marketplace.manifest import export
from marketplace.manifest.spec import AgentChanges, AgentSpec, Email, TermsSpec

Row = TypeVar("Row", bound=Model)


def _one(rows: QuerySet[Row], what: str) -> Row:
    if found := rows.first():
        return found
    raise not_found(what)


def _done() -> Response:
    return Response(status=204)


class Agents(OrganizationView):
    @documented("list_agents", list[AgentSpec], query=COUNTING)
    def get(self, request: Request, org: str) -> Response:
        return self.page(access.agents(self.actor), lambda rows: [export.agent(each) for each in rows])

    @documented("create_agent", AgentSpec, body=AgentSpec, status=(201,))
    def post(self, request: Request, org: str) -> Response:
        spec = self.body(AgentSpec)
        if access.agents(self.actor).filter(slug=spec.slug).exists():
            raise invalid(f"'{spec.slug}' is taken. PATCH changes an agent.")
        apply_changes(self.actor, {"agents": [spec.given()]})
        return Response(export.agent(access.agent(self.actor, spec.slug)), 201)


class _AgentView(OrganizationView):
    @property
    def agent(self) -> AgentRow:
        return access.agent(self.actor, self.kwargs["agent"])


class Agent(_AgentView):
    @documented("get_agent", AgentSpec)
    def get(self, request: Request, **path: str) -> Response:
        return Response(export.agent(self.agent))

    @documented("change_agent", AgentSpec, body=AgentChanges)
    def patch(self, request: Request, **path: str) -> Response:
        """Adds and updates, as `drivethru apply` does. A key that is left out keeps its value."""
        apply_changes(self.actor, {"agents": [{"slug": self.agent.slug, **self.body(AgentChanges).given()}]})
        return Response(export.agent(self.agent))

    @documented("delete_agent")
    def delete(self, request: Request, **path: str) -> Response:
        removal.delete_agent(self.actor, self.agent)
        return _done()


class OwnCapabilityJSON(CapabilityJSON):
    idempotent: bool
    published: bool
    gone: bool


class Capabilities(_AgentView):
    members_may = ("GET",)

    @documented("list_capabilities", list[OwnCapabilityJSON])
    def get(self, request: Request, **path: str) -> Response:
        found = [
            {
                **capability_json(c, c.input_schema),
                "idempotent": c.idempotent,
                "published": c.published,
                "gone": c.gone,
            }
            for c in models.Capability.objects.filter(agent=self.agent).order_by("id")
        ]
        return Response(pages.whole(found))


class Sync(_AgentView):
    @documented("sync_agent")
    def post(self, request: Request, **path: str) -> Response:
        """Imports its capabilities again, now."""
        for upstream in upstreams.upstreams(self.agent):
            imports.sync_now(self.actor, upstream)
        return _done()


class Runtime(_AgentView):
    @documented("remove_runtime")
    def delete(self, request: Request, **path: str) -> Response:
        upstreams.remove_upstream(self.actor, _one(upstreams.upstreams(self.agent).filter(name=""), "runtime"))
        return _done()


class Server(_AgentView):
    @documented("remove_mcp_server")
    def delete(self, request: Request, name: str, **path: str) -> Response:
        upstreams.remove_upstream(self.actor, _one(upstreams.upstreams(self.agent).filter(name=name), "MCP server"))
        return _done()


class Listing(_AgentView):
    @documented("withdraw_drive_thru")
    def delete(self, request: Request, **path: str) -> Response:
        listings.publish(self.actor, self.agent, live=False)
        return _done()


class Webhook(_AgentView):
    @documented("remove_agent_webhook")
    def delete(self, request: Request, **path: str) -> Response:
        webhooks.remove_webhook(self.actor, self.agent)
        return _done()


class Connection(_AgentView):
    @documented("disconnect")
    def delete(self, request: Request, colleague: str, **path: str) -> Response:
        found = ConnectionRow.objects.filter(agent=self.agent, target__slug=access.normal(colleague))
        connections.disconnect(self.actor, _one(found, "connection"))
        return _done()


class Binding(_AgentView):
    @documented("unbind")
    def delete(self, request: Request, publisher: str, target: str, **path: str) -> Response:
        found = models.Binding.objects.filter(agent=self.agent, target__address=access.normal(f"{publisher}/{target}"))
        bindings.unbind(self.actor, _one(found, "binding"))
        return _done()


class RuleJSON(TypedDict):
    id: str
    words: str
    rule: dict[str, Any]
    created_by: str
    times_fired: int
    fired_at: str | None
    limits: list[dict[str, Any]]


def _rule(rule: StandingAnswer | StandingApproval) -> RuleJSON:
    allowances = rule.allowances() if isinstance(rule, StandingApproval) else []
    return {
        "id": str(rule.pk),
        "words": str(rule),
        "rule": export.rule(rule),
        "created_by": rule.created_by,
        "times_fired": rule.times_fired,
        "fired_at": moment(rule.fired_at) if rule.fired_at else None,
        "limits": [{"of": name, "spent": float(spent), "limit": most} for name, spent, most in allowances],
    }


class StandingAnswers(_AgentView):
    members_may = ("GET",)

    @documented("list_standing_answers", list[RuleJSON])
    def get(self, request: Request, **path: str) -> Response:
        return Response(
            pages.whole([_rule(each) for each in StandingAnswer.objects.filter(agent=self.agent).order_by("id")])
        )


class StandingApprovals(_AgentView):
    members_may = ("GET",)

    @documented("list_standing_approvals", list[RuleJSON])
    def get(self, request: Request, **path: str) -> Response:
        return Response(
            pages.whole([_rule(each) for each in StandingApproval.objects.filter(agent=self.agent).order_by("id")])
        )


class OneStandingAnswer(_AgentView):
    members_may = ("DELETE",)

    @documented("delete_standing_answer")
    def delete(self, request: Request, id: int, **path: str) -> Response:
        standing.delete_rule(self.actor, _one(StandingAnswer.objects.filter(agent=self.agent, pk=id), "rule"))
        return _done()


class OneStandingApproval(_AgentView):
    @documented("delete_standing_approval")
    def delete(self, request: Request, id: int, **path: str) -> Response:
        standing.delete_rule(self.actor, _one(StandingApproval.objects.filter(agent=self.agent, pk=id), "rule"))
        return _done()


class CustomerJSON(TypedDict):
    organization: str
    standing: str
    request_note: str
    reference: str
    capabilities: list[str] | None
    arguments: dict[str, Any]


class Customers(_AgentView):
    @documented("list_customers", list[CustomerJSON], query=COUNTING)
    def get(self, request: Request, **path: str) -> Response:
        """Those who asked for access, were accepted or refused, or are blocked."""
        found = models.Customer.objects.filter(listing=self.agent.pk).select_related("organization").order_by("id")
        keys = list(CustomerJSON.__annotations__)
        return self.page(
            found,
            lambda rows: [{k: getattr(c, k) for k in keys} | {"organization": c.organization.slug} for c in rows],
        )


class CustomerChanges(TermsSpec):
    standing: Literal["accepted", "refused", "blocked"] = "accepted"


class Customer(_AgentView):
    @documented("set_customer", body=CustomerChanges)
    def put(self, request: Request, customer: str, **path: str) -> Response:
        customers.set_customer(
            self.actor, self.agent, access.organization(customer), **self.body(CustomerChanges).model_dump()
        )
        return _done()

    @documented("remove_customer")
    def delete(self, request: Request, customer: str, **path: str) -> Response:
        customers.remove_customer(self.actor, self.agent, access.organization(customer))
        return _done()


class CustomerInvitation(TermsSpec):
    email: Email


class CustomerInvitations(_AgentView):
    @documented("invite_customer", LinkJSON, body=CustomerInvitation, status=(201,))
    def post(self, request: Request, **path: str) -> Response:
        link = customers.invite_customer(self.actor, self.agent, **self.body(CustomerInvitation).model_dump())
        return Response({"link": link}, 201)


class CustomerPreferences(_AgentView):
    @documented("list_customer_preferences", list[PreferenceJSON])
    def get(self, request: Request, customer: str, **path: str) -> Response:
        kept = preferences.read(self.agent.pk, access.organization(customer).pk)
        return Response(pages.whole([{"key": key, "value": value} for key, value in kept.items()]))


class CustomerPreference(_AgentView):
    @documented("set_customer_preference", body=PreferenceValue)
    def put(self, request: Request, customer: str, key: str, **path: str) -> Response:
        preferences.correct(
            self.actor, self.agent, access.organization(customer).pk, key, self.body(PreferenceValue).value
        )
        return _done()

    @documented("delete_customer_preference")
    def delete(self, request: Request, customer: str, key: str, **path: str) -> Response:
        preferences.correct(self.actor, self.agent, access.organization(customer).pk, key, None)
        return _done()
