"""Which calls and questions a reader may see. An id becomes a row only here, and hidden reads as missing."""

from uuid import UUID

from django.db.models import Q, QuerySet

from accounts import access as accounts
from accounts.models import Agent
from accounts.principals import Principal
from delegation import policy
from delegation.models import (
    ENDED_BADLY,
    OPEN,
    SENT,
    Call,
    Conversation,
    Firing,
    Hop,
    OrderUpdate,
    Question,
    Side,
    Status,
    erased_by,
    reference_key,
)
from drivethru import grants
from drivethru.models import Preference
from marketplace.lib.database import fast_queries
from marketplace.lib.errors import Refusal, not_found
from marketplace.lib.ids import parse_id


def _within_reach(reader: Principal) -> QuerySet[Call]:
    """Limits calls to tests if the reader has a test key."""
    return Call.objects.filter(test=True) if reader.test else Call.objects.all()


def _is_within_reach(reader: Principal, call: Call) -> bool:
    return call.test or not reader.test


def own_calls(reader: Principal) -> QuerySet[Call]:
    """The calls that the reader made. A call token has only those under its own conversation."""
    made = _within_reach(reader).filter(caller_key=reader.key)
    return made.filter(scope=reader.scope) if reader.scope else made


def calls(reader: Principal) -> QuerySet[Call]:
    if reader.agent is None:
        return _within_reach(reader).filter(Q(caller_org=reader.organization) | Q(target_org=reader.organization))
    if reader.scope:
        served = Q(SENT, conversation=reader.scope)
        return Call.objects.filter(served | Q(scope=reader.scope, caller_key=reader.key))
    return own_calls(reader)


def in_chains(reader: Principal, root_ids: list[UUID]) -> Q:
    """Matches the calls of these chains, and those that the reader's own organization's hooks have made about them."""
    runs = Firing.objects.filter(subject__root_id__in=root_ids, agent__organization=reader.organization)
    return Q(root_id__in=[*root_ids, *runs.exclude(call=None).values_list("call", flat=True)])


def with_status(*statuses: str) -> Q:
    """Filters calls by status, in a way that lets the database use its small indexes of open and failed calls."""
    among = Q(status__in=statuses) if statuses[1:] else Q(status=statuses[0])
    if statuses[0] in (Status.RUNNING, Status.INPUT_REQUIRED):
        return among & Q(pk__in=Call.objects.filter(OPEN).values("pk"))
    return among if statuses[0] == Status.COMPLETED else among & ENDED_BADLY


def with_reference(reader: Principal, reference: str) -> Q:
    """Matches calls by their whole order number, in any letter case."""
    return Q(reference_key=reference_key(reference) or "") & ~erased_by(reader.organization.pk)


def with_part_of_reference(reader: Principal, part: str) -> Q:
    return Q(reference__icontains=part) & ~erased_by(reader.organization.pk)


def naming(column: str, who: str) -> Q:
    """Matches rows whose column holds that address or, for an organization's slug, any address in it."""
    who = accounts.normal(who)
    return Q(**{column: who}) | Q(**{f"{column}__startswith": f"{who}/"})


def made_by(reader: Principal, who: str) -> Q:
    """Matches calls by their caller as the reader sees it.

    Another organization's person is seen as that organization.
    """
    return naming("caller", who) & (Q(caller_org=reader.organization) if "@" in who else Q())


def on_behalf_of(reader: Principal, who: str) -> Q:
    """Matches the calls made by or for an outsider, including those to the reader's own suppliers."""
    return naming("outsider", who) | (naming("acting_for", who) & Q(caller_org=reader.organization))


def newest(reader: Principal, among: Q, before: UUID | None, count: int) -> list[UUID]:
    """The ids of the newest such calls. Each side has a query, which walks its own index and stops after a page."""
    sides = [_within_reach(reader).filter(**{side: reader.organization}) for side in ("caller_org", "target_org")]
    among &= Q(pk__lt=before) if before else Q()
    found = (each.filter(among).order_by("-id") for each in ([calls(reader)] if reader.agent else sides))
    return sorted({pk for each in found for pk in each.values_list("pk", flat=True)[:count]}, reverse=True)[:count]


def sees(reader: Principal, call: Call) -> bool:
    """Whether the reader may see this call. It is the same rule as `calls`, for a row that is loaded already."""
    if reader.agent is None:
        return call.is_seen_by(reader.organization.pk) and _is_within_reach(reader, call)
    return made(reader, call) or (call.conversation_id == reader.scope and call.sent)


def made(reader: Principal, call: Call) -> bool:
    return call.caller_key == reader.key and reader.scope in (None, call.scope) and _is_within_reach(reader, call)


def call(reader: Principal, call_id: str | UUID) -> Call:
    for found in fast_queries.every(Call, pk=parse_id(call_id, "call")):
        if sees(reader, found):
            return found.seen_by(reader.organization.pk)
    raise not_found("call")


def serves(reader: Principal, call: Call) -> bool:
    """Whether the reader speaks for the serving side. A call token does so only in its own conversation."""
    if not _is_within_reach(reader, call):
        return False
    if reader.agent is None:
        records_it = call.sent and call.caller_org_id == reader.organization.pk and call.is_recorded_by_buyer
        return reader.manages and (call.target_org_id == reader.organization.pk or records_it)
    return call.sent and reader.agent.pk == call.target_id and reader.scope in (None, call.conversation_id)


def may_settle(reader: Principal, call: Call) -> bool:
    """Whether the reader may say if an order was placed. That is the seller or, for an order that no seller on this
    site can see, the buyer.
    """
    is_unseen = call.target_org_id is None or call.is_to_outside_supplier
    return serves(reader, call) or (is_unseen and reader.manages and sees(reader, call))


