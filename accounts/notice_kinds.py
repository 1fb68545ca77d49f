"""The notices about people, keys, webhooks and an organization as a whole."""

from collections.abc import Iterable, Iterator

from accounts import notices
from accounts.actions import domains, members
from accounts.models import MANAGERS, Domain, Membership, Notice, Organization, Webhook
from accounts.notices import Worded, Words
from accounts.parts.base import counted


def _members(found: list[Notice]) -> dict[str, Membership]:
    named = Membership.objects.filter(organization=found[0].organization_id, user__email__in=notices.subjects(found))
    return {each.user.email: each for each in named.select_related("user")}


def _webhooks(found: list[Notice]) -> dict[int | None, Webhook]:
    ours = Webhook.objects.filter(organization=found[0].organization_id).select_related("agent", "organization")
    return {each.agent_id: each for each in ours.defer("url", "secret")}


@notices.of_state("keys_left", "Keys still work whose maker may no longer make any")
def _keys_left(found: list[Notice]) -> Iterator[Worded]:
    present = _members(found)
    keys = list(
        members.agent_keys_made_by(found[0].organization_id, *notices.subjects(found)).select_related("made_by")
    )
    for notice in found:
        member, theirs = present.get(notice.subject), [each for each in keys if str(each.made_by) == notice.subject]
        if theirs and not (member and member.role in MANAGERS):
            role = "no longer an owner or admin" if member else "no longer a member"
            named = ", ".join(f"{key.name} of {key.agent}" for key in theirs)
            text = f"{notice.subject} is {role}, and keys that they made still work: {named}."
            yield notice, Words(text, "/settings/keys/")


@notices.of_event("no_operator", "Nobody operates one of your agents")
def _without_operator(found: list[Notice]) -> Iterable[Notice]:
    return (each for each in found if each.agent and each.agent.operators_have_left)


@notices.of_event("no_deputy", "Someone who is away has no deputy")
def _without_deputy(found: list[Notice]) -> Iterable[Notice]:
    return notices.about(
        found, (email for email, each in _members(found).items() if each.is_away and not each.deputy_id)
    )


@notices.of_state("webhook_down", "A webhook is not working", is_alert=True, is_stated_by_its_page=True)
def _webhook_down(found: list[Notice]) -> Iterator[Worded]:
    webhooks = _webhooks(found)
    for notice in found:
        if (webhook := webhooks.get(notice.agent_id)) and webhook.last_error and not webhook.stopped:
            opening = f"The webhook of {webhook.agent or webhook.organization} is not working."
            text = f"{opening} {webhook.last_error} Its deliveries are tried again for some hours."
            yield notice, Words(text, webhook.get_absolute_url())


@notices.of_event("webhook_stopped", "A webhook was stopped", is_stated_by_its_page=True)
def _stopped_or_lost(found: list[Notice]) -> Iterable[Notice]:
    working = {agent_id for agent_id, each in _webhooks(found).items() if not each.stopped}
    return (each for each in found if each.agent_id not in working)


@notices.of_state("domain_unproved", "Your domain can no longer be proved", is_alert=True, is_stated_by_its_page=True)
def _domain_unproved(found: list[Notice]) -> Iterator[Worded]:
    for domain in Domain.objects.filter(pk=found[0].organization_id).select_related("organization"):
        if not domain.organization.domain:
            text = f"{domain.name} can no longer be proved, so its mark is gone. It returns with the TXT record."
            yield found[0], Words(text, domains.PAGE)
        elif domain.misses:
            days = counted(domains.MISSES - domain.misses, "day")
            text = f"The TXT record that proves {domain.name} is missing. Put it back, or the mark goes in {days}."
            yield found[0], Words(text, domains.PAGE)


@notices.of_event("suspended", "Your organization was suspended", is_alert=True)
def _suspended(found: list[Notice]) -> Iterable[Notice]:
    return found if Organization.objects.filter(pk=found[0].organization_id, suspended=True).exists() else []
