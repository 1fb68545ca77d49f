"""Writing schedules, triggers and hooks."""

import secrets
from datetime import datetime
from typing import Annotated, Any

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone
from pydantic import Field

from accounts import access, audit, notices
from accounts.actions import webhooks
from accounts.models import Agent
from accounts.names import clean_first_part, clean_slug
from accounts.principals import Principal
from delegation import policy
from delegation.automation import cron, hook_checks
from delegation.automation.cron import clean_cron, clean_zone
from delegation.models import HOOK, SCHEDULE, TRIGGER, UNKNOWN, Automation, Firing
from drivethru import grants
from drivethru.kinds.offers import CHAT
from drivethru.models import Binding, Capability
from drivethru.protocol import schema_validation
from marketplace.lib.errors import Refusal, invalid, one
from marketplace.lib.text import jsonio
from marketplace.lib.validation import parsing
from marketplace.lib.validation.specs import Spec, checked, one_of

MAX_EACH = 100
"""Of each kind, for one agent."""
SCHEMES = ("standard", "github")


def _clean_target(text: str) -> str:
    first, slash, slug = text.partition("/")
    return f"{clean_first_part(first, 'target')}/{clean_slug(slug, 'target')}" if slash else clean_slug(text, "target")


class _AutomationSpec(Spec):
    name: Annotated[str, checked(lambda text: clean_slug("-".join(text.split()), "name"))]
    target: Annotated[str, checked(_clean_target, may_be_empty=True)] | None = Field(
        default=None, description="An address, or a colleague's slug. With none, the agent serves the call itself."
    )
    capability: Annotated[str, Field(max_length=300)] | None = None
    arguments: dict[str, Any] | None = None
    paused: bool | None = None


class _MaySendMessage(_AutomationSpec):
    message: Annotated[str, Field(max_length=100_000)] | None = None


class ScheduleSpec(_MaySendMessage):
    cron: Annotated[str, checked(clean_cron)] | None = None
    timezone: Annotated[str, checked(clean_zone)] | None = None


class TriggerSpec(_MaySendMessage):
    secret: Annotated[str, Field(max_length=1000)] | None = None
    scheme: Annotated[str, one_of(SCHEMES)] | None = None
    chat_tools: list[str] | None = Field(
        default=None, description="What a hosted model may use under its message, each as org/agent:capability."
    )


_Calls = Annotated[list[Annotated[str, Field(min_length=1, max_length=500)]], Field(max_length=100)]
_CALLS_HELP = "A capability that the agent serves, * for all of those, or org/agent:capability for one that it calls."


class HookSpec(_AutomationSpec):
    before: _Calls | None = Field(default=None, description=_CALLS_HELP)
    after: _Calls | None = Field(default=None, description=_CALLS_HELP)
    on: list[Annotated[str, one_of(hook_checks.ENDINGS)]] | None = Field(
        default=None, description="The statuses after which an after hook runs. Left out, that is completed."
    )


SPECS: dict[str, type[_AutomationSpec]] = {SCHEDULE: ScheduleSpec, TRIGGER: TriggerSpec, HOOK: HookSpec}


def of(agent: Agent, kind: str) -> QuerySet[Automation]:
    return Automation.objects.filter(agent=agent, kind=kind).select_related("agent__organization").order_by("name")


def named(agent: Agent, kind: str, name: str) -> Automation:
    return one(of(agent, kind).filter(name=access.normal(name)), kind)


def history(automation: Automation) -> QuerySet[Firing]:
    return Firing.objects.filter(agent=automation.agent_id, kind=automation.kind, name=automation.name).order_by("-id")


def caller(automation: Automation) -> Principal:
    """The principal that makes its calls. A trigger's message acts for an unknown outsider, who may have written the
    body.
    """
    is_strangers = automation.kind == TRIGGER and not automation.capability
    agent, acts_for = automation.agent, UNKNOWN if is_strangers else ""
    return Principal(agent.organization, agent, acts_for=acts_for, runs_hook=automation.kind == HOOK)


@transaction.atomic
def save(actor: Principal, agent: Agent, kind: str, **values: Any) -> str:
    """Adds it, or changes the one of that name. Returns a trigger's secret if one had to be made."""
    actor.must_manage(agent.organization_id)
    given = parsing.parse(SPECS[kind], values, by_field=True).model_dump(exclude_none=True)
    jsonio.check(given)
    Agent.objects.select_for_update(no_key=True).get(pk=agent.pk)
    automation = of(agent, kind).filter(name=given["name"]).select_for_update(of=("self",)).first()
    if automation is None:
        if of(agent, kind).count() >= MAX_EACH:
            raise invalid(f"An agent has at most {MAX_EACH} {kind}s.")
        automation = Automation(agent=agent, kind=kind, name=given["name"])
    if given.get("capability") or given.get("message"):  # Giving one drops the other.
        given = {"capability": "", "message": ""} | given
    if target := given.get("target"):
        address = target if "/" in target else f"{agent.organization.slug}/{target}"
        given["target"] = "" if address == agent.address else address
    if kind == HOOK:
        given = hook_checks.checked(automation, given)
        agent.has_hooks = True
        agent.save(update_fields=["has_hooks"])
    _check_request(*(given.get(key, getattr(automation, key)) for key in ("capability", "message")))
    if "chat_tools" in given:
        served_by = given.get("target", automation.target) or agent.address
        given["chat_tools"] = _full_names(served_by, agent, given["chat_tools"], automation.chat_tools)
    made = _settle_secret(automation, given) if kind == TRIGGER else ""
    if kind == SCHEDULE:
        given.setdefault("timezone", automation.timezone or "UTC")
        if not given.get("cron", automation.cron):
            raise invalid("Say when it runs, with cron.", "cron")
    if audit.change(actor, f"{kind}.saved", f"{agent} {automation.name}", automation, **given) and kind == SCHEDULE:
        plan(automation, timezone.now())
    return made


