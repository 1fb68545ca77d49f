"""A hosted agent's experiment."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any

from accounts.models import Agent
from accounts.parts.base import HiddenValue, Item, Part, whole_if_possible
from accounts.parts.permissions import Permission
from accounts.parts.plans import Plan
from accounts.parts.stored import OwnedRows, Stored
from accounts.principals import Principal
from delegation.hosted import experiments
from delegation.models import Experiment
from delegation.parts.upstreams import settings_of
from delegation.runner import syncs
from drivethru import kinds
from drivethru.kinds.model import MODEL
from marketplace.lib.errors import Refusal

_EXPERIMENTS = OwnedRows(Experiment.objects.select_related("agent"))


def experiment_entry(reader: Principal, row: Experiment) -> dict[str, Any]:
    model = settings_of(reader, experiments.own_model_settings(row)) if row.model else None
    own = {"instructions": row.instructions, "playbook": row.playbook, "model": model}
    return {"name": row.name, "share": whole_if_possible(row.share)} | {k: v for k, v in own.items() if v is not None}


class ExperimentPart(Part[Agent]):
    key, belongs_to = "experiment", Agent
    address_keys, capability_references, customer_data = (), (), None

    def manifest_fields(self) -> dict[str, Any]:
        return {self.key: experiments.ExperimentSpec}

    def prepare(self, plans: list[Plan[Agent]]) -> None:
        for plan in (each for each in plans if each.spec.experiment):
            if plan.existing:
                with suppress(Refusal):  # Saving it reports that, at its place.
                    actor, model = (
                        plan.run.person or Principal.command_line(plan.existing.organization),
                        plan.spec.experiment.model,
                    )
                    if trouble := experiments.trouble_with_model(actor, plan.existing, model, syncs.inspect_as):
                        plan.warn(f"The model of the trial of {plan.address} is not working. {trouble}")

    def save(self, plan: Plan[Agent]) -> None:
        if (given := plan.spec.experiment) is None:
            return
        with plan.problems_at(self.key):
            if plan.options.prune and (other := experiments.running(plan.owner)) and other.name != given.name:
                experiments.stop(plan.actor, other)
            left_out = dict.fromkeys(experiments.SETTINGS) if plan.options.prune else {}
            experiments.save(plan.actor, plan.owner, plan.options.hidden, **left_out | given.given())

    def is_unchanged(self, plan: Plan[Agent], exported: dict[str, Any]) -> bool:
        return plan.given.get(self.key) in (None, exported.get(self.key))

    def export(self, stored: Stored, reader: Principal, owner: Agent) -> dict[str, Any]:
        rows = stored.rows(_EXPERIMENTS, owner)
        return {self.key: experiment_entry(reader, rows[0])} if rows else {}

    def preview(self, stored: Stored, reader: Principal, owner: Agent) -> dict[str, Any]:
        keys = [each.model["api_key"] for each in stored.rows(_EXPERIMENTS, owner) if "api_key" in (each.model or {})]
        return self.export(stored, reader, owner) | ({"api_key of its trial": HiddenValue.of(keys)} if keys else {})

    def items(self, stored: Stored, owner: Agent) -> list[Item]:
        rows = stored.rows(_EXPERIMENTS, owner)
        return [Item(self.key, each.name, partial(experiments.stop, experiment=each)) for each in rows]

    def listed(self, plan: Plan[Agent]) -> set[str]:
        return {plan.spec.experiment.name} if plan.spec.experiment else set()

    def delete(self, owner: Agent) -> None:
        _EXPERIMENTS.of(owner).delete()

    def permissions(self, stored: Stored, owner: Agent) -> Iterator[Permission]:
        """It is listed so that an old manifest cannot start an experiment again that was adopted or stopped."""
        for each in stored.rows(_EXPERIMENTS, owner):
            text = f"The experiment {each.name} gives some conversations with {owner} other settings."
            yield Permission((self.key, each.name), text, is_evident=True)

    def warnings(self, owner: Agent) -> Iterator[str]:
        for each in _EXPERIMENTS.of(owner):
            if not kinds.of(owner.runtime).is_hosted:
                yield f"{owner} has no model, so its experiment {each.name} does nothing."
            elif (source := experiments.model_of(owner, each.model)) and MODEL.lacks(source):
                yield f"The model of {each} is at another provider than the agent's own, so give it its own api_key."
