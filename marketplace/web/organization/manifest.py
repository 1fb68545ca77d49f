"""Exporting the organization's manifest, and applying a pasted one."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from accounts.models import Organization
from accounts.parts.plans import Applied, Options
from accounts.parts.problems import Invalid, Problem
from accounts.principals import Principal
from marketplace.manifest import export, files, validate
from marketplace.manifest.apply import apply_as
from marketplace.manifest.spec import moved
from marketplace.web import session
from marketplace.web.forms import Form, fingerprint, posted


class Pasted(Form):
    manifest = forms.CharField(
        label="Manifest",
        strip=False,
        help_text="Write values out: ${NAME} and command work only from a terminal. New members get an invitation.",
        widget=forms.Textarea({"class": "mono", "rows": 14, "spellcheck": "false", "data-secret": ""}),
    )
    prune = forms.BooleanField(
        label="Also remove what it does not list",
        required=False,
        help_text="That can delete agents for good, and remove members. You see a preview first.",
    )
    keep = forms.BooleanField(
        label="Keep similar rules, schedules and triggers",
        required=False,
        help_text="Tick this if it adds one beside an existing one for the same capability, and both should apply.",
    )
    accept_changes = forms.BooleanField(
        label="Accept what it loosens",
        required=False,
        help_text="It may then drop a safeguard, give back what was taken away, and accept a supplier's new terms.",
    )


def _apply(actor: Principal, document: files.Document, options: Options) -> Applied:
    specs = validate.validate(document.data, document.problems, peers=options.prune).organizations
    # The export of an organization that was deleted rebuilds its set-up here.
    others = Organization.objects.exclude(pk=actor.organization.pk).filter(slug__in=[each.slug for each in specs])
    is_ours = len(specs) == 1 and (specs[0].slug == actor.organization.slug or others.filter(deleted=True).exists())
    if not is_ours:
        raise Invalid([Problem(("organizations",), f"List one organization, with the slug {actor.organization.slug}.")])
    try:
        is_rebuild = specs[0].slug != actor.organization.slug
        return apply_as(actor, moved(specs[0], actor.organization.slug), replace(options, is_rebuild=is_rebuild))
    except Invalid as invalid:
        placed = [replace(each, location=("organizations", 0, *each.location)) for each in invalid.problems]
        raise Invalid(placed) from None


def _try(actor: Principal, form: Pasted, *, dry_run: bool) -> Applied | None:
    """Applies or previews the pasted manifest. Any problems become the form's errors."""
    document = None
    try:
        with TemporaryDirectory() as folder:
            path = Path(folder, "manifest.yaml")
            path.write_text(form.cleaned_data["manifest"], encoding="utf-8")
            document = files.Document(path, environment={})
        prune, keep, accept_changes = (form.cleaned_data[each] for each in ("prune", "keep", "accept_changes"))
        return _apply(actor, document, Options(prune, dry_run, accept_changes, refuses_overlaps=not (prune or keep)))
    except Invalid as invalid:
        if invalid.has_overlaps or invalid.needs_acceptance:
            form.add_error(None, forms.ValidationError([each.text for each in invalid.problems]))
            if invalid.has_overlaps:
                advice = (
                    "Tick this to keep both. To replace the old one, delete it first, or remove all that is unlisted."
                )
                form.add_error("keep", f"Nothing was changed. {advice}")
            else:
                form.add_error("accept_changes", "Nothing was changed. If you mean that, tick this.")
            return None
        problems = [
            document.describe(each).replace(f"{document.path}:", "Line ", 1) if document else str(each)
            for each in invalid.problems
        ]
        form.add_error(None, forms.ValidationError([*problems, "Nothing was changed."]))
        return None


@session.manager
def edit(request: HttpRequest, actor: Principal) -> HttpResponse:
    form, preview = Pasted(posted(request)), None
    if form.is_valid():
        # Removing cannot be undone, so it is always previewed first.
        seen = fingerprint([form.cleaned_data["manifest"], form.cleaned_data["prune"]])
        dry_run = "preview" in request.POST or (form.cleaned_data["prune"] and request.POST.get("seen") != seen)
        applied = _try(actor, form, dry_run=dry_run)
        if applied and not dry_run:
            messages.success(request, "The manifest is applied.")
            for words in (*(each for each in applied.consequences if not each.is_evident), *applied.warnings):
                messages.warning(request, str(words).replace("--accept-changes", "“Accept what it loosens”"))
            if not applied.secrets:
                return redirect(request.path)
            return render(
                request, "settings/manifest.html", {"tab": "manifest", "form": Pasted(), "secrets": applied.secrets}
            )
        if applied:
            is_refused = (
                any(each.needs_acceptance for each in applied.consequences) and not form.cleaned_data["accept_changes"]
            )
            preview = {"applied": applied, "changes": applied.changes, "seen": seen, "is_refused": is_refused}
    context = {"tab": "manifest", "form": form, "preview": preview}
    return render(request, "settings/manifest.html", context, status=form.status)


@session.manager
def download(request: HttpRequest, actor: Principal) -> HttpResponse:
    headers = {"Content-Disposition": f'attachment; filename="{actor.organization.slug}.yaml"'}
    return HttpResponse(files.dump(export.export(actor)), "application/yaml; charset=utf-8", headers=headers)