def plan(schedule: Automation, now: datetime) -> None:
    """Sets when the schedule fires next, which is its first slot after `now`."""
    schedule.next_at = None if schedule.paused else next(cron.after(schedule.cron, schedule.timezone, now))
    schedule.planned_at = now
    schedule.save(update_fields=["next_at", "planned_at"])


def _check_request(capability: str, message: str) -> None:
    if bool(capability) == bool(message):
        raise invalid(f"Give either a capability or a message{', and not both' if message else ''}.", "capability")
    if capability == CHAT:
        raise invalid("To chat, give a message and no capability.", "capability")


def possible_chat_tools(agent: Agent) -> dict[str, Capability]:
    """By full name, what the agent has itself, and what it is connected or bound to."""
    itself = Principal(agent.organization, agent, acts_for="")
    own = {name: each for name, each in grants.capabilities(agent).items() if not each.is_chat}
    by_target = {agent.address: own} | {each.target.address: each.capabilities for each in policy.targets(itself)}
    return {f"{address}:{name}": each for address, granted in by_target.items() for name, each in granted.items()}


def _full_names(served_by: str, agent: Agent, given: list[str], stored: list[str]) -> list[str]:
    """Expands each name to `org/agent:capability`. A short name is accepted while only one capability fits it."""
    colleagues = Agent.objects.filter(organization=agent.organization_id, deleted=False)
    serving = colleagues.filter(address=served_by).select_related("organization").first() or agent
    known, found = [*possible_chat_tools(serving), *stored], []
    for name in map(str.strip, given):
        exact = [each for each in (name, f"{agent.organization.slug}/{name}", f"{serving}:{name}") if each in known]
        alike = exact[:1] or sorted({each for each in known if each.partition(":")[2] == name})
        if not alike:
            advice = parsing.suggestion(name, known) or " Bind or connect it first."
            raise invalid(f"{serving} cannot use '{name[:100]}'.{advice}", "chat_tools")
        if alike[1:]:
            raise invalid(f"'{name}' could mean {' or '.join(alike[:5])}. Write it in full.", "chat_tools")
        found += alike
    return list(dict.fromkeys(found))


def _settle_secret(automation: Automation, given: dict[str, Any]) -> str:
    scheme = given.setdefault("scheme", automation.scheme or SCHEMES[0])
    made = ""
    if not given.get("secret", automation.secret):
        made = given["secret"] = webhooks.new_secret() if scheme == "standard" else secrets.token_hex(32)
    if scheme == "standard":
        webhooks.check_secret(given.get("secret", automation.secret))
    return made


@transaction.atomic
def rename(actor: Principal, schedule: Automation, name: str) -> None:
    """Renames a schedule, with its history. A trigger keeps its name, since that is part of its address."""
    actor.must_manage(schedule.agent.organization_id)
    if of(schedule.agent, SCHEDULE).filter(name=name).exclude(pk=schedule.pk).exists():
        raise invalid("There is a schedule of that name. Choose another.", "name")
    earlier = schedule.name
    history(schedule).update(name=name)
    if audit.change(actor, "schedule.renamed", f"{schedule.agent} {earlier}", schedule, name=name):
        _clear_notices(schedule, earlier)


def _clear_notices(automation: Automation, name: str) -> None:
    for trouble in ("failing", "missed"):
        notices.clear(automation.agent, f"{automation.kind}_{trouble}", name)


@transaction.atomic
def remove(actor: Principal, automation: Automation) -> None:
    actor.must_manage(automation.agent.organization_id)
    audit.record(actor, f"{automation.kind}.removed", f"{automation.agent} {automation.name}")
    _clear_notices(automation, automation.name)
    if (
        automation.kind != HOOK
    ):  # A hook's runs stay for as long as their calls, which a trace and an erasure must find.
        (history(automation).filter(key=None) if automation.kind == TRIGGER else history(automation)).delete()
    agent = Agent.objects.select_for_update(no_key=True).get(pk=automation.agent_id)
    automation.delete()
    if agent.has_hooks and not of(agent, HOOK).exists():
        Agent.objects.filter(pk=agent.pk).update(has_hooks=False)


def capability_of(automation: Automation) -> tuple[Capability, dict[str, Any] | None]:
    """What it calls, and the schema of the arguments. It raises a refusal if that is not granted now."""
    granted = policy.grant(caller(automation), automation.target or automation.agent.address)
    capability = granted.capability(automation.capability or CHAT)
    if automation.before:
        hook_checks.check_only_reads(capability)
    return capability, granted.schema(capability)


def _why_unreachable(automation: Automation, address: str) -> str:
    agent, instead = automation.agent, f"Choose something else for this {automation.kind} to call, or remove it."
    if agent.organization.agents.filter(address=address, deleted=True).exists():
        return f"{address} was deleted. {instead}"
    if Binding.objects.filter(agent=agent, target__address=address).exists():
        return f"{address} is not available to {agent} at present. {instead}"
    return f"{agent} cannot call {address}. Bind or connect it first."


def refusal(automation: Automation) -> Refusal | None:
    """Why its call would be refused as things stand, if it would be."""
    address = automation.target or automation.agent.address
    try:
        _, schema = capability_of(automation)
    except Refusal as refused:
        return Refusal("forbidden", _why_unreachable(automation, address)) if refused.code == "not_found" else refused
    is_whole = automation.kind == SCHEDULE and automation.capability
    problem = schema_validation.violation(schema, automation.arguments) if schema is not None and is_whole else ""
    return invalid(f"The arguments do not fit {automation.capability}. {problem}.", "arguments") if problem else None
