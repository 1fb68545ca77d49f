"""The paths of a listing and of a binding's page."""

from django.http import HttpRequest
from django.utils.http import urlencode

from accounts.models import Agent
from marketplace.web import session


def listing_path(request: HttpRequest, target: Agent) -> str:
    """The listing's path. The publisher's own members get the longer one, since the short one shows them the agent's
    page.
    """
    is_member = target.address.partition("/")[0] in session.memberships(request)
    return target.get_absolute_url() + ("listing/" if is_member else "")


def binding_path(target: Agent, agent: Agent) -> str:
    return f"{target.get_absolute_url()}bind/?{urlencode({'agent': agent.slug})}"