def side_of(reader: Principal, call: Call) -> Side | None:
    """The side of an order for which the reader speaks. Within one organization, an owner speaks for the seller."""
    if serves(reader, call):
        return Side.SERVING
    if reader.agent:
        return Side.CALLING if made(reader, call) else None
    buys = reader.manages and call.caller_org_id == reader.organization.pk and _is_within_reach(reader, call)
    return Side.CALLING if buys and not call.is_on_another_site(Side.CALLING) else None


def updates_from_other_side(reader: Principal) -> QuerySet[OrderUpdate]:
    """Sellers' updates to the calls that the reader made, and buyers' updates to those that it `serves`."""
    bought, sold = Q(side=Side.SERVING, call__caller_key=reader.key), Q(side=Side.CALLING)
    sold &= Q(call__target=reader.agent) if reader.agent else Q(call__target_org=reader.organization)
    if reader.scope:
        bought, sold = bought & Q(call__scope=reader.scope), sold & Q(call__conversation=reader.scope)
    found = OrderUpdate.objects.filter(bought | sold if reader.agent or reader.manages else bought)
    return found.filter(call__test=True) if reader.test else found


def order(reader: Principal, call_id: str | UUID) -> Call:
    """Like `call`, and also for the serving agent's own key, which may add to a call that it may not read."""
    for found in fast_queries.every(Call, pk=parse_id(call_id, "call")):
        if sees(reader, found) or serves(reader, found):
            return found.seen_by(reader.organization.pk)
    raise not_found("call")


def may_cancel(reader: Principal, call: Call) -> bool:
    return not reader.only_reads and (
        made(reader, call) or (reader.manages and call.is_seen_by(reader.organization.pk))
    )


def conversation(reader: Principal, conversation_id: str | UUID) -> Conversation:
    found = Conversation.objects.filter(pk=parse_id(conversation_id, "conversation")).first()
    if found is None or not calls(reader).filter(conversation=found).exists():
        raise not_found("conversation")
    return found


def hops_reaching(reader: Principal) -> QuerySet[Hop]:
    """The hops by which questions, open or closed, came to the reader."""
    hops = Hop.objects.filter(organization=reader.organization).exclude(outcome="skipped").order_by()
    hops = hops.filter(via__test=True) if reader.test else hops
    if reader.agent:
        mine = hops.filter(kind=Hop.AGENT, agent=reader.agent)
        return mine.filter(via__scope=reader.scope) if reader.scope else mine
    personal = Q(user=reader.user) | Q(kind=Hop.CONTACTS, agent__in=accounts.answered_for(reader).values("pk"))
    return hops.filter(personal | Q(kind=Hop.MANAGERS) if reader.manages else personal)


def hops_shown_on_calls() -> QuerySet[Hop]:
    """The hops by which an open question has reached the caller of a call. An approval is never shown that way."""
    reached = Hop.objects.filter(open=True, cause="", kind__in=[Hop.AGENT, Hop.PERSON], question__gate="")
    return reached.exclude(outcome="skipped")


def inbox(reader: Principal) -> QuerySet[Question]:
    """The open questions that have reached the reader, oldest first."""
    return Question.objects.filter(pk__in=hops_reaching(reader).filter(open=True).values("question")).order_by("id")


def closed_inbox(reader: Principal) -> QuerySet[Question]:
    return Question.objects.filter(pk__in=hops_reaching(reader).filter(open=False).values("question")).order_by("-id")


def questions(reader: Principal) -> QuerySet[Question]:
    """A person sees all that their organization asked or was asked; an agent, what reached it or what it asked."""
    if reader.agent is None:
        came = Hop.objects.filter(organization=reader.organization).values("question")
        ours = Question.objects.filter(Q(organization=reader.organization) | Q(pk__in=came))
        return ours.filter(call__test=True) if reader.test else ours
    reached = Q(pk__in=hops_reaching(reader).values("question"))
    return Question.objects.filter(reached | Q(call__conversation=reader.scope, gate="") if reader.scope else reached)


def question(reader: Principal, question_id: str | UUID) -> Question:
    for found in Question.objects.filter(pk=parse_id(question_id, "question")).select_related("call"):
        if reader.agent is None:
            seen = found.organization_id == reader.organization.pk
            seen = seen or found.hops.filter(organization=reader.organization).exists()
        else:
            seen = found.call.conversation_id == reader.scope and not found.gate
            seen = seen or hops_reaching(reader).filter(question=found).exists()
        if seen and _is_within_reach(reader, found.call):
            return found.seen_by(reader.organization.pk)
    raise not_found("question")


def answering_hop(reader: Principal, question: Question) -> Hop | None:
    """The hop that entitles the reader to answer: their own or, for an owner or admin, any in their organization."""
    hops = Hop.objects.filter(organization=reader.organization) if reader.manages else hops_reaching(reader)
    return hops.filter(question=question).order_by("-number").first()


def may_forward(reader: Principal, holder: Hop) -> bool:
    """A question can be forwarded only while it waits for a person of the reader's organization."""
    return holder.kind != Hop.AGENT and holder.organization_id == reader.organization.pk


def agent_with_preferences(reader: Principal, address: str) -> Agent:
    """An agent whose preferences about the reader's organization they may read."""
    try:
        return policy.grant(reader, address).target
    except Refusal:
        if reader.agent:
            raise
    # People keep this right after the grant has gone.
    kept = Preference.objects.filter(customer=reader.organization, agent__address=accounts.normal(address)).first()
    return kept.agent if kept else grants.visible_offer(address, reader.organization).listing.agent
