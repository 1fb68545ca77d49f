"""Exporting the organization's manifest, and applying a pasted one."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from accounts.principals import Principal
from marketplace.manifest import export, files, validate
from marketplace.manifest.apply import apply_as
from marketplace.manifest.problems import Invalid, Problem
from marketplace.web import session
from marketplace.web.forms import Form, posted


class Pasted(Form):
    manifest = forms.CharField(
        label="Manifest",
        strip=False,
        help_text="Write values out: ${NAME} and command work only from a terminal. New members get an invitation.",
        widget=forms.Textarea({"class": "mono", "rows": 14, "spellcheck": "false"}),
    )
    prune = forms.BooleanField(
        label="Also remove what it does not list",
        required=False,
        help_text="That can delete agents for good, and remove members.",
    )


def _apply(actor: Principal, document: files.Document, prune: bool) -> None:
    specs = validate.validate(document.data, document.problems, peers=prune).organizations
    if [each.slug for each in specs] != [actor.organization.slug]:
        raise Invalid([Problem(("organizations",), f"List one organization, with the slug {actor.organization.slug}.")])
    try:
        apply_as(actor, specs[0], prune=prune)
    except Invalid as invalid:
        placed = [replace(each, location=("organizations", 0, *each.location)) for each in invalid.problems]
        raise Invalid(placed) from None


def _problems(actor: Principal, manifest: str, prune: bool) -> list[str]:
    """Applies it, unless there are any."""
    document = None
    try:
        with TemporaryDirectory() as folder:
            path = Path(folder, "manifest.yaml")
            path.write_text(manifest, encoding="utf-8")
            document = files.Document(path, environment={})
        _apply(actor, document, prune)
    except Invalid as invalid:
        if document is None:
            return [str(each) for each in invalid.problems]
        return [document.describe(each).replace(f"{document.path}:", "Line ", 1) for each in invalid.problems]
    return []


@session.manager
def edit(request: HttpRequest, actor: Principal) -> HttpResponse:
    form = Pasted(posted(request))
    if form.is_valid():
        if not (problems := _problems(actor, **form.cleaned_data)):
            messages.success(request, "The manifest is applied.")
            return redirect(request.path)
        form.add_error(None, forms.ValidationError([*problems, "Nothing was changed."]))
    return render(request, "settings/manifest.html", {"tab": "manifest", "form": form}, status=form.status)


@session.manager
def download(request: HttpRequest, actor: Principal) -> HttpResponse:
    headers = {"Content-Disposition": f'attachment; filename="{actor.organization.slug}.yaml"'}
    return HttpResponse(files.dump(export.export(actor)), "application/yaml; charset=utf-8", headers=headers)
