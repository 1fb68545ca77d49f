"""An agent's runtime and servers, and the capabilities that come from them."""

from rest_framework.request import Request

from delegation.runner import syncs
from delegation.serializers.offers import CapabilityJSON, capability_json
from drivethru import models
from drivethru.actions import narrow_capabilities, upstreams
from marketplace.api.base import documented
from marketplace.api.view import AgentView
from marketplace.lib.errors import one


class OwnCapabilityJSON(CapabilityJSON):
    idempotent: bool
    published: bool
    gone: bool
    operation: str | None


class Capabilities(AgentView):
    members_may = ("GET",)

    @documented("list_capabilities", list[OwnCapabilityJSON])
    def get(self, request: Request, **path: str) -> object:
        found = [
            {
                **capability_json(c, c.input_schema),
                "idempotent": c.idempotent,
                "published": c.published,
                "gone": c.gone,
                "operation": c.operation_label,
            }
            for c in models.Capability.objects.filter(agent=self.agent).order_by("id")
        ]
        return found


class NarrowCapability(AgentView):
    @documented("remove_narrow_capability")
    def delete(self, request: Request, name: str, **path: str) -> None:
        narrow_capabilities.remove(
            self.actor, one(models.Capability.objects.filter(agent=self.agent, name=name), "capability")
        )


class Sync(AgentView):
    @documented("sync_agent")
    def post(self, request: Request, **path: str) -> None:
        """Imports its capabilities again, now."""
        for upstream in upstreams.upstreams(self.agent):
            syncs.sync_now(self.actor, upstream)


class Runtime(AgentView):
    @documented("remove_runtime")
    def delete(self, request: Request, **path: str) -> None:
        upstreams.remove_upstream(self.actor, one(upstreams.upstreams(self.agent).filter(name=""), "runtime"))


class Server(AgentView):
    @documented("remove_mcp_server")
    def delete(self, request: Request, name: str, **path: str) -> None:
        upstreams.remove_upstream(self.actor, one(upstreams.upstreams(self.agent).filter(name=name), "MCP server"))


class Api(AgentView):
    @documented("remove_api")
    def delete(self, request: Request, name: str, **path: str) -> None:
        upstreams.remove_upstream(self.actor, one(upstreams.upstreams(self.agent).filter(name=name), "API"))
