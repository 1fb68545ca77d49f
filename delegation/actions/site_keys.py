"""Setting up a drive-thru for an organization that orders from its own Drive-Thru site."""

from itertools import count

from django.db import transaction

from accounts import audit
from accounts.actions import agents, keys
from accounts.models import Agent, Role
from accounts.names import slug_for
from accounts.principals import Principal
from delegation.money import tiers
from drivethru import grants
from drivethru.actions import bindings
from drivethru.models import Binding
from marketplace.lib.errors import Refusal, invalid


@transaction.atomic
def create_site_key(actor: Principal, address: str) -> tuple[Agent, str]:
    """Makes the agent and the binding, unless an earlier key had them made. Returns the drive-thru and the new key."""
    actor.must_manage()
    target = grants.visible_offer(address, actor.organization).listing.agent
    if target.managing_organization_id == actor.organization.pk:
        raise invalid("Only another organization's drive-thru can be used from another site.", "drive_thru")
    if actor.role != Role.OWNER and tiers.of(actor.organization.pk).exists():
        words = "Orders with such a key pass none of your approval tiers on this site, so only an owner can make one."
        raise Refusal("forbidden", words)
    ours = Binding.objects.filter(agent__organization=actor.organization, target=target, is_for_another_site=True)
    if (binding := ours.select_related("agent").first()) is None:
        binding = bindings.bind(actor, _new_agent(actor, target), target.address, capabilities=[])
        audit.change(actor, "binding.set", f"{binding.agent} to {target}", binding, is_for_another_site=True)
    return target, keys.create_key(actor, binding.agent, name="Our own site", for_another_site=True)[1]


def _new_agent(actor: Principal, target: Agent) -> Agent:
    wanted, taken = slug_for(f"own site for {target.slug}"[:55]), set(actor.organization.agents.values_list("slug"))
    slug = next(each for each in (f"{wanted}-{n}" if n > 1 else wanted for n in count(1)) if (each,) not in taken)
    agent = agents.create_agent(actor, slug=slug, name=f"Our own site, for {target.name}"[:200])
    # Its questions are answered on the other site, so they never pass on to people here.
    description = f"Our own Drive-Thru site orders at {target} as this agent."
    agents.update_agent(actor, agent, description=description, hold_seconds=agents.MAX_HOLD_SECONDS)
    return agent
