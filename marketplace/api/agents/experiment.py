"""A hosted agent's experiment. PATCH on the agent starts and changes it."""

from rest_framework.request import Request

from delegation.hosted import experiments
from delegation.parts.experiment import experiment_entry
from delegation.reports import experiment_results
from delegation.runner import syncs
from delegation.serializers.questions import moment
from marketplace.api.agents.hosted import RevisionJSON, revision_json
from marketplace.api.base import documented
from marketplace.api.view import AgentView


class ExperimentJSON(experiments.ExperimentSpec):
    counted_from: str
    measures: list[experiment_results.Measure]
    winner: experiment_results.Side | None
    summary: str
    level: float


class Experiment(AgentView):
    members_may = ("GET",)

    @documented("get_experiment", ExperimentJSON)
    def get(self, request: Request, **path: str) -> object:
        """Its settings, and how its two sides compare."""
        found = experiments.of(self.agent)
        since = {"counted_from": moment(experiment_results.counted_from(found))}
        return {**experiment_entry(self.actor, found), **since, **experiment_results.of(found)}

    @documented("stop_experiment")
    def delete(self, request: Request, **path: str) -> None:
        experiments.stop(self.actor, experiments.of(self.agent))


class Adopt(AgentView):
    @documented("adopt_experiment", RevisionJSON, status=(201,))
    def post(self, request: Request, **path: str) -> object:
        """Ends the experiment, and makes a revision of the trial's settings."""
        return revision_json(experiments.adopt(self.actor, experiments.of(self.agent), syncs.inspect_as))
