"""Creating an agent, and changing its name, its people and its plain settings."""

from django.db import transaction

from accounts import access, audit, notices
from accounts.actions import oauth_clients
from accounts.models import Agent, Discovery
from accounts.names import clean_name, clean_slug
from accounts.principals import Principal
from marketplace.lib.errors import invalid

MAX_HOLD_SECONDS = 30 * 86_400


@transaction.atomic
def create_agent(actor: Principal, *, slug: str, name: str | None = None) -> Agent:
    actor.must_manage()
    slug = clean_slug(slug)
    fields = {"organization": actor.organization, "slug": slug, "name": clean_name(name) or slug}
    agent, created = Agent.objects.get_or_create(address=f"{actor.organization.slug}/{slug}", defaults=fields)
    if not created:
        raise invalid(f"'{slug}' is taken, or once was: an address is never reused. Choose another.", "slug")
    audit.record(actor, "agent.created", agent)
    return agent


@transaction.atomic
def update_agent(
    actor: Principal,
    agent: Agent,
    *,
    name: str | None = None,
    description: str | None = None,
    instructions: str | None = None,
    hold_seconds: float | None = None,
    open_discovery: str | None = None,
    contacts: list[str] | None = None,
    operators: list[str] | None = None,
) -> None:
    """Whatever is None keeps its value. `contacts` and `operators` are members' emails."""
    actor.must_manage(agent.organization_id)
    if hold_seconds is not None and not 0 <= hold_seconds <= MAX_HOLD_SECONDS:
        raise invalid("Give a time from 0 seconds to 30 days.", "hold_seconds")
    if open_discovery not in (None, *Discovery.values):
        raise invalid("Open discovery is off, read_only or all.", "open_discovery")
    audit.change(
        actor,
        "agent.changed",
        agent,
        agent,
        name=clean_name(name),
        description=description and description.replace("\r\n", "\n").strip(),
        instructions=instructions and instructions.replace("\r\n", "\n").strip(),
        hold_seconds=hold_seconds,
        open_discovery=open_discovery,
    )
    for relation, emails in (("contacts", contacts), ("operators", operators)):
        people = {access.acting_member(actor, email, relation) for email in emails or []}
        before = set(getattr(agent, relation).select_related("user"))
        if emails is not None and people != before:
            getattr(agent, relation).set(people)
            was, to = (sorted(each.user.email for each in group) for group in (before, people))
            audit.record(actor, f"agent.{relation}_changed", agent, was=was, to=to)
            if relation == "operators":
                audit.change(actor, "agent.changed", agent, agent, operators_have_left=False)
                notices.clear(agent, "no_operator", "")
            oauth_clients.revoke_dead(actor.organization)
