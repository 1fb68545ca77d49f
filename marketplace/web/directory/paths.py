from django.http import HttpRequest
from django.utils.http import urlencode

from accounts.models import Agent
from marketplace.web import session


def listing_path(request: HttpRequest, target: Agent) -> str:
    """An agent's own address shows its organization's members the agent's page, so they get the longer one."""
    is_member = target.address.partition("/")[0] in session.memberships(request)
    return target.get_absolute_url() + ("listing/" if is_member else "")


def binding_path(target: Agent, agent: Agent) -> str:
    return f"{target.get_absolute_url()}bind/?{urlencode({'agent': agent.slug})}"
