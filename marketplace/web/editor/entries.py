"""Adding, changing and removing skills and subagents."""

from collections.abc import Callable
from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.template.defaultfilters import pluralize

from accounts.models import Agent
from accounts.principals import Principal
from delegation.hosted import frontmatter, revisions, setup, toolbox
from drivethru import grants
from marketplace.lib.errors import Refusal, invalid, one
from marketplace.lib.validation import parsing
from marketplace.web.agents import pages
from marketplace.web.editor.fields import TAB, audience_field, files_field, prose_field
from marketplace.web.forms import EditForm, Form, posted


class SkillForm(EditForm):
    name = forms.CharField(label="Name", help_text="Letters, digits and hyphens, such as refunds.")
    description = prose_field("When to use it", "The model reads only this until it loads the skill.", 2)
    instructions = prose_field("Instructions", "You can use Markdown.", 12)
    audience = audience_field()


class SkillUpload(Form):
    uploads = files_field("SKILL.md files", "Each starts with a header that gives its name and description.", (".md",))
    audience = audience_field()
    replace = forms.BooleanField(label="Replace a skill that has the same name", required=False)


class SubagentForm(EditForm):
    name = forms.CharField(label="Name", help_text="Letters, digits and hyphens, such as checker.")
    description = prose_field("When to run it", "Its parent reads this.", 2)
    instructions = prose_field("Instructions", "It reads these also in a customer's call. Keep secrets out.", 8)
    scope = forms.ChoiceField(
        label="Its tools",
        help_text="It never has more than its parent has in that call, and it can always ask a question.",
        choices=[("all", "All of its parent's"), ("some", "Only some")],
        widget=forms.RadioSelect,
        initial="all",
    )
    tools = forms.MultipleChoiceField(label="Which tools", required=False, widget=forms.CheckboxSelectMultiple)


def _stored(agent: Agent, key: str, name: str | None) -> dict[str, Any]:
    entries = getattr(revisions.current(agent), key)
    return one((each for each in entries if each["name"] == name), key.removesuffix("s")) if name else {}


def _check_is_new(agent: Agent, key: str, name: str, advice: str) -> None:
    if any(each["name"] == name for each in getattr(revisions.current(agent), key)):
        raise invalid(f"There is a {key.removesuffix('s')} named {name} already. {advice}", "name")


def _edit(request: HttpRequest, agent: Agent, key: str, form: EditForm, save: Callable[..., None]) -> HttpResponse:
    what, name = key.removesuffix("s"), form.initial.get("name")
    if name:
        del form.fields["name"]
    if form.is_valid():
        with form.refusals():
            saved = name or setup.clean_name(form.cleaned_data["name"])
            if not name:
                _check_is_new(agent, key, saved, "Choose another, or edit that one.")
            save(**form.cleaned_data | {"name": saved})
            return pages.done(request, agent, TAB, f"The {what} {saved} is saved.")
    words = (
        {"title": f"{what.title()}: {name}", "remove": f"Remove {what}"}
        if name
        else {"title": f"New {what}", "submit": f"Add {what}"}
    )
    return pages.form_page(request, agent, TAB, form, **words)


@pages.agent_manager_view
def skill(request: HttpRequest, actor: Principal, agent: Agent, name: str | None = None) -> HttpResponse:
    form = SkillForm(posted(request), initial=_stored(agent, "skills", name))
    return _edit(request, agent, "skills", form, lambda **given: setup.save_skill(actor, agent, **given))


@pages.agent_manager_view
def subagent(request: HttpRequest, actor: Principal, agent: Agent, name: str | None = None) -> HttpResponse:
    stored = _stored(agent, "subagents", name)
    form = SubagentForm(posted(request), initial=stored | {"scope": "some" if "tools" in stored else "all"})
    own = {key: each.description[:120] for key, each in grants.capabilities(agent).items() if not each.is_chat}
    tools = dict.fromkeys(stored.get("tools", []), "") | own | toolbox.BUILT_IN
    form.fields["tools"].choices = pages.described({key: (key, words) for key, words in tools.items()})  # type: ignore[attr-defined]

    def save(scope: str, tools: list[str], **given: str) -> None:
        setup.save_subagent(actor, agent, tools=tools if scope == "some" else None, **given)

    return _edit(request, agent, "subagents", form, save)


@pages.agent_manager_view
def upload_skill(request: HttpRequest, actor: Principal, agent: Agent) -> HttpResponse:
    form = SkillUpload(posted(request), request.FILES or None)
    if form.is_valid():
        given, loaded, refused = form.cleaned_data, [], []
        with revisions.as_one():
            for number, file in enumerate(given["uploads"], 1):
                try:
                    parsed = parsing.parse(
                        setup.Skill, frontmatter.skill(file.read()) | {"audience": given["audience"]}
                    )
                    if not given["replace"]:
                        _check_is_new(agent, "skills", parsed.name, "Tick Replace to change it.")
                    setup.save_skill(actor, agent, **parsed.given())
                    loaded.append(parsed.name)
                except Refusal as refusal:
                    refused.append(f"File {number}, {file.name}, was not loaded. {refusal.detail}")
        if loaded:
            response = pages.done(request, agent, TAB, f"Loaded the skill{pluralize(loaded)} {', '.join(loaded)}.")
            for words in refused:
                messages.error(request, words)
            return response
        form.add_error(None, forms.ValidationError(list(refused)))
    return pages.form_page(request, agent, TAB, form, "upload", title="Upload skills", submit="Upload")


@pages.agent_manager_view
def remove(request: HttpRequest, actor: Principal, agent: Agent, key: str, name: str) -> HttpResponse:
    what = key.removesuffix("s")
    _stored(agent, key, name)
    if request.method == "POST":
        setup.remove(actor, agent, key, name)
        return pages.done(request, agent, TAB, f"The {what} {name} is removed.")
    text = "Restoring an earlier revision brings it back."
    return pages.confirm(request, agent, TAB, title=f"Remove the {what} {name}?", text=text, submit=f"Remove {what}")
