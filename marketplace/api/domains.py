"""Proving an organization's domain."""

from rest_framework.request import Request
from typing_extensions import TypedDict

from accounts.actions import domains
from accounts.models import Domain
from accounts.principals import Principal
from delegation.serializers.questions import moment
from marketplace.api.base import documented
from marketplace.api.view import OrganizationView
from marketplace.lib.errors import one
from marketplace.lib.validation.specs import Spec


class NewDomain(Spec):
    domain: str


class RecordJSON(TypedDict):
    type: str
    name: str
    value: str


class DomainJSON(TypedDict):
    domain: str
    proved: bool
    record: RecordJSON
    checked_at: str | None
    problem: str | None


def _shown(actor: Principal, domain: Domain) -> DomainJSON:
    return {
        "domain": domain.name,
        "proved": bool(actor.organization.domain),
        "record": {"type": "TXT", "name": domain.record_name, "value": domain.record_value},
        "checked_at": moment(domain.checked_at) if domain.checked_at else None,
        "problem": domain.problem or None,
    }


class OwnDomain(OrganizationView):
    @documented("get_domain", DomainJSON)
    def get(self, request: Request, org: str) -> object:
        return _shown(self.actor, one(filter(None, [domains.of(self.actor)]), "domain"))

    @documented("claim_domain", DomainJSON, body=NewDomain)
    def put(self, request: Request, org: str) -> object:
        """For owners. It takes the place of any other, and gives the record to publish."""
        return _shown(self.actor, domains.claim(self.actor, self.body(NewDomain).domain))

    @documented("remove_domain")
    def delete(self, request: Request, org: str) -> None:
        domains.withdraw(self.actor)


class Check(OrganizationView):
    @documented("check_domain", DomainJSON)
    def post(self, request: Request, org: str) -> object:
        """For owners. Looks for the record now."""
        return _shown(self.actor, domains.check_now(self.actor))
