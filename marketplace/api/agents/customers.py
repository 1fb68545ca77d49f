"""A drive-thru's customers, their invitations and their preferences."""

from typing import Any, Literal

from pydantic import Field
from rest_framework.request import Request
from typing_extensions import TypedDict

from accounts import access
from delegation.parts.field_types import Email
from delegation.parts.listing import TermsSpec
from drivethru import models
from drivethru.actions import customers, preferences
from marketplace.api.base import documented
from marketplace.api.organizations import LinkJSON
from marketplace.api.targets import PreferenceJSON, PreferenceValue
from marketplace.api.view import COUNTING, AgentView


class CustomerJSON(TypedDict):
    organization: str
    standing: str
    mode: str
    request_note: str
    reference: str
    capabilities: list[str] | None
    arguments: dict[str, Any]
    quota: dict[str, Any]


class Customers(AgentView):
    @documented("list_customers", list[CustomerJSON], query=COUNTING)
    def get(self, request: Request, **path: str) -> object:
        """Those who asked for access, were accepted or refused, or are blocked."""
        found = models.Customer.objects.filter(listing=self.agent.pk).select_related("organization").order_by("id")
        keys = list(CustomerJSON.__annotations__)
        return self.page(
            found,
            lambda rows: [{k: getattr(c, k) for k in keys} | {"organization": c.organization.slug} for c in rows],
        )


class CustomerChanges(TermsSpec):
    standing: Literal["accepted", "refused", "blocked"] | None = Field(
        default=None, description="Left out, it is accepted unless it is blocked."
    )


class Customer(AgentView):
    @documented("set_customer", body=CustomerChanges)
    def put(self, request: Request, customer: str, **path: str) -> None:
        customers.set_customer(
            self.actor, self.agent, access.organization(customer), **self.body(CustomerChanges).given()
        )

    @documented("remove_customer")
    def delete(self, request: Request, customer: str, **path: str) -> None:
        customers.remove_customer(self.actor, self.agent, access.organization(customer))


class CustomerInvitation(TermsSpec):
    email: Email


class CustomerInvitations(AgentView):
    @documented("invite_customer", LinkJSON, body=CustomerInvitation, status=(201,))
    def post(self, request: Request, **path: str) -> object:
        link = customers.invite_customer(self.actor, self.agent, **self.body(CustomerInvitation).given())
        return {"link": link}


class CustomerPreferences(AgentView):
    @documented("list_customer_preferences", list[PreferenceJSON])
    def get(self, request: Request, customer: str, **path: str) -> object:
        kept = preferences.read(self.agent.pk, access.organization(customer).pk)
        return [{"key": key, "value": value} for key, value in kept.items()]


class CustomerPreference(AgentView):
    @documented("set_customer_preference", body=PreferenceValue)
    def put(self, request: Request, customer: str, key: str, **path: str) -> None:
        preferences.correct(
            self.actor, self.agent, access.organization(customer).pk, key, self.body(PreferenceValue).value
        )

    @documented("delete_customer_preference")
    def delete(self, request: Request, customer: str, key: str, **path: str) -> None:
        preferences.correct(self.actor, self.agent, access.organization(customer).pk, key, None)
