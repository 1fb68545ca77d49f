"""The organization's webhook. Its secret and a Slack URL are credentials, so a stored one is never shown."""

from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils.html import format_html

from accounts.actions import webhooks
from accounts.models import Agent, Webhook
from accounts.principals import Principal
from marketplace.web import session
from marketplace.web.confirmation import confirm
from marketplace.web.forms import EditForm, posted

_FORMATS = {
    "standard": ("Signed JSON", "For your own service, signed as Standard Webhooks describes."),
    "slack": ("Slack", "Posts the question, its options and a link to answer it, through an incoming webhook."),
}


class WebhookForm(EditForm):
    format = forms.ChoiceField(
        label="Format",
        widget=forms.RadioSelect,
        choices=[(name, format_html("{}<small>{}</small>", *words)) for name, words in _FORMATS.items()],
    )
    url = forms.CharField(
        label="URL", required=False, widget=forms.URLInput({"autocomplete": "off", "data-secret": ""})
    )
    secret = forms.CharField(
        label="Your own secret",
        required=False,
        help_text="It starts with whsec_. Leave this empty to keep the current one, or to have one made.",
        widget=forms.PasswordInput({"autocomplete": "new-password"}),
    )
    renew = forms.BooleanField(label="Make a new secret", required=False)

    def __init__(self, data: Any, stored: Webhook | None) -> None:
        self.stored, self.hides_url = stored, bool(stored and stored.format == "slack")
        initial = {"format": stored.format if stored else "standard"}
        if stored and not self.hides_url:
            initial["url"] = webhooks.shown_url(stored)
        super().__init__(data, initial=initial, state=stored and [stored.url, stored.format, stored.secret])
        if self.hides_url:
            self.fields["url"].help_text = "A Slack URL is saved, and is not shown again. Leave this empty to keep it."

    def clean_url(self) -> str:
        url: str = self.cleaned_data["url"]
        if not url and not (self.hides_url and self.cleaned_data.get("format") == "slack"):
            raise forms.ValidationError("Give the URL to post to.")
        return url

    def save(self, actor: Principal, agent: Agent | None) -> str:
        """Returns its secret, if one was made that the person has yet to see."""
        given = self.cleaned_data
        renewed = webhooks.new_secret() if given.get("renew") and not given["secret"] else ""
        made = webhooks.set_webhook(
            actor, agent, url=given["url"], secret=given["secret"] or renewed, format=given["format"]
        )
        return "" if given["format"] == "slack" else made or renewed


@session.manager
def edit(request: HttpRequest, actor: Principal) -> HttpResponse:
    stored = actor.organization.webhooks.filter(agent=None).first()
    form, made = WebhookForm(posted(request), stored), ""
    if form.is_valid():
        with form.refusals():
            made = form.save(actor, None)
            if not made:
                messages.success(request, "The webhook is saved.")
                return redirect(request.path)
            form = WebhookForm(None, stored := actor.organization.webhooks.get(agent=None))
    context = {
        "tab": "webhook",
        "form": form,
        "made": made,
        "is_set": bool(stored),
        "last_error": stored and stored.last_error,
    }
    return render(request, "settings/webhook.html", context, status=form.status)


@session.manager
def remove(request: HttpRequest, actor: Principal) -> HttpResponse:
    if request.method == "POST":
        webhooks.remove_webhook(actor, None)
        messages.success(request, "The webhook is removed.")
        return redirect("settings-webhook")
    text = "Nothing more is posted to it, and its URL and secret are forgotten. Questions still reach the inbox."
    return confirm(request, "/settings/webhook/", title="Remove the webhook?", text=text, submit="Remove webhook")
