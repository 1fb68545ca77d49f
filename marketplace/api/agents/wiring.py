"""Removing an agent's connections and bindings, and accepting a change to a binding."""

from pydantic import Field
from rest_framework.request import Request

from accounts import access
from delegation.actions import connections
from delegation.models import Connection as ConnectionRow
from drivethru import browsing, grants, models
from drivethru.actions import bindings, listings
from marketplace.api.base import documented
from marketplace.api.view import AgentView
from marketplace.lib.errors import one
from marketplace.lib.specs import Spec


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


class Acceptance(Spec):
    capabilities: list[str] | None = Field(default=None, description="Left out, it is all that are paused.")


class AcceptChange(AgentView):
    @documented("accept_change", body=Acceptance)
    def post(self, request: Request, publisher: str, target: str, **path: str) -> None:
        """Resumes a binding's paused capabilities, as they are now."""
        binding = browsing.binding(self.actor, f"{publisher}/{target}", self.agent.slug)
        menu, named = (
            grants.visible_menu(binding.target.address, self.actor.organization),
            self.body(Acceptance).capabilities,
        )
        names = (
            listings.check_names(named, binding.toggles, binding.target, "capabilities")
            if named
            else menu.paused(binding)
        )
        bindings.bind(self.actor, self.agent, binding.target.address, accept_changes=list(names))
