"""A hosted agent's experiment: starting it, comparing its sides, and adopting or stopping it."""

from typing import Any

from django import forms
from django.http import HttpRequest, HttpResponse, QueryDict

from accounts.models import Agent
from accounts.principals import Principal
from delegation.hosted import experiments, revisions
from delegation.models import Experiment
from delegation.parts.experiment import experiment_entry
from delegation.reports import experiment_results, significance
from delegation.runner import syncs
from marketplace.lib.errors import invalid
from marketplace.lib.validation import parsing
from marketplace.web import session
from marketplace.web.agents import pages
from marketplace.web.editor import line_diff
from marketplace.web.editor.fields import TAB, prose_field
from marketplace.web.forms import EditForm, Form, fingerprint, posted
from marketplace.web.sources.forms import secret_field, text_field
from marketplace.web.templatetags import ui
from marketplace.web.typed_fields import NumberField

_HERE = f"{TAB}experiment/"
_MODEL_KEYS = {"model_name": "name", "base_url": "base_url", "api_key": "api_key"}
_TITLES = {
    "failures": "Conversations with a failed call",
    "questions": "Conversations with a question",
    "bad_feedback": "Bad feedback, where any was given",
    "tokens": "Tokens in a typical conversation",
    "seconds": "Time for a typical reply",
}


def _own_texts(agent: Agent) -> dict[str, str]:
    return {"instructions": agent.instructions, "playbook": revisions.current(agent).playbook}


class ExperimentForm(EditForm):
    name = forms.CharField(label="Name", help_text="Letters, digits and hyphens, such as shorter-replies.")
    percent = NumberField(label="Percentage of new conversations that get the trial", unit="%")
    instructions = prose_field("The trial's instructions", "They start as the agent's own.", 6, required=False)
    playbook = prose_field(
        "The trial's playbook", "Like the agent's own, it is absent in a customer's call.", 4, required=False
    )
    model_name = text_field("The trial's model", "As provider:model. Left empty, it is the agent's own.")
    base_url = text_field("Its server", "Left empty, it is the agent's own.")
    api_key = secret_field(
        "Its API key", "It needs one only at another provider or server. Empty keeps what is stored."
    )
    rare = ("base_url", "api_key")

    def __init__(self, data: QueryDict | None, agent: Agent, entry: dict[str, Any]) -> None:
        self._own, self._entry, model = _own_texts(agent), entry, entry.get("model", {})
        shown = {field: model.get(key, "") for field, key in _MODEL_KEYS.items()}
        initial = self._own | entry | shown | {"percent": f"{entry.get('share', 0.2) * 100:g}"}
        super().__init__(data, initial=initial)
        if entry:
            del self.fields["name"]

    def clean_percent(self) -> float:
        if not 0 <= (percent := float(self.cleaned_data["percent"])) <= 100:
            raise forms.ValidationError("Give a percentage from 0 to 100.")
        return percent

    def values(self) -> dict[str, Any]:
        given = self.cleaned_data
        typed = {key: given[key].replace("\r\n", "\n") for key in self._own}
        texts = {key: None if text == self._own[key] else text for key, text in typed.items()}
        model = {key: each for key, each in self._entry.get("model", {}).items() if key not in _MODEL_KEYS.values()}
        model |= {key: given[field] for field, key in _MODEL_KEYS.items() if given[field]}
        name = self._entry.get("name") or given["name"]
        return {"name": name, "share": round(given["percent"] / 100, 6), "model": model or None, **texts}


class EndingForm(Form):
    """It remembers which trial the person was looking at, so that no other one is adopted."""

    seen = forms.CharField(widget=forms.HiddenInput)

    def __init__(self, data: QueryDict | None, experiment: Experiment) -> None:
        super().__init__(data, initial={"seen": fingerprint([experiment.pk, experiment.counted_from])})

    def clean(self) -> dict[str, Any]:
        if self.cleaned_data.get("seen") != self.initial["seen"]:
            raise forms.ValidationError("Somebody has changed this experiment meanwhile. Go back and look at it again.")
        return self.cleaned_data


