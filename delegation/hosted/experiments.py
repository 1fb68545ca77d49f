"""Trying other settings on a share of a hosted agent's new conversations, and then adopting or stopping the trial."""

import secrets
from collections.abc import Callable, Collection
from typing import Annotated, Any

from django.db import transaction
from django.utils import timezone
from pydantic import AfterValidator, Field

from accounts import audit, notices
from accounts.models import Agent
from accounts.names import clean_slug
from accounts.principals import Principal
from delegation.hosted import revisions, setup_text
from delegation.models import Call, Experiment, Revision, Variant
from drivethru import kinds
from drivethru.actions import listings, upstream_drafts, upstreams
from drivethru.kinds.base import HIDDEN, UpstreamSettings
from drivethru.kinds.model import MODEL, ModelSpec
from drivethru.kinds.offers import Found
from marketplace.lib.errors import invalid, one
from marketplace.lib.validation import parsing
from marketplace.lib.validation.specs import Spec, checked

SETTINGS = ("instructions", "playbook", "model")
TryModel = Callable[[Principal, UpstreamSettings], Found]


def _clean_share(share: float) -> float:
    if not 0 <= share <= 1:
        raise ValueError("Give a share from 0 to 1, such as 0.2 for one conversation in five")
    return share


class ExperimentSpec(Spec):
    name: Annotated[str, checked(lambda text: clean_slug("-".join(text.split()), "name"))]
    share: Annotated[float, AfterValidator(_clean_share)] | None = Field(
        default=None, description="Of new conversations, from 0 to 1."
    )
    instructions: setup_text.Prose | None = Field(default=None, description="With null, the trial has the agent's own.")
    playbook: setup_text.Prose | None = None
    model: ModelSpec | None = Field(default=None, description="The keys in which it differs from the agent's model.")


def running(agent: Agent) -> Experiment | None:
    return Experiment.objects.filter(agent=agent).select_related("agent").first()


def of(agent: Agent) -> Experiment:
    return one(Experiment.objects.filter(agent=agent).select_related("agent"), "experiment")


def own_model_settings(experiment: Experiment) -> UpstreamSettings:
    """Only those keys of its model that the trial states itself."""
    model = experiment.model or {}
    return UpstreamSettings(MODEL, config=model.get("config", {}), secrets={HIDDEN: model.get("hidden", [])})


def model_of(agent: Agent, model: dict[str, Any] | None) -> UpstreamSettings | None:
    """The agent's present model with a trial's keys on top. Each API key goes only where it was given for."""
    if not model:
        return None
    source = upstream_drafts.draft(None, agent, MODEL, "", model["hidden"], **model["config"])
    if model.get("api_key") and model["origins"] == source.origins:
        return upstream_drafts.draft(
            None, agent, MODEL, "", model["hidden"], **model["config"], api_key=model["api_key"]
        )
    return source


def model_to_store(agent: Agent, given: ModelSpec | None, hidden: Collection[str] = ()) -> dict[str, Any] | None:
    """What `Experiment.model` becomes. A key that is not given again is kept, as is a secret in the address."""
    config, stored = given.model_dump(exclude_none=True) if given else {}, running(agent)
    old = (stored and stored.model) or {"config": {}, "hidden": []}
    api_key = config.pop("api_key", None)
    if stored and config.get("base_url", "") == own_model_settings(stored).shown_config.get("base_url"):
        config["base_url"] = old["config"]["base_url"]
    if not (config or api_key):
        return None
    secret_texts = sorted({each for each in (*hidden, *old["hidden"]) if each in config.get("base_url", "")})
    origins = upstream_drafts.draft(None, agent, MODEL, "", secret_texts, **config, api_key=api_key).origins
    api_key = old.get("api_key") if api_key is None and old.get("origins") == origins else api_key
    return {"config": config, "hidden": secret_texts} | ({"api_key": api_key, "origins": origins} if api_key else {})


def trouble_with_model(actor: Principal, agent: Agent, given: ModelSpec | None, try_model: TryModel) -> str:
    """Tries the trial's model if it is new or has changed, and says what is wrong with it."""
    if not kinds.of(agent.runtime).is_hosted:
        return ""
    model, stored = model_to_store(agent, given), running(agent)
    source = model_of(agent, model) if not (stored and stored.model == model) else None
    return try_model(actor, source).problem if source else ""


