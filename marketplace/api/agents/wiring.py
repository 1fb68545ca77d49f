"""Removing an agent's connections and bindings, and accepting a change to a binding."""

from dataclasses import asdict

from pydantic import Field
from rest_framework.request import Request
from typing_extensions import TypedDict

from accounts import access
from delegation.actions import connections
from delegation.models import Connection as ConnectionRow
from drivethru import grants, listing_details, models
from drivethru.actions import accepting_terms, bindings, listings
from marketplace.api.base import documented
from marketplace.api.view import AgentView
from marketplace.lib.errors import invalid, one
from marketplace.lib.validation.specs import Spec


class Connection(AgentView):
    @documented("disconnect")
    def delete(self, request: Request, colleague: str, **path: str) -> None:
        found = ConnectionRow.objects.filter(agent=self.agent, target__slug=access.normal(colleague))
        connections.disconnect(self.actor, one(found, "connection"))


class Binding(AgentView):
    @documented("unbind")
    def delete(self, request: Request, publisher: str, target: str, **path: str) -> None:
        found = models.Binding.objects.filter(agent=self.agent, target__address=access.normal(f"{publisher}/{target}"))
        bindings.unbind(self.actor, one(found, "binding"))


class DifferenceJSON(TypedDict):
    capability: str | None
    """Null for a term of the listing as a whole."""
    term: str
    before: str
    after: str


class ChangesJSON(TypedDict):
    version: str
    consequences: list[str]
    differences: list[DifferenceJSON]


class _BindingView(AgentView):
    def binding_and_menu(self, publisher: str, target: str) -> tuple[models.Binding, grants.CustomerOffer]:
        binding = listing_details.binding(self.actor, f"{publisher}/{target}", self.agent.slug)
        return binding, grants.visible_offer(binding.target.address, self.actor.organization)


class Changes(_BindingView):
    @documented("get_changes", ChangesJSON)
    def get(self, request: Request, publisher: str, target: str, **path: str) -> object:
        """What the publisher has changed since this binding accepted its terms."""
        binding, offer = self.binding_and_menu(publisher, target)
        pending = offer.pending_changes(binding)
        differences = [
            {"capability": name or None, **asdict(each)}
            for name in pending.digests
            for each in pending.differences_of(name)
        ]
        return {"version": pending.version, "consequences": pending.consequences(), "differences": differences}


class Acceptance(Spec):
    capabilities: list[str] | None = Field(default=None, description="Left out, every change is accepted.")
    version: str | None = Field(default=None, description="From `changes`. If more has changed since, it is refused.")


class AcceptChange(_BindingView):
    @documented("accept_change", body=Acceptance)
    def post(self, request: Request, publisher: str, target: str, **path: str) -> None:
        """Accepts the publisher's terms as they are now."""
        (binding, offer), given = self.binding_and_menu(publisher, target), self.body(Acceptance)
        pending = offer.pending_changes(binding)
        if pending and given.version not in (None, pending.version):
            raise invalid(
                "The terms have changed again, so nothing was accepted. Read them as they are now.", "version"
            )
        named = listings.check_names(given.capabilities or [], binding.toggles, binding.target, "capabilities")
        seen = {name: digest for name, digest in pending.digests.items() if name in named or not named}
        accepting_terms.accept_changes(self.actor, binding, seen)