def _in_words(measure: str, value: float) -> str:
    if measure in experiment_results.RATES:
        return f"{value:.1%}".replace(".0%", "%")
    return ui.duration(value) if measure == "seconds" else f"{value:,.0f}"


def _cell(measure: experiment_results.Measure, side: experiment_results.Side) -> dict[str, Any]:
    figure, name = measure[side], measure["name"]
    ends = [_in_words(name, each) for each in (figure["low"], figure["high"]) if each is not None]
    value = "–" if figure["value"] is None else _in_words(name, figure["value"])
    shown = {"value": value, "interval": " to ".join(ends), "is_better": measure["better"] == side}
    return shown | {"conversations": figure["conversations"]}


@pages.agent_view
def show(request: HttpRequest, actor: Principal, agent: Agent) -> HttpResponse:
    if (experiment := experiments.running(agent)) is None:
        return session.go(request, agent.get_absolute_url() + TAB)
    entry, results = experiment_entry(actor, experiment), experiment_results.of(experiment)
    rows = [
        {"title": _TITLES[each["name"]], "cells": [_cell(each, side) for side in experiment_results.SIDES]}
        for each in results["measures"]
    ]
    parts = {
        key.capitalize(): line_diff.side_by_side(own, entry[key])
        for key, own in _own_texts(agent).items()
        if entry.get(key, own) != own
    }
    context: dict[str, Any] = {"experiment": experiment, "model": entry.get("model"), "parts": parts}
    context |= {"fewest": significance.FEWEST, "percent": experiment.share * 100}
    context["since"] = experiment_results.counted_from(experiment)
    return pages.tab(request, agent, "experiment", tab="editor", results=results, rows=rows, **context)


@pages.agent_manager_view
def edit(request: HttpRequest, actor: Principal, agent: Agent) -> HttpResponse:
    stored = experiments.running(agent)
    form = ExperimentForm(posted(request), agent, experiment_entry(actor, stored) if stored else {})
    if form.is_valid():
        with form.refusals(model="model_name"):
            model = parsing.parse(experiments.ExperimentSpec, form.values(), by_field=True).model
            if trouble := experiments.trouble_with_model(actor, agent, model, syncs.inspect_as):
                raise invalid(f"That model does not work. {trouble}", "model")
            experiments.save(actor, agent, **form.values())
            return pages.done(request, agent, _HERE, "The experiment is saved. It applies to new conversations.")
    if stored:
        intro = "Any change starts the comparison afresh. Each conversation keeps its side."
        return pages.form_page(request, agent, _HERE, form, title=f"Experiment: {stored.name}", intro=intro)
    intro = "Change what you want to try. Some real conversations, your customers' too, then get these settings."
    return pages.form_page(request, agent, TAB, form, title="New experiment", intro=intro, submit="Start experiment")


@pages.agent_manager_view
def end(request: HttpRequest, actor: Principal, agent: Agent, adopts: bool) -> HttpResponse:
    experiment = experiments.of(agent)
    form = EndingForm(posted(request), experiment)
    if form.is_valid():
        with form.refusals():
            if adopts:
                number = experiments.adopt(actor, experiment, syncs.inspect_as).number
                return pages.done(request, agent, TAB, f"The trial's settings are in use, as revision {number}.")
            experiments.stop(actor, experiment)
            return pages.done(request, agent, TAB, f"The experiment {experiment.name} is stopped.")
    result = "Every conversation then gets the trial's settings, as a new revision."
    result = result if adopts else "Every conversation then gets the agent's own settings. The trial's are not kept."
    verb, text = "Adopt" if adopts else "Stop", f"{experiment_results.of(experiment)['summary']} {result}"
    words = {"title": f"{verb} {experiment.name}?", "text": f"{text} The comparison goes.", "is_harmless": adopts}
    return pages.confirm(request, agent, _HERE, form, submit=f"{verb} experiment", **words)
