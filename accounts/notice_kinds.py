"""The notices about people, keys, webhooks and an organization as a whole."""

from accounts import notices
from accounts.actions import domains, members
from accounts.models import MANAGERS, Domain, Membership, Notice, Organization, Webhook
from accounts.notices import Words
from accounts.parts.base import counted


def _member(notice: Notice) -> Membership | None:
    return Membership.objects.filter(organization=notice.organization_id, user__email=notice.subject).first()


def _webhook(notice: Notice) -> Webhook | None:
    return Webhook.objects.filter(organization=notice.organization_id, agent=notice.agent_id).first()


@notices.of_state("keys_left", "Keys still work whose maker may no longer make any")
def _keys_left(notice: Notice) -> Words | None:
    member, keys = _member(notice), members.agent_keys_made_by(notice.organization_id, notice.subject)
    if (member and member.role in MANAGERS) or not keys:
        return None
    role = "no longer an owner or admin" if member else "no longer a member"
    named = ", ".join(f"{key.name} of {key.agent}" for key in keys)
    return Words(f"{notice.subject} is {role}, and keys that they made still work: {named}.", "/settings/keys/")


@notices.of_event("no_operator", "Nobody operates one of your agents")
def _has_no_operator(notice: Notice) -> bool:
    return bool(notice.agent and notice.agent.operators_have_left)


@notices.of_event("no_deputy", "Someone who is away has no deputy")
def _has_no_deputy(notice: Notice) -> bool:
    member = _member(notice)
    return bool(member and member.is_away and not member.deputy_id)


@notices.of_state("webhook_down", "A webhook is not working", is_alert=True, is_stated_by_its_page=True)
def _webhook_down(notice: Notice) -> Words | None:
    if (webhook := _webhook(notice)) is None or not webhook.last_error or webhook.stopped:
        return None
    opening = f"The webhook of {webhook.agent or webhook.organization} is not working."
    text = f"{opening} {webhook.last_error} Its deliveries are tried again for some hours."
    return Words(text, webhook.get_absolute_url())


@notices.of_event("webhook_stopped", "A webhook was stopped", is_stated_by_its_page=True)
def _is_stopped_or_lost(notice: Notice) -> bool:
    return (webhook := _webhook(notice)) is None or webhook.stopped


@notices.of_state("domain_unproved", "Your domain can no longer be proved", is_alert=True, is_stated_by_its_page=True)
def _domain_unproved(notice: Notice) -> Words | None:
    if (domain := Domain.objects.filter(pk=notice.organization_id).select_related("organization").first()) is None:
        return None
    if not domain.organization.domain:
        text = f"{domain.name} can no longer be proved, so its mark is gone. It returns with the TXT record."
        return Words(text, domains.PAGE)
    days = counted(domains.MISSES - domain.misses, "day")
    text = f"The TXT record that proves {domain.name} is missing. Put it back, or the mark goes in {days}."
    return Words(text, domains.PAGE) if domain.misses else None


@notices.of_event("suspended", "Your organization was suspended", is_alert=True)
def _is_suspended(notice: Notice) -> bool:
    return Organization.objects.filter(pk=notice.organization_id, suspended=True).exists()
