from django.db import transaction

from accounts import audit
from accounts.models import Agent
from accounts.principals import Principal
from delegation.models import Connection
from marketplace.lib.errors import invalid


@transaction.atomic
def connect(actor: Principal, agent: Agent, colleague: Agent, *, guidance: str | None = None) -> Connection:
    actor.must_manage(agent.organization_id)
    if colleague.organization_id != agent.organization_id:
        raise invalid("A connection joins colleagues. To reach another organization, bind to its drive-thru.", "agent")
    if colleague == agent:
        raise invalid("An agent cannot be connected to itself.", "agent")
    pair = {"agent": agent, "target": colleague}
    connection = Connection.objects.filter(**pair).first() or Connection(**pair)
    audit.change(actor, "connection.set", f"{agent} to {colleague}", connection, guidance=guidance and guidance.strip())
    return connection


@transaction.atomic
def disconnect(actor: Principal, connection: Connection) -> None:
    actor.must_manage(connection.agent.organization_id)
    audit.record(actor, "connection.removed", f"{connection.agent} to {connection.target}")
    connection.delete()
