from django.db import transaction

from accounts import audit
from accounts.models import Membership, Organization, Role, User
from accounts.names import clean_name, clean_slug
from accounts.principals import Principal
from marketplace.lib.errors import invalid


@transaction.atomic
def create_organization(*, slug: str, name: str | None = None, owner: User | None) -> Principal:
    """Returns its owner, or the command line if it has none yet."""
    slug = clean_slug(slug)
    organization, created = Organization.objects.get_or_create(slug=slug, defaults={"name": clean_name(name) or slug})
    if not created:
        raise invalid(f"'{slug}' is taken, or once was. Choose another.", "slug")
    actor = Principal.command_line(organization)
    if owner:
        actor = Principal.person(Membership.objects.create(organization=organization, user=owner, role=Role.OWNER))
    audit.record(actor, "organization.created", organization)
    return actor


@transaction.atomic
def rename_organization(actor: Principal, *, name: str | None) -> bool:
    """Edges call `listings.rename_publisher`, which also renews the search index."""
    actor.must_manage()
    return audit.change(actor, "organization.changed", actor.organization, actor.organization, name=clean_name(name))
