"""Bringing a question to people."""

from datetime import timedelta
from typing import Any

from django.conf import settings
from django.utils import timezone

from accounts import access
from accounts.models import Agent, Membership
from delegation.engine.chain import Chain
from delegation.models import Call, Hop, Question

_PATIENCE = timedelta(days=1)


def recipients(hop: Hop) -> list[Membership]:
    named = Membership.objects.filter(organization=hop.organization_id, user=hop.user_id or 0).select_related("user")
    found = list(named) if hop.user_id else []
    if hop.kind == Hop.CONTACTS and hop.agent:
        found += access.contacts(hop.agent)
    elif hop.kind == Hop.MANAGERS:
        found += access.managers(hop.organization_id)
    return list(dict.fromkeys(found))


def _bring(chain: Chain, question: Question, **hop: Any) -> None:
    added = chain.add_hop(question, **hop)
    now = timezone.now()
    chain.set_question(
        question,
        held_by_id=None,
        hold_until=None,
        hold_left=None,
        email_at=now + timedelta(seconds=settings.EMAIL_AFTER_SECONDS),
        remind_at=question.remind_at if added.cause else now + _PATIENCE,
    )
    for membership in recipients(added):
        stand_in(chain, question, added, membership)


def to_person(chain: Chain, question: Question, via: Call, asked_by: str) -> None:
    where = {"organization_id": via.caller_org_id, "via": via, "asked_by": asked_by}
    _bring(chain, question, kind=Hop.PERSON, name=via.caller, user_id=via.caller_user_id, **where)


def to_contacts(chain: Chain, question: Question, agent: Agent, via: Call, asked_by: str) -> None:
    root = chain.call(chain.root_id)
    operator = root.caller_user_id if root.caller_agent_id == agent.pk else None
    where = {"organization_id": agent.organization_id, "via": via, "asked_by": asked_by}
    _bring(chain, question, kind=Hop.CONTACTS, name=agent.address, agent=agent, user_id=operator, **where)


def to_approvers(chain: Chain, question: Question, call: Call) -> None:
    where = {"organization_id": question.organization_id, "via": call, "asked_by": question.asked_by}
    _bring(chain, question, kind=Hop.APPROVERS, name=question.organization.slug, agent=call.caller_agent, **where)


def ask_side(chain: Chain, question: Question, agent: Agent | None, call: Call) -> None:
    """Brings an approval or a claim to the contacts of that side's agent, or to the person who made the call.

    If that agent was deleted or is an outside supplier, or that person is no longer an owner or admin, it goes to those
    who are.
    """
    organization_id, asked_by = question.organization_id, question.asked_by
    if agent and not agent.deleted and agent.organization_id == organization_id:
        to_contacts(chain, question, agent, call, asked_by)
    elif agent is None and call.caller_user_id in {each.user_id for each in access.managers(organization_id)}:
        to_person(chain, question, call, asked_by)
    else:
        where = {"organization_id": organization_id, "via": call, "asked_by": asked_by}
        _bring(chain, question, kind=Hop.MANAGERS, name=question.organization.slug, **where)


def add_person(
    chain: Chain, question: Question, hop: Hop, cause: str, person: Membership | None, note: str = ""
) -> None:
    """Brings in one more member of the hop's organization or, with no `person`, its owners and admins."""
    slug = hop.organization.slug
    who = {"kind": Hop.PERSON, "name": f"{slug}/{person.user.email}", "user": person.user} if person else {}
    where = {"organization_id": hop.organization_id, "via_id": hop.via_id, "asked_by": hop.asked_by}
    _bring(chain, question, **(who or {"kind": Hop.MANAGERS, "name": slug}), **where, cause=cause, note=note)


def stand_in(chain: Chain, question: Question, hop: Hop, absent: Membership) -> None:
    if question.signing:
        return  # `signatures` decides which deputies may sign.
    deputy = absent.deputy if absent.is_away else None
    there = {each.user_id for each in chain.hops(question) if each.organization_id == hop.organization_id}
    if deputy and deputy.user_id not in there:
        add_person(chain, question, hop, "deputy", deputy, f"Standing in for {absent.user.email}")
    elif absent.is_away and not deputy and not any(each.kind == Hop.MANAGERS for each in chain.hops(question)):
        add_person(chain, question, hop, "deputy", None, f"Standing in for {absent.user.email}")
