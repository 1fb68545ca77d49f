"""What must be put in front of an organization."""

from django.db.models import QuerySet

from accounts import access, audit
from accounts.models import Agent, Notice
from accounts.principals import Principal
from marketplace.lib.errors import not_found


def raise_notice(agent: Agent, kind: str, subject: object, text: str, path: str) -> None:
    defaults = {"organization_id": agent.organization_id, "text": text, "path": path}
    Notice.objects.get_or_create(agent=agent, kind=kind, subject=str(subject), defaults=defaults)


def clear(agent: Agent, kind: str, subject: object) -> None:
    Notice.objects.filter(agent=agent, kind=kind, subject=str(subject)).delete()


def visible(actor: Principal) -> QuerySet[Notice]:
    found = actor.organization.notices.select_related("agent").order_by("id")
    return found if actor.manages else found.filter(agent__in=access.answered_for(actor))


def dismiss(actor: Principal, notice_id: int) -> None:
    notice = visible(actor).filter(pk=notice_id).first()
    if notice is None:
        raise not_found("notice")
    audit.record(actor, "notice.dismissed", notice.agent, text=notice.text)
    notice.delete()
