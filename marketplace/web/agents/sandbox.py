"""Choosing what serves an agent's test calls."""

from typing import Any

from django import forms
from django.http import HttpRequest, HttpResponse

from accounts import access
from accounts.models import Agent
from accounts.principals import Principal
from drivethru.actions import sandboxes
from marketplace.web.agents import pages
from marketplace.web.forms import EditForm, posted

_COLLEAGUE = "colleague"
_WAYS = {
    "": ("None", "A test call can only read, or chat with a hosted model. Any other is refused."),
    _COLLEAGUE: ("Another of your agents", "It has capabilities of the same names, and a test system behind them."),
    sandboxes.SELF: ("This agent itself", "It takes tests that change something only if you tick the box below."),
}


class SandboxForm(EditForm):
    way = forms.ChoiceField(
        label="What serves them", required=False, widget=forms.RadioSelect, choices=pages.described(_WAYS)
    )
    sandbox = forms.ChoiceField(label="Which agent", required=False)
    honours_tests = forms.BooleanField(
        label="Its own code reads “test” in each call's context, and then changes nothing live",
        required=False,
        help_text="A stock MCP server or A2A agent does not, so there a test would place a real order. "
        "A new source or address clears this. In a manifest it is honours_tests.",
    )

    def clean(self) -> dict[str, Any]:
        given = super().clean()
        if given.get("way") == _COLLEAGUE and given.get("sandbox") == "":
            self.add_error("sandbox", "Choose the agent. If it is not here yet, add it under Agents first.")
        return given


@pages.agent_manager_view
def edit(request: HttpRequest, actor: Principal, agent: Agent) -> HttpResponse:
    name = sandboxes.name_of(agent)
    initial = (
        {"way": name} if name in _WAYS and name != _COLLEAGUE else {"way": _COLLEAGUE, "sandbox": str(agent.sandbox)}
    )
    form = SandboxForm(posted(request), initial=initial | {"honours_tests": agent.honours_tests})
    colleagues = [(each.address, f"{each.name} ({each})") for each in access.agents(actor).exclude(pk=agent.pk)]
    form.fields["sandbox"].choices = [("", "Choose an agent"), *colleagues]  # type: ignore[attr-defined]
    if form.is_valid():
        given = form.cleaned_data

        def save() -> None:
            sandboxes.set_honours_tests(actor, agent, given["honours_tests"])
            sandboxes.set_sandbox(actor, agent, given["sandbox" if given["way"] == _COLLEAGUE else "way"])

        if form.save_once_accepted(agent, save):
            return pages.done(request, agent, "settings/", "The sandbox is saved.")
    intro = f"A test call has the address, pins and approvals of {agent.name}. Only what serves it differs."
    return pages.form_page(request, agent, "settings/", form, title="Sandbox for test calls", intro=intro)
