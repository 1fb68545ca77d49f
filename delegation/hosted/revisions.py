"""Each change to a hosted agent's set-up is a numbered revision, and an old one can be restored."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from copy import deepcopy
from typing import Any

from django.db import transaction
from django.db.models import QuerySet
from django.dispatch import receiver

from accounts import audit
from accounts.models import Agent
from accounts.principals import Principal
from delegation.models import Revision
from drivethru import kinds, signals
from drivethru.actions import listings, upstream_drafts, upstreams
from drivethru.kinds.base import HIDDEN, UpstreamSettings
from drivethru.kinds.model import MODEL
from drivethru.kinds.offers import Found
from marketplace.lib.errors import invalid, one

PARTS = ("model", "instructions", "playbook", "skills", "subagents")
_made: ContextVar[dict[int, int] | None] = ContextVar("made", default=None)
"""Inside `as_one`: for each agent, the number of the revision that has been made there."""


def of(agent: Agent) -> QuerySet[Revision]:
    return Revision.objects.filter(agent=agent).order_by("-number")


def numbered(agent: Agent, number: int) -> Revision:
    return one(of(agent).filter(number=min(number, 2**31 - 1)), "revision")


def current(agent: Agent) -> Revision:
    """The agent's newest revision, or a blank one with the number 0."""
    return of(agent).first() or Revision(agent=agent, number=0)


def model_of(revision: Revision) -> UpstreamSettings:
    return UpstreamSettings(
        MODEL, config=revision.model.get("config", {}), secrets={HIDDEN: revision.model.get("hidden", [])}
    )


def _parts(revision: Revision) -> dict[str, Any]:
    return {key: deepcopy(getattr(revision, key)) for key in PARTS}


@contextmanager
def as_one() -> Iterator[None]:
    """All that is changed inside makes one revision for each agent."""
    token = _made.set(_made.get() or {})
    try:
        with transaction.atomic():
            yield
    finally:
        _made.reset(token)


@contextmanager
def changing(actor: Principal, agent: Agent, *, restored_from: int | None = None) -> Iterator[dict[str, Any]]:
    """Gives the parts to change, and then makes a revision if they differ from the newest."""
    actor.must_manage(agent.organization_id)
    with transaction.atomic():
        stored, last, made = Agent.objects.select_for_update(no_key=True).get(pk=agent.pk), current(agent), _made.get()
        source = next((each.source for each in upstreams.upstreams(agent).filter(kind=MODEL.name)), None)
        model = {"config": source.config, "hidden": source.hidden} if source else {}
        parts = _parts(last) | {"model": model, "instructions": stored.instructions}
        yield parts
        has_set_up = last.number or any(value for key, value in parts.items() if key != "instructions")
        if not has_set_up or (parts == _parts(last) and restored_from is None):
            return
        is_amending = made is not None and made.get(agent.pk) == last.number
        revision = last if is_amending else Revision(agent=agent, number=last.number + 1, by=actor.address)
        changed = [key for key in PARTS if key in revision.changed or parts[key] != getattr(last, key)]
        vars(revision).update(parts, changed=changed, restored_from=restored_from)
        revision.save()
        if not is_amending:
            audit.record(actor, "agent.revised", agent, revision=revision.number)
        if made is not None:
            made[agent.pk] = revision.number


@receiver(signals.setup_changed)
def _follow(actor: Principal, agent: Agent, **_: Any) -> None:
    with changing(actor, agent):
        pass


def model_to_restore(actor: Principal | None, old: Revision) -> UpstreamSettings | None:
    """Its model, with the present key if that is for the same provider and server."""
    if not (source := model_of(old)).config:
        return None
    assert MODEL.spec is not None
    cleared = {key: "" for key in MODEL.spec.model_fields if key not in MODEL.secrets}
    return upstream_drafts.draft(actor, old.agent, MODEL, "", source.hidden, **cleared | source.config)


def restore(actor: Principal, old: Revision, try_model: Callable[[Principal, UpstreamSettings], Found]) -> Revision:
    """Makes a new revision with the old one's parts. If that changes the model, the model is tried first."""
    agent = old.agent
    actor.must_manage(agent.organization_id)
    if agent.runtime and not kinds.of(agent.runtime).is_hosted:
        raise invalid(f"{agent} has another runtime now. Give it a model again before you restore a revision.")
    source = model_to_restore(actor, old)
    found = try_model(actor, source) if source and source.config != model_of(current(agent)).config else None
    with as_one():
        if source and found:
            upstreams.save_upstream(actor, agent, source, found)
        listings.update_agent(actor, agent, instructions=old.instructions)
        with changing(actor, agent, restored_from=old.number) as parts:
            parts.update(playbook=old.playbook, skills=old.skills, subagents=old.subagents)
    return current(agent)