@transaction.atomic
def save(actor: Principal, agent: Agent, hidden: Collection[str] = (), /, **values: Any) -> None:
    """Starts the experiment, or changes the one of that name. What is left out keeps its value."""
    actor.must_manage(agent.organization_id)
    given = parsing.parse(ExperimentSpec, values, by_field=True)
    agent = Agent.objects.select_for_update(no_key=True).get(pk=agent.pk)
    experiment = running(agent) or Experiment(agent=agent, name=given.name)
    if experiment.name != given.name:
        raise invalid(f"An agent has one experiment at a time. Adopt or stop {experiment.name} first.", "name")
    is_new, is_hosted = experiment._state.adding, kinds.of(agent.runtime).is_hosted
    if is_new and not is_hosted:
        raise invalid(f"Only an agent with a model can have an experiment, and {agent} has none.")
    model = model_to_store(agent, given.model, hidden) if is_hosted else experiment.model
    new = {"share": given.share, "instructions": given.instructions, "playbook": given.playbook, "model": model}
    new |= {key: getattr(experiment, key) for key in SETTINGS if key not in values}
    new["share"] = experiment.share if given.share is None else given.share
    if new["share"] is None:
        raise invalid("Give the share of new conversations that get the trial, such as 0.2.", "share")
    if all(new[key] is None for key in SETTINGS):
        raise invalid("Say what the trial changes: its instructions, its playbook or its model.", "instructions")
    if changed := [key for key, value in new.items() if is_new or getattr(experiment, key) != value]:
        vars(experiment).update(new, counted_from=timezone.now())
        experiment.save()
        action = "experiment.started" if is_new else "experiment.changed"
        audit.record(actor, action, f"{agent} {given.name}", share=given.share, changed=changed)


@transaction.atomic
def stop(actor: Principal, experiment: Experiment) -> None:
    """Its conversations go on with the agent's own settings."""
    _end(actor, experiment, "experiment.stopped")


def _end(actor: Principal, experiment: Experiment, action: str) -> None:
    actor.must_manage(experiment.agent.organization_id)
    unchanged = Experiment.objects.filter(pk=experiment.pk, counted_from=experiment.counted_from)
    if not unchanged.delete()[0]:
        raise invalid("Somebody has changed or ended this experiment meanwhile. Look at it again.")
    audit.record(actor, action, f"{experiment.agent} {experiment.name}")
    notices.clear(experiment.agent, "trial_failing", experiment.name)


def adopt(actor: Principal, experiment: Experiment, try_model: TryModel) -> Revision:
    """Ends the experiment, and makes one revision of the trial's settings."""
    agent = experiment.agent
    actor.must_manage(agent.organization_id)
    if not kinds.of(agent.runtime).is_hosted:
        raise invalid(f"{agent} has no model any more, so its trial cannot be adopted. Stop it instead.")
    source = model_of(agent, experiment.model)
    found = try_model(actor, source) if source else None
    with revisions.as_one():
        _end(actor, experiment, "experiment.adopted")
        if source and found:
            upstreams.save_upstream(actor, agent, source, found)
        listings.update_agent(actor, agent, instructions=experiment.instructions)
        with revisions.changing(actor, agent) as parts:
            parts["playbook"] = parts["playbook"] if experiment.playbook is None else experiment.playbook
    return revisions.current(agent)


def side_for(call: Call) -> dict[str, Any]:
    """The `experiment_id` and `variant` of a hosted turn that is about to begin, if it takes part in an experiment.

    A new live conversation is given a side by chance, and keeps it. A test takes part only if an eval asks for that.
    """
    if (call.test and call.variant != Variant.TRIAL) or (experiment := running(call.target)) is None:
        return {}
    turns = Call.objects.filter(conversation=call.conversation_id, revision__isnull=False).exclude(pk=call.pk)
    for experiment_id, variant in turns.order_by("-id").values_list("experiment_id", "variant")[:1]:
        return {"experiment_id": experiment_id, "variant": variant} if experiment_id == experiment.pk else {}
    is_trial = call.variant == Variant.TRIAL or secrets.SystemRandom().random() < experiment.share
    return {"experiment_id": experiment.pk, "variant": Variant.TRIAL if is_trial else Variant.CONTROL}


def trial_of(call: Call) -> Experiment | None:
    """The experiment whose trial serves this call, if that still runs."""
    if not (call.experiment_id and call.variant == Variant.TRIAL):
        return None
    return Experiment.objects.filter(pk=call.experiment_id).select_related("agent").first()


def note_how_its_model_works(call: Call, failure: str) -> None:
    """Alerts the agent's contacts if the trial's own model has failed this call, and tells them once it works again."""
    if (experiment := trial_of(call)) is None or call.test:
        return
    about = (experiment.agent, "trial_failing", experiment.name)
    if failure:
        text = f"The model of {experiment} is failing, and so are its trial's conversations. {failure}"
        notices.alert(*about, text, experiment.get_absolute_url())
    else:
        notices.recover(*about, f"The model of {experiment} is working again.", experiment.get_absolute_url())
