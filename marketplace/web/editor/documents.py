"""Uploading, writing and removing an agent's documents."""

from pathlib import PurePath

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.template.defaultfilters import pluralize

from accounts.models import Agent
from accounts.names import MAX_NAME
from accounts.principals import Principal
from delegation.hosted import knowledge
from delegation.models import Audience, Document
from drivethru.models import Passage
from marketplace.lib.database import async_db
from marketplace.lib.errors import Refusal, invalid, one
from marketplace.lib.text import documents, tables
from marketplace.web.agents import pages
from marketplace.web.editor.fields import TAB, audience_field, files_field, prose_field
from marketplace.web.forms import EditForm, Form, posted
from marketplace.web.pagination import page_of

_MOST_TO_EDIT = 200_000
"""A longer text would make the page slow, so only its passages are shown."""
_PASSAGES_ON_A_PAGE = 10


class Upload(Form):
    uploads = files_field(
        "Files",
        f"{documents.KINDS}. Each is named after its file. For a table, the workbook is better than its PDF.",
        documents.ENDINGS,
    )
    audience = audience_field()
    replace = forms.BooleanField(
        label="Replace a document that has the same name",
        help_text="Who can reach it is then set as chosen above.",
        required=False,
    )


class Writing(EditForm):
    name = forms.CharField(label="Name", max_length=MAX_NAME)
    text = prose_field("Text", "A line that starts with # is a heading.", 16, strip=False)
    audience = audience_field()


@pages.agent_manager_view
def upload(request: HttpRequest, actor: Principal, agent: Agent) -> HttpResponse:
    form = Upload(posted(request), request.FILES or None)
    if form.is_valid():
        loaded: dict[str, str] = {}
        replaced: list[str] = []
        refused: list[str] = []
        left_out: list[str] = []
        for file in form.cleaned_data["uploads"]:
            try:
                name = knowledge.name_in_use(agent, PurePath(file.name).stem)
                if name in loaded:
                    problem = f"It would get the same name as {loaded[name]}. Rename one of them."
                    raise invalid(f"{file.name} was not loaded. {problem}")
                exists = knowledge.of(agent).filter(name=name).exists()
                if exists and not form.cleaned_data["replace"]:
                    problem = f"There is a document named {name} already. Rename the file, or tick Replace."
                    raise invalid(f"{file.name} was not loaded. {problem}")
                async_db.release_connection()
                content = knowledge.from_file(name, file.name, file.read())
                knowledge.save(actor, agent, name, content, form.cleaned_data["audience"])
                loaded[name] = file.name
                replaced += [name] if exists else []
                left_out.append(knowledge.what_is_left_out(name, content.left_out))
            except Refusal as refusal:
                refused.append(refusal.detail)
        if loaded:
            reach = "Customers" if form.cleaned_data["audience"] == Audience.CUSTOMERS else "Only your organization"
            outcomes = {"Loaded": [name for name in loaded if name not in replaced], "Replaced": replaced}
            done = " ".join(f"{verb} {', '.join(names)}." for verb, names in outcomes.items() if names)
            words = f"{done} {reach} can reach {pluralize(loaded, 'it,them')}."
            response = pages.done(request, agent, TAB, words)
            for words in filter(None, left_out):
                messages.warning(request, words)
            for words in refused:
                messages.error(request, words)
            return response
        form.add_error(None, forms.ValidationError(list(refused)))
    return pages.form_page(request, agent, TAB, form, "upload", title="Upload documents", submit="Upload")


def _document(agent: Agent, pk: int) -> Document:
    return one(Document.objects.filter(agent=agent, pk=pk), "document")


@pages.agent_manager_view
def edit(request: HttpRequest, actor: Principal, agent: Agent, pk: int | None = None) -> HttpResponse:
    stored = _document(agent, pk) if pk is not None else None
    initial = {"text": stored.text, "audience": stored.audience} if stored else {}
    form = Writing(posted(request), initial=initial, state=stored and [stored.digest, stored.audience])
    if stored:
        del form.fields["name"]
    if stored and len(stored.text) > _MOST_TO_EDIT:
        del form.fields["text"]
    if form.is_valid():
        with form.refusals():
            given = form.cleaned_data
            name = stored.name if stored else knowledge.name_in_use(agent, given["name"])
            if not stored and knowledge.of(agent).filter(name=name).exists():
                raise invalid("There is a document of that name. Choose another, or edit that one.", "name")
            if not given.get("text", "kept").strip():
                raise invalid("Write its text.", "text")
            content = knowledge.from_text(name, given["text"]) if "text" in given else None
            knowledge.save(actor, agent, name, content, given["audience"])
            return pages.done(request, agent, TAB, f"{name} is saved.")
    passages = Passage.objects.filter(searchable=stored.searchable_id if stored else 0).only("place", "text")
    page = page_of(request, passages.order_by("pk"), _PASSAGES_ON_A_PAGE)
    words = (
        {"title": stored.name, "remove": "Remove document"}
        if stored
        else {"title": "New document", "submit": "Add document"}
    )
    shown = {"document": stored, "page": page, "passages": map(_shown, page)}
    return pages.form_page(request, agent, TAB, form, "document", **shown, **words)


def _shown(passage: Passage) -> tuple[str, list[tuple[str, list[str]]], int]:
    """Its place, each line with its cells if it is a table's row, and the most cells in a row."""
    lines = [(line, tables.cells_of(line) if tables.is_row(line) else []) for line in passage.text.split("\n")]
    return passage.place, lines, max(len(cells) for _, cells in lines)


@pages.agent_manager_view
def remove(request: HttpRequest, actor: Principal, agent: Agent, pk: int) -> HttpResponse:
    document = _document(agent, pk)
    if request.method == "POST":
        knowledge.remove(actor, document)
        return pages.done(request, agent, TAB, f"{document.name} is removed.")
    text = f"{agent.name} can no longer search it. Revisions hold no documents, so only you can bring it back."
    return pages.confirm(request, agent, TAB, title=f"Remove {document.name}?", text=text, submit="Remove document")
