"""The editor's front page, beside the playground."""

from typing import Any

from django import forms
from django.http import HttpRequest, HttpResponse, QueryDict

from accounts.models import Agent
from accounts.principals import Principal
from delegation.hosted import experiments, knowledge, revisions, setup
from delegation.models import Audience
from drivethru import kinds
from drivethru.actions import listings
from drivethru.models import Listing, ListingState
from marketplace.web.agents import pages
from marketplace.web.editor.fields import TAB, prose_field
from marketplace.web.forms import Form, fingerprint, posted

_PARTS = ("instructions", "playbook")


class Prompting(Form):
    """The form for instructions and playbook. It saves only what was edited, so that two people can each change one."""

    drawn_instructions = forms.CharField(widget=forms.HiddenInput)
    drawn_playbook = forms.CharField(widget=forms.HiddenInput)
    instructions = prose_field(
        "Instructions", "The model reads these in every call, also a customer's. Keep secrets out.", 6, required=False
    )
    playbook = prose_field(
        "Playbook",
        "How to answer the questions that its suppliers and colleagues ask. It is absent in a customer's call.",
        5,
        required=False,
    )

    def __init__(self, data: QueryDict | None, **stored: str) -> None:
        super().__init__(data, initial=stored | {f"drawn_{key}": fingerprint(text) for key, text in stored.items()})

    def clean(self) -> dict[str, Any]:
        edited = {}
        for key in _PARTS:
            text, drawn = self.cleaned_data.get(key, "").replace("\r\n", "\n"), self.cleaned_data.get(f"drawn_{key}")
            if fingerprint(text) != drawn:
                edited[key] = text
                if drawn != self.initial[f"drawn_{key}"] and text != self.initial[key]:
                    self.redraw_with(**{f"drawn_{key}": self.initial[f"drawn_{key}"]})
                    self.add_error(key, "Someone else changed this meanwhile: see Revisions. Save again to replace it.")
        return edited


@pages.agent_view
def index(request: HttpRequest, actor: Principal, agent: Agent) -> HttpResponse:
    revision = revisions.current(agent)
    form = Prompting(posted(request), instructions=agent.instructions, playbook=revision.playbook)
    if request.method == "POST":
        actor.must_manage()
    if form.is_valid():
        with form.refusals(), revisions.as_one():
            listings.update_agent(actor, agent, instructions=form.cleaned_data.get("instructions"))
            if "playbook" in form.cleaned_data:
                setup.set_playbook(actor, agent, form.cleaned_data["playbook"])
            number = revisions.current(agent).number
            words = "Nothing had changed." if number == revision.number else f"Saved as revision {number}."
            return pages.done(request, agent, TAB, words)
    documents = list(knowledge.of(agent))
    reach = {
        "documents": sum(each.audience == Audience.CUSTOMERS for each in documents),
        "skills": sum(each["audience"] == Audience.CUSTOMERS for each in revision.skills),
    }
    return pages.tab(
        request,
        agent,
        "editor",
        form.status,
        form=form,
        revision=revision,
        experiment=experiments.running(agent),
        documents=documents,
        open=reach,
        closed={"documents": len(documents) - reach["documents"], "skills": len(revision.skills) - reach["skills"]},
        is_hosted=kinds.of(agent.runtime).is_hosted,
        is_published=Listing.objects.filter(pk=agent.pk, state=ListingState.LIVE).exists(),
        warnings=setup.warnings(agent),
    )
