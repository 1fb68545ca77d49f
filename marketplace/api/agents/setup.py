"""Creating, reading, changing and deleting an agent. Adding and changing take the manifest's shape."""

from rest_framework.request import Request

from accounts import access
from accounts.actions import webhooks
from delegation.actions import deletion
from drivethru.actions import listings
from marketplace.api.base import documented
from marketplace.api.view import COUNTING, AgentView, OrganizationView, with_secrets
from marketplace.lib.errors import invalid
from marketplace.manifest import export
from marketplace.manifest.spec import AgentChanges, AgentSpec


class Agents(OrganizationView):
    members_may = ("GET",)

    @documented("list_agents", list[AgentSpec], query=COUNTING)
    def get(self, request: Request, org: str) -> object:
        return self.page(access.agents(self.actor), lambda rows: export.agents(self.actor, rows))

    @documented("create_agent", AgentSpec, body=AgentSpec, status=(201,))
    def post(self, request: Request, org: str) -> object:
        spec = self.body(AgentSpec)
        if access.agents(self.actor).filter(slug=spec.slug).exists():
            raise invalid(f"'{spec.slug}' is taken. PATCH changes an agent.")
        applied = self.apply({"agents": [spec.given()]})
        [agent] = applied.agents
        return with_secrets(export.agent(self.actor, agent, was_just_applied=True), agent.address, applied)


class Agent(AgentView):
    members_may = ("GET",)

    @documented("get_agent", AgentSpec)
    def get(self, request: Request, **path: str) -> object:
        return export.agent(self.actor, self.agent)

    @documented("change_agent", AgentSpec, body=AgentChanges, query={"accept_changes": bool})
    def patch(self, request: Request, **path: str) -> object:
        """Adds and updates, as `drivethru apply` does. A key that is left out keeps its value."""
        applied = self.apply({"agents": [{"slug": self.agent.slug, **self.body(AgentChanges).given()}]})
        return with_secrets(export.agent(self.actor, self.agent, was_just_applied=True), self.agent.address, applied)

    @documented("delete_agent")
    def delete(self, request: Request, **path: str) -> None:
        deletion.delete_agent(self.actor, self.agent)


class Listing(AgentView):
    @documented("withdraw_drive_thru")
    def delete(self, request: Request, **path: str) -> None:
        listings.publish(self.actor, self.agent, live=False)


class Webhook(AgentView):
    @documented("remove_agent_webhook")
    def delete(self, request: Request, **path: str) -> None:
        webhooks.remove_webhook(self.actor, self.agent)
