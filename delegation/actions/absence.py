"""Marking a member as away, and passing their questions to a deputy."""

from datetime import date

from django.db import transaction

from accounts import access as accounts
from accounts import audit, notices
from accounts.models import Membership, Role
from accounts.principals import Principal
from delegation import access
from delegation.actions import approval_tiers
from delegation.engine import asking_people
from delegation.engine.locking import locked
from marketplace.lib.errors import invalid
from marketplace.lib.text import time_zones


@transaction.atomic
def set_away(actor: Principal, membership: Membership, *, until: date | None, deputy: str | None = None) -> None:
    """Marks a member as away through that day, or with None as back. Their deputy gets the open questions too."""
    if actor.agent or (membership.user, membership.organization_id) != (actor.user, actor.organization.pk):
        actor.must_manage(membership.organization_id)
    stand_in = None
    if until is not None:
        if not deputy:
            raise invalid("Name a deputy.", "deputy")
        if until < time_zones.today(actor.user.time_zone if actor.user else None) and not actor.is_command_line:
            raise invalid("Give today's date, or a later one.", "until")
        stand_in = accounts.acting_member(actor, deputy, "deputy")
        _check_no_circle(membership, stand_in)
    may_sign = bool(stand_in) and (actor.user == membership.user or actor.role == Role.OWNER)
    if (membership.away_until, membership.deputy) == (until, stand_in) and may_sign <= membership.deputy_may_sign:
        return
    membership.away_until, membership.deputy, membership.deputy_may_sign = until, stand_in, may_sign
    membership.save(update_fields=["away_until", "deputy", "deputy_may_sign"])
    approval_tiers.update_open_approvals(membership.organization)
    detail = {"until": str(until), "deputy": stand_in.user.email} if stand_in else {}
    audit.record(actor, "member.away" if until else "member.back", membership.user.email, **detail)
    if stand_in:
        text = f"{membership.user.email} is away until {until}, and their questions come to you too."
        notices.tell_person(actor, stand_in.user, f"You stand in for {membership.user.email}", text, "/inbox/")
    hops = access.hops_reaching(Principal.person(membership)).filter(open=True).select_related("question")
    for hop in hops if stand_in else []:
        with locked(hop.question.root_id) as chain:
            if (question := chain.question(hop.question_id)).is_open:
                asking_people.stand_in(chain, question, hop, membership)


def _check_no_circle(membership: Membership, deputy: Membership) -> None:
    if deputy == membership:
        raise invalid("Nobody can be their own deputy.", "deputy")
    seen: set[Membership] = set()
    each: Membership | None = deputy
    while each and each.is_away and each not in seen:
        seen.add(each)
        if each.deputy == membership:
            detail = f"{each.user.email} is away and names {membership.user.email} as deputy. Choose someone else."
            raise invalid(detail, "deputy")
        each = each.deputy
