"""Proving the organization's domain."""

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST

from accounts.actions import domains
from accounts.principals import Principal
from marketplace.web import session
from marketplace.web.confirmation import confirm
from marketplace.web.forms import Form, posted

_PAGE = "/settings/domain/"


class Claim(Form):
    domain = forms.CharField(
        label="Domain",
        help_text="Such as example.com. You will add a record to its DNS.",
        widget=forms.TextInput({"autocapitalize": "none", "spellcheck": "false"}),
    )


@session.manager
def index(request: HttpRequest, actor: Principal) -> HttpResponse:
    form = Claim(posted(request))
    if form.is_valid():
        with form.refusals():
            domains.claim(actor, form.cleaned_data["domain"])
            return redirect(_PAGE)
    return render(request, "settings/domain.html", {"form": form, "domain": domains.of(actor)}, status=form.status)


@require_POST
@session.manager
def check(request: HttpRequest, actor: Principal) -> HttpResponse:
    if not (domain := domains.check_now(actor)).problem:
        messages.success(request, f"{domain.name} is proved.")
    return redirect(_PAGE)


@session.manager
def remove(request: HttpRequest, actor: Principal) -> HttpResponse:
    actor.must_own()
    if (domain := domains.of(actor)) is None or request.method == "POST":
        domains.withdraw(actor)
        return redirect(_PAGE)
    text = "Your listings and calls stop showing it at once. To have it back, you would publish a new record."
    return confirm(request, _PAGE, title=f"Remove {domain.name}?", text=text, submit="Remove domain")
