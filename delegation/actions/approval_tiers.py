"""Setting and removing the tiers that say who signs for an organization's orders."""

from collections.abc import Collection

from django.db import transaction
from django.db.models import QuerySet

from accounts import access, audit
from accounts.actions import members as member_actions
from accounts.models import Membership, Organization
from accounts.principals import Principal
from delegation.engine import signatures
from delegation.engine.locking import locked
from delegation.models import ApprovalTier, Hop, Question
from delegation.money import tiers
from drivethru.protocol import money
from marketplace.lib.errors import invalid

MAX_TIERS = 50
PAGE = "/spending/rules/"


def of(actor: Principal) -> QuerySet[ApprovalTier]:
    return tiers.of(actor.organization.pk).prefetch_related("approvers__user").order_by("id")


def find(actor: Principal, over: str, currency: str) -> ApprovalTier | None:
    return of(actor).filter(over=money.written(over, currency), currency=currency).first()


def check_needs(name: str, needs: int, listed: int) -> None:
    if not listed:
        raise invalid(f"The tier {name} lists no approvers. Name at least one.", "approvers")
    if needs > listed:
        raise invalid(f"The tier {name} needs {needs} signatures, and lists only {listed} who could give one.", "needs")


@transaction.atomic
def save_tier(
    actor: Principal,
    over: str,
    currency: str,
    *,
    approvers: Collection[str] | None = None,
    needs: int | None = None,
    tier: ApprovalTier | None = None,
    invited: Collection[str] = (),
) -> ApprovalTier:
    """Adds the tier, or changes the one with this threshold. Pass `tier` to change its threshold too.

    Whatever is None keeps its value. Approvers who are only `invited` so far are counted, and left out.
    """
    actor.must_manage()
    same = find(actor, over, currency)
    if tier and same and same != tier:
        raise invalid(f"There is a tier {same} already. Edit that one, or give another amount.", "over")
    earlier = of(actor).get(pk=tier.pk) if tier else same
    saved = ApprovalTier(pk=earlier.pk if earlier else None, organization=actor.organization, currency=currency)
    saved.over, saved.needs = money.written(over, currency), needs or (earlier.needs if earlier else 1)
    emails = sorted(set(map(access.normal, (earlier.emails if earlier else []) if approvers is None else approvers)))
    joined = [each for each in emails if each not in invited]
    if earlier and (str(saved), saved.needs, joined) == (str(earlier), earlier.needs, earlier.emails):
        return earlier
    actor.must_own()
    members = [access.acting_member(actor, each, "approvers") for each in joined]
    check_needs(str(saved), saved.needs, len(emails))
    if not earlier and of(actor).count() >= MAX_TIERS:
        raise invalid(f"An organization has at most {MAX_TIERS} tiers.", "over")
    replaced = earlier or tiers.applying(list(of(actor)), tiers.just_over(saved.threshold, currency))
    saved.save()
    saved.approvers.set(members)
    audit.record(actor, "tier.saved", saved.in_words, **({"was": earlier.in_words} if earlier else {}))
    was = f" It was: {earlier.in_words}." if earlier else ""
    _tell(actor, f"{_name(actor)} has set a tier. {saved.in_words}.{was}", [*members, *_approvers(replaced)])
    return saved


@transaction.atomic
def remove_tier(actor: Principal, tier: ApprovalTier) -> None:
    actor.must_manage(tier.organization_id)
    actor.must_own()
    words, approvers = tier.in_words, _approvers(tier)
    audit.record(actor, "tier.removed", words)
    ApprovalTier.objects.filter(pk=tier.pk).delete()
    _tell(actor, f"{_name(actor)} has removed a tier. It was: {words}.", approvers)


def _name(actor: Principal) -> str:
    return actor.user.email if actor.user else "The command line"


def _approvers(tier: ApprovalTier | None) -> list[Membership]:
    return list(tier.approvers.all()) if tier else []


def _tell(actor: Principal, text: str, approvers: list[Membership]) -> None:
    member_actions.tell_of_tier_change(actor, approvers, text)
    update_open_approvals(actor.organization, of_every_kind=True)


def update_open_approvals(organization: Organization, *, of_every_kind: bool = False) -> None:
    """Brings the open approvals under a tier to those who can sign now. After a tier's change, any could be one."""
    waiting = Hop.objects.filter(organization=organization, open=True).values("question")
    ours = Question.objects.filter(pk__in=waiting, organization=organization, gate="caller").order_by("root_id", "id")
    for question_id, root_id in (ours if of_every_kind else ours.exclude(signing=None)).values_list("pk", "root_id"):
        with locked(root_id) as chain:
            if (question := chain.question(question_id)).is_open:
                signatures.bring_to_people(chain, question)
