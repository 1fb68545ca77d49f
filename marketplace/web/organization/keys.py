"""Listing, creating and revoking API keys."""

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render

from accounts import access
from accounts.actions import keys
from accounts.principals import Principal
from marketplace.lib.text import links
from marketplace.web import session
from marketplace.web.confirmation import confirm
from marketplace.web.forms import Form, posted
from marketplace.web.pagination import page_of

_SPANS = {1: "a day", 7: "a week", 30: "30 days", 90: "90 days", 365: "a year"}


class NewKey(Form):
    name = forms.CharField(
        label="Name", max_length=keys.MAX_KEY_NAME, help_text="Where it will be used, such as Nightly reorder."
    )
    agent = forms.ChoiceField(
        label="Acts as",
        required=False,
        help_text="An agent's key calls what that agent may call. A personal key can do all that you can.",
    )
    expires_in = forms.TypedChoiceField(
        label="Expires",
        required=False,
        coerce=int,
        empty_value=None,
        choices=[("", "Never"), *((days * 86_400, f"After {words}") for days, words in _SPANS.items())],
    )
    read_only = forms.BooleanField(
        label="Read-only", required=False, help_text="It can read, and can change, call and answer nothing."
    )
    test = forms.BooleanField(
        label="A test key",
        required=False,
        help_text="Every call that it makes is a test. It sees no live call, and changes nothing else.",
    )


@session.member
def index(request: HttpRequest, actor: Principal) -> HttpResponse:
    page = page_of(request, keys.visible_keys(actor).order_by("-created"), 50)
    return render(request, "settings/keys.html", {"tab": "keys", "page": page})


@session.any_role
def create(request: HttpRequest, actor: Principal) -> HttpResponse:
    form = NewKey(posted(request), initial={"agent": request.GET.get("agent")})
    agents = access.agents(actor).values_list("slug", "address") if actor.manages else []
    form.fields["agent"].choices = [("", f"You ({actor.user})"), *agents]  # type: ignore[attr-defined]
    if actor.only_reads:
        del form.fields["read_only"], form.fields["test"]
    if form.is_valid():
        slug = form.cleaned_data.pop("agent")
        holder = access.agent(actor, slug) if slug else access.member(actor, str(actor.user))
        key, text = keys.create_key(actor, holder, **form.cleaned_data)
        example = f'curl {links.absolute("/api/v1/targets")} -H "Authorization: Bearer {text}"'
        # No redirect: the key would have to be stored where the server could read it.
        return render(request, "settings/key_created.html", {"key": key, "secret": text, "example": example})
    return render(request, "settings/key_new.html", {"form": form}, status=form.status)


@session.any_role
def revoke(request: HttpRequest, actor: Principal, prefix: str) -> HttpResponse:
    key = get_object_or_404(keys.visible_keys(actor), prefix=prefix)
    if request.method == "POST":
        keys.revoke_key(actor, prefix)
        messages.success(request, f"The key {key.name} is revoked.")
        return redirect("settings-keys")
    holder = key.membership.user if key.membership else key.agent
    text = f"Whatever uses it to act as {holder} stops working at once. This can't be undone."
    return confirm(request, "/settings/keys/", title=f"Revoke the key {key.name}?", text=text, submit="Revoke key")
