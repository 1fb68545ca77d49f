"""What whoever runs the site may do to an organization. Each leaves an entry in that organization's audit log."""

from django.db import transaction
from django.db.models import Q

from accounts import notices, revoking
from accounts.models import Organization, User
from delegation.actions.following import end_calls
from delegation.models import Call
from drivethru import signals
from drivethru.actions import buyers, listings
from drivethru.models import Listing
from marketplace.lib.errors import Refusal


def _must_be_staff(user: User) -> None:
    if not (user.is_staff and user.is_active):
        raise Refusal("forbidden", "Only the site's staff can do that.")


def _record(staff: User, organization: Organization, action: str, subject: object) -> None:
    organization.audit.create(actor=f"site staff ({staff.email})", action=action, subject=str(subject))


@transaction.atomic
def set_taken_down(staff: User, listing: Listing, taken_down: bool) -> bool:
    """The publisher cannot undo this. Returns whether anything changed."""
    _must_be_staff(staff)
    if not Listing.objects.filter(pk=listing.pk, taken_down=not taken_down).update(taken_down=taken_down):
        return False
    agent = listing.agent
    _record(staff, agent.organization, "listing.taken_down" if taken_down else "listing.restored", agent)
    if taken_down:
        text = f"The site's staff took down the listing of {agent}. Other organizations cannot find or call it."
        notices.raise_notice(agent, "taken_down", agent, text, agent.get_absolute_url())
        signals.cut_off.send(None, target=agent, organization=None)
    else:
        notices.clear(agent, "taken_down", agent)
    listings.offer_changed(agent)
    return True


@transaction.atomic
def set_suspended(staff: User, organization: Organization, suspended: bool) -> bool:
    """Stops its people, keys, listings and open calls, and deletes nothing. Returns whether anything changed."""
    _must_be_staff(staff)
    if not Organization.objects.filter(pk=organization.pk, suspended=not suspended).update(suspended=suspended):
        return False
    _record(staff, organization, "organization.suspended" if suspended else "organization.reinstated", organization)
    if suspended:
        theirs = Call.objects.filter(Q(caller_org=organization) | Q(target__organization=organization))
        end_calls(theirs, f"{organization} is no longer available.")
        revoking.recheck(organization.pk)
        text = f"The site's staff have suspended {organization.name}. Its people, keys and listings have stopped."
        notices.raise_notice(organization, "suspended", "", text, "/")
    else:
        notices.clear(organization, "suspended", "")
    for agent in organization.agents.filter(deleted=False):
        buyers.tell(agent)
    return True
