"""Connecting an agent to a colleague, and disconnecting it."""

from django.db import transaction

from accounts import audit, notices
from accounts.models import Agent
from accounts.principals import Principal
from delegation.models import Connection
from drivethru import sandboxes, signals
from drivethru.actions import listings
from marketplace.lib.errors import invalid


def check(address: str, colleague: str) -> None:
    if colleague.partition("/")[0] != address.partition("/")[0]:
        raise invalid(
            f"{colleague} is not a colleague. To reach another organization, bind to its drive-thru.", "agent"
        )
    if colleague == address:
        raise invalid(f"{address} cannot be connected to itself.", "agent")


@transaction.atomic
def connect(
    actor: Principal,
    agent: Agent,
    colleague: Agent,
    *,
    guidance: str | None = None,
    chat_tools: list[str] | None = None,
    covered_by: list[str] | None = None,
) -> Connection:
    """Whatever is None keeps its value."""
    actor.must_manage(agent.organization_id)
    check(agent.address, colleague.address)
    pair = {"agent": agent, "target": colleague}
    connection = Connection.objects.filter(**pair).first() or Connection(**pair)
    values = {
        "guidance": guidance and guidance.strip(),
        "chat_tools": chat_tools and listings.own_names(colleague, chat_tools, "chat_tools"),
        "covered_by": covered_by and listings.own_names(agent, covered_by, "covered_by"),
    }
    if audit.change(actor, "connection.set", f"{agent} to {colleague}", connection, **values):
        signals.access_narrowed.send(None, target=colleague)
    return connection


def sandbox_warnings(agent: Agent) -> list[str]:
    """Warns about connected colleagues that have no sandbox, since a test at this agent calls them too."""
    wired = Connection.objects.filter(agent=agent, target__deleted=False, target__sandbox=None).select_related("target")
    lacking = (
        ", ".join(each.target.address for each in wired if sandboxes.gaps(each.target)) if agent.sandbox_id else ""
    )
    words = f"Under a test at {agent}, its calls to {lacking} can only read. Give each a sandbox of its own."
    return [words] if lacking else []


def add_cover(actor: Principal, connection: Connection, capability: str) -> None:
    connect(actor, connection.agent, connection.target, covered_by=[*connection.covered_by, capability])


@transaction.atomic
def disconnect(actor: Principal, connection: Connection) -> None:
    actor.must_manage(connection.agent.organization_id)
    audit.record(actor, "connection.removed", f"{connection.agent} to {connection.target}")
    notices.clear(connection.agent, "unavailable", connection.target)
    connection.delete()
    signals.access_narrowed.send(None, target=connection.target)
