"""Reports, and what whoever runs the site may do to an organization, which leaves an entry in its audit log."""

from django.core.mail import send_mail
from django.db import transaction
from django.db.models import Q

from accounts import notices, revocation
from accounts.models import Organization, User
from delegation.actions.signal_handlers import end_calls
from delegation.models import Call
from drivethru import signals
from drivethru.actions import buyer_notices, offer_changes
from drivethru.models import Listing, Report
from marketplace.lib.errors import Refusal, invalid
from marketplace.lib.text import links

_MOST_OPEN_REPORTS, _MOST_CHARACTERS = 20, 10_000


def _must_be_staff(user: User) -> None:
    if not (user.is_staff and user.is_active):
        raise Refusal("forbidden", "Only the site's staff can do that.")


def _record(staff: User, organization: Organization, action: str, subject: object) -> None:
    organization.audit.create(actor=f"site staff ({staff.email})", action=action, subject=str(subject))


@transaction.atomic
def report(reporter: User, listing: Listing, *, reason: str, details: str) -> None:
    """Reports a listing to the site's staff.

    A second report is added to their open one. The publisher is never told who sent it.
    """
    waiting = Report.objects.filter(status=Report.Status.OPEN)
    if waiting.filter(reporter=reporter).exclude(agent=listing.pk).count() >= _MOST_OPEN_REPORTS:
        raise invalid(f"You have {_MOST_OPEN_REPORTS} reports that the staff have yet to read. Wait for those.")
    is_first = not waiting.filter(agent=listing.pk).exists()
    earlier = waiting.filter(agent=listing.pk, reporter=reporter).values_list("details", flat=True)
    if len(details := "\n\n".join(filter(None, dict.fromkeys([*earlier, details])))) > _MOST_CHARACTERS:
        raise invalid("Your open report about this listing is full. Wait for the staff to read it.", "details")
    waiting.update_or_create(agent=listing.agent, reporter=reporter, defaults={"reason": reason, "details": details})
    staff = list(User.objects.filter(is_staff=True, is_active=True).values_list("email", flat=True))
    if is_first and staff:
        queue = links.absolute("/admin/drivethru/report/")
        send_mail("A listing was reported", f"{listing} was reported.\n\n{queue}", None, staff)


@transaction.atomic
def close_report(staff: User, closing: Report, takes_down: bool) -> bool:
    """Closes a report, and every other about the listing if it is taken down. Returns whether this one was open."""
    _must_be_staff(staff)
    still_open = Report.objects.filter(pk=closing.pk, status=Report.Status.OPEN)
    if not still_open.update(status=_closed_as(takes_down), closed_by=staff.email):
        return False
    for listing in Listing.objects.filter(pk=closing.agent_id) if takes_down else ():
        set_taken_down(staff, listing, True)
    return True


def _closed_as(is_taken_down: bool) -> str:
    return Report.Status.TAKEN_DOWN if is_taken_down else Report.Status.DISMISSED


@transaction.atomic
def set_taken_down(staff: User, listing: Listing, taken_down: bool) -> bool:
    """Takes a listing down or restores it, which only staff can do. Returns whether anything changed."""
    _must_be_staff(staff)
    if not Listing.objects.filter(pk=listing.pk, taken_down=not taken_down).update(taken_down=taken_down):
        return False
    agent = listing.agent
    _record(staff, agent.organization, "listing.taken_down" if taken_down else "listing.restored", agent)
    if taken_down:
        text = f"The site's staff took down the listing of {agent}. Other organizations cannot find or call it."
        notices.alert(agent, "taken_down", agent, text, agent.get_absolute_url())
        signals.access_ended.send(None, target=agent, organization=None)
        reports = Report.objects.filter(agent=agent, status=Report.Status.OPEN)
        reports.update(status=Report.Status.TAKEN_DOWN, closed_by=staff.email)
    else:
        text = f"The site's staff have restored the listing of {agent}."
        notices.recover(agent, "taken_down", agent, text, agent.get_absolute_url())
    offer_changes.announce(agent)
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
        revocation.recheck(organization.pk)
        text = f"The site's staff have suspended {organization.name}. Its people, keys and listings have stopped."
        notices.alert(organization, "suspended", "", text, "/")
    else:
        text = f"The site's staff have restored {organization.name}. Its people, keys and listings work again."
        notices.recover(organization, "suspended", "", text, "/")
    for agent in organization.agents.filter(deleted=False):
        buyer_notices.tell(agent)
    return True
