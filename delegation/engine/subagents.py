"""A subagent's run is a call from an agent to itself. It passes no gate, since all that it does is a call too."""

from dataclasses import replace
from datetime import timedelta
from typing import Any

from django.conf import settings
from django.db.models import Q, QuerySet
from django.utils import timezone

from accounts.principals import Principal
from delegation import policy
from delegation.engine import transitions
from delegation.engine.chain import Chain
from delegation.models import SUBAGENTS, Call, Conversation
from marketplace.lib.database import fast_queries
from marketplace.lib.ids import new_id
from marketplace.lib.text import jsonio


def start(chain: Chain, parent: Call, subagent: dict[str, Any], message: str) -> Call:
    """Starts a subagent's run, as that subagent is defined now, on behalf of whomever its parent serves."""
    agent, key = parent.target, Principal.of_agent(parent.target).key
    shared = ("root_id", "root_conversation_id", "depth", "target_address", "outsider", "outsider_org_id", "test")
    call = fast_queries.new(
        Call,
        id=new_id(),
        **{
            name: getattr(parent, name)
            for name in (*shared, "trace", "revision", "variant", "experiment_id", "expires_at")
        },
        scope=parent.conversation_id,
        parent_id=parent.pk,
        parent_org_id=parent.caller_org_id,
        lineage=[*parent.lineage, str(parent.pk)],
        caller=agent.address,
        caller_key=key,
        caller_org=agent.organization,
        caller_agent=agent,
        target=agent,
        target_org=agent.organization,
        verified=True,
        acting_for=parent.outsider,
        capability=f"subagent:{subagent['name']}",
        message=message,
        request_digest=jsonio.digest([subagent["name"], message]),
        effect="read",
        hosted=True,
        route=replace(parent.route, consulted={}, after_hooks=[], subagent=subagent),
        deadline=timezone.now() + timedelta(seconds=settings.CALL_TIMEOUT_SECONDS),
    )
    policy.check_chain(call, chain.ancestors(call))
    about = {"caller_key": key, "caller_org_id": agent.organization_id, "scope": call.scope, "test": call.test}
    call.conversation = fast_queries.insert(fast_queries.new(Conversation, **about, target=agent, channel="agent"))
    chain.add(call)
    transitions.make_ready(chain, call)
    return call


def calls_made_in(turns: QuerySet[Call]) -> QuerySet[Call]:
    """What a hosted agent called in these turns, by itself or through its subagents."""
    near = Call.objects.filter(root_id__in=turns.values("root_id"))
    runs = near.filter(SUBAGENTS, parent_id__in=turns.values("pk"))
    return near.filter(Q(parent_id__in=turns.values("pk")) | Q(parent_id__in=runs.values("pk")))
