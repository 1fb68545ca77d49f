"""Creating and renaming an organization, and requiring two-factor sign-in."""

from django.conf import settings
from django.db import transaction

from accounts import access, audit, notices, revocation
from accounts.models import Membership, Organization, Role, User
from accounts.names import clean_name, clean_slug
from accounts.principals import Principal
from marketplace.lib.errors import invalid


def _check_room(owner: User) -> None:
    """Refuses a person who has made too many organizations. Deleted ones count, since their slugs stay taken."""
    User.objects.select_for_update(no_key=True).get(pk=owner.pk)
    if Organization.objects.filter(made_by=owner).count() >= settings.MAX_ORGANIZATIONS:
        words = f"One person can make {settings.MAX_ORGANIZATIONS} organizations on this site, deleted ones included."
        raise invalid(f"{words} Ask whoever runs it if you need more.")


@transaction.atomic
def create_organization(*, slug: str, name: str | None = None, owner: User | None) -> Principal:
    """Creates an organization. Returns its owner as the actor, or the command line if it has no owner."""
    slug = clean_slug(slug)
    if owner:
        _check_room(owner)
    fields = {"name": clean_name(name) or slug, "made_by": owner}
    organization, created = Organization.objects.get_or_create(slug=slug, defaults=fields)
    if not created:
        raise invalid(f"'{slug}' is taken, or once was. Choose another.", "slug")
    actor = Principal.command_line(organization)
    if owner:
        actor = Principal.person(Membership.objects.create(organization=organization, user=owner, role=Role.OWNER))
    audit.record(actor, "organization.created", organization)
    return actor


@transaction.atomic
def rename_organization(actor: Principal, *, name: str | None) -> bool:
    """Renames it. Edges call `listings.rename_publisher` instead, which also renews the search index."""
    actor.must_manage()
    return audit.change(actor, "organization.changed", actor.organization, actor.organization, name=clean_name(name))


@transaction.atomic
def require_two_factor(actor: Principal, required: bool | None) -> None:
    """Turns the requirement on or off, and tells each member who lacks a second factor. None changes nothing."""
    actor.must_manage()
    organization = actor.organization
    if required and actor.user and not (actor.api_key or access.has_second_factor(actor.user.pk)):
        words = "Set up your own two-factor sign-in first, under Your account, so that this does not shut you out."
        raise invalid(words, "require_two_factor")
    if not audit.change(actor, "organization.changed", organization, organization, require_two_factor=required):
        return
    revocation.recheck(organization.pk)
    text = f"{organization.name} now requires two-factor sign-in. Set it up to open its pages again."
    for each in filter(access.lacks_second_factor, organization.memberships.select_related("user")):
        notices.tell_person(actor, each.user, "Set up two-factor sign-in", text, f"/inbox/?as={organization.slug}")
