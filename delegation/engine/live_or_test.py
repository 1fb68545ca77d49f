"""Decides whether a new call is a test, where neither its request nor its credential says so."""

from accounts.models import Agent
from accounts.principals import Principal
from delegation import policy
from delegation.models import OPEN, SENT, Call
from drivethru.models import Customer, Mode
from marketplace.lib.database import fast_queries
from marketplace.lib.errors import invalid


def must_be_test(caller: Principal, granted: policy.Grant, parent: Call | None) -> bool:
    """Whether a call that did not ask to be a test must be one. It is refused if its binding has not accepted test
    mode.
    """
    if parent is None and caller.agent and _is_a_colleagues_sandbox(caller.agent):
        return True
    if is_in_test_mode := _is_in_test_mode(granted, parent):
        granted.check_test_mode_is_accepted()
    return is_in_test_mode


def _is_a_colleagues_sandbox(agent: Agent) -> bool:
    served = fast_queries.every(Agent, sandbox=agent.pk) if agent.has_upstreams else []
    return any(each.pk != agent.pk and not each.deleted for each in served)


def _is_in_test_mode(granted: policy.Grant, parent: Call | None) -> bool:
    """Whether the target has put the caller's organization in test mode, or the outsider for whom it acts."""
    if granted.offer and not granted.offer.is_own:
        return granted.is_in_test_mode
    if parent is None or parent.outsider_org_id is None or parent.target_org_id != granted.target.organization_id:
        return False
    customers = Customer.objects.filter(listing=granted.target.pk, organization=parent.outsider_org_id)
    return customers.filter(mode=Mode.TEST).exists()


def check_is_surely_live(caller: Principal) -> None:
    """Refuses a change that does not state `test`, if its agent could be making it while it serves a test."""
    uses_own_key = caller.api_key and caller.agent and caller.agent.has_upstreams
    tests = Call.objects.filter(OPEN, SENT, target=caller.agent, test=True, hosted=False) if uses_own_key else None
    if tests is not None and any(not route.sandbox for route in tests.values_list("route", flat=True)):
        words = (
            f"{caller.address} is serving a test call, so a call with its own key could be part of that test. "
            "Use the call's token, or state test as true or false."
        )
        raise invalid(words, "test")
