"""An approval that falls under a tier: whom it goes to, and the signatures that it collects.

Who may sign is worked out again before each signature, and whenever a tier, a member or an absence changes.
"""

from typing import Any

from django.utils import timezone
from django.utils.text import get_text_list

from accounts.models import Membership
from accounts.principals import Principal
from delegation.engine import asking_people, decision_records
from delegation.engine.chain import Chain
from delegation.models import Call, Hop, Question
from delegation.money import tiers
from delegation.serializers.questions import moment
from drivethru.protocol.money import Price
from marketplace.lib.errors import Refusal

Signer = dict[str, Any]
"""The `user` id and `email` of a person, and the `seat` and `seat_email` of the approver in whose place they sign."""


def requester_ids(chain: Chain, call: Call) -> set[int]:
    """The users who asked for this call: by making it or one above it, by operating its agent, or by a schedule."""
    above = (call, *chain.ancestors(call))
    return {user_id for each in above for user_id in (each.caller_user_id, each.run_by_id) if user_id}


def bring_to_people(chain: Chain, question: Question) -> None:
    """Brings an open approval or claim to those who can decide it now. It changes nothing if they have it already."""
    call, before = chain.call(question.call_id), question.signing
    price = Price(**question.price) if question.price else None
    required = tiers.requirement(call, price) if question.gate == "caller" else None
    signing = _signing(required, requester_ids(chain, call), before) if required else None
    if signing != before:
        others = [each for each in question.objections if not each.startswith(Question.TIER)]
        chain.set_question(question, signing=signing, objections=others + (required.names if required else []))
        chain.moved(question)
        _close_hops_of_those_who_cannot_sign(chain, question)
    if signing:
        _bring_to_signers(chain, question, call, is_new=not before)
    elif before or not chain.hops(question):
        asking_people.ask_side(chain, question, call.caller_agent if question.gate == "caller" else call.target, call)


def _signer(person: Membership, seat: Membership) -> Signer:
    return {"user": person.user_id, "email": person.user.email, "seat": seat.user_id, "seat_email": seat.user.email}


def _signing(required: tiers.Requirement, requesters: set[int], before: dict[str, Any] | None) -> dict[str, Any]:
    tier, found = required.tier, tiers.signers(required.tier, requesters)
    seats = {each.user_id for each in found.members}
    members = Membership.objects.filter(organization=tier.organization_id, user__is_active=True)
    given = [each for each in (before["signed"] if before else []) if each["seat"] in seats]
    signed = [each for each in given if each["user"] in seats or members.filter(user=each["user"]).exists()]
    free = [each for each in found.members if each.user_id not in {one["seat"] for one in signed}]
    deputies = [(each.deputy, each) for each in free if each.is_away and each.deputy and each.deputy_may_sign]
    able: dict[int, Signer] = {}
    for person, seat in [*((each, each) for each in free), *deputies]:
        if person.user_id not in {*requesters, *(each["user"] for each in signed)}:
            able.setdefault(person.user_id, _signer(person, seat))
    return {
        "tier": str(tier),
        "reason": required.reason,
        "needs": tier.needs,
        "signed": signed,
        # If a tier was lowered to the signatures that it has, one more press by anyone who may sign sends it.
        "can_sign": [*able.values(), *(signed if len(signed) >= tier.needs else [])],
        "owners_stand_in": found.owners_stand_in,
        "left_out": [each.user.email for each in found.left_out],
        "too_few": tiers.why_too_few(tier, found),
    }


def _close_hops_of_those_who_cannot_sign(chain: Chain, question: Question) -> None:
    """It is in a person's inbox just while they can sign. The owners and admins keep it, once they were called in."""
    signing = question.signing or {"signed": [], "can_sign": []}
    able, signed = ({each["user"] for each in signing[key]} for key in ("can_sign", "signed"))
    for hop in (each for each in chain.hops(question) if each.kind in (Hop.PERSON, Hop.CONTACTS)):
        if (is_open := hop.kind == Hop.PERSON and hop.user_id in able) != hop.open:
            hop.open, hop.outcome = is_open, "" if is_open else "signed" if hop.user_id in signed else "not_needed"
            hop.save(update_fields=["open", "outcome"])


def _bring_to_signers(chain: Chain, question: Question, call: Call, *, is_new: bool) -> None:
    if is_new:
        asking_people.to_approvers(chain, question, call)
    hops = chain.hops(question)
    holder, reached = chain.holder(question), {each.user_id for each in hops if each.kind == Hop.PERSON}
    members = Membership.objects.filter(organization=question.organization_id).select_related("user")
    for signer in (each for each in question.signing["can_sign"] if each["user"] not in reached):
        is_deputy = signer["user"] != signer["seat"]
        cause, note = ("deputy", f"Standing in for {signer['seat_email']}") if is_deputy else ("approver", "")
        asking_people.add_person(chain, question, holder, cause, members.get(user=signer["user"]), note)
    if question.signing["too_few"] and not any(each.cause == "too_few" for each in hops):
        asking_people.add_person(chain, question, holder, "too_few", None)


def check_can_sign(question: Question, user_id: int | None, who: str, code: str = "forbidden") -> Signer:
    """`who` names that person in the refusal."""
    for signer in (each for each in question.signing["can_sign"] if each["user"] == user_id):
        return dict(signer)
    if any(each["user"] == user_id for each in question.signing["signed"]):
        why = f"{who} has signed this already, and a person counts once."
    elif who in question.signing["left_out"]:
        why = f"{who} asked for this order, and whoever asked never signs."
    else:
        why = f"{who} cannot sign for this order, which falls under the tier {question.signing['tier']}."
    able = get_text_list([each["email"] for each in question.signing["can_sign"]], "or")
    raise Refusal(code, f"{why} {question.signing['too_few'] or f'It waits for {able}.'}", field="to")


def sign(chain: Chain, question: Question, actor: Principal, note: str) -> bool:
    """Adds the person's signature. Returns whether the approval now has all that it needs."""
    signer = check_can_sign(question, actor.user.pk if actor.user else None, str(actor.user or actor.address))
    signed = list(question.signing["signed"])
    if signer not in signed:
        signed.append(signer | {"name": actor.address, "at": moment(timezone.now())})
    chain.set_question(question, signing=question.signing | {"signed": signed})
    if len(signed) >= question.signing["needs"]:
        return True
    decision_records.add_signature(chain, question, note)
    for hop in [each for each in chain.hops(question) if each.user_id == signer["user"]][:1] if note else ():
        hop.note = note
        hop.save(update_fields=["note"])
    bring_to_people(chain, question)
    return False
