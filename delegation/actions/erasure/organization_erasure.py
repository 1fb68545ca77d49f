"""Erasing what only a deleted organization could read."""

from django.db.models import Q

from accounts.models import Organization
from delegation.actions.erasure.call_erasure import UNFINISHED, CallEraser
from delegation.models import Call, Charge, Decision, Spend
from marketplace.lib.database import async_db, batches


def erase_deleted_organizations() -> None:
    """Finishes erasing each deleted organization. One with a call that is still open is tried again later."""
    for organization in Organization.objects.filter(deleted=True, is_emptied=False):
        erase_organization(organization)


def erase_organization(organization: Organization) -> None:
    theirs = Call.objects.filter(Q(caller_org=organization) | Q(target_org=organization))
    has_unfinished, blanking = theirs.filter(UNFINISHED).exists(), CallEraser(organization)
    if has_unfinished and not organization.audit.exclude(action="organization.deleted").exists():
        return  # Its audit log goes last, so the rest is done already.
    with async_db.outside_the_pool():
        blanking.calls(theirs.exclude(UNFINISHED))
        blanking.charges(Charge.objects.filter(Q(buyer=organization) | Q(seller=organization)))
        for rows in (
            Decision.objects.filter(organization=organization),
            Spend.objects.filter(agent__organization=organization),
            organization.notices.all(),
            organization.audit.exclude(action="organization.deleted"),
        ):
            for batch in batches.of(rows):
                batch.delete()
    Organization.objects.filter(pk=organization.pk).update(is_emptied=not has_unfinished)
    async_db.empty_write_ahead_log()
