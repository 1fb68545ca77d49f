"""Making the key with which an organization orders from its own Drive-Thru site."""

from django import forms
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from accounts.principals import Principal
from delegation.actions import site_keys
from drivethru import grants
from marketplace.lib.text import links
from marketplace.web import session
from marketplace.web.directory.paths import listing_path
from marketplace.web.forms import Form, posted


class SiteKeyForm(Form):
    understood = forms.BooleanField(
        label="Our budgets, approvals and terms for these orders are kept on our own site",
        help_text="Orders with this key pass none of your rules here. The supplier's own rules still apply.",
        error_messages={"required": "Tick this if it is so. Otherwise, bind an agent here instead."},
    )


@session.manager
def create(request: HttpRequest, actor: Principal, org: str, slug: str) -> HttpResponse:
    target, form = grants.visible_offer(f"{org}/{slug}", actor.organization).listing.agent, SiteKeyForm(posted(request))
    context = {"form": form, "target": target, "back": listing_path(request, target)}
    if form.is_valid():
        with form.refusals():
            key, url = site_keys.create_site_key(actor, target.address)[1], links.absolute(target.get_absolute_url())
            offer = grants.visible_offer(target.address, actor.organization)
            entry = f'suppliers:\n  - {{slug: {target.slug}, a2a: {{url: "{url}", token: "${{SUPPLIER_KEY}}"}}}}'
            context |= {"key": key, "url": url, "offer": offer, "entry": entry}
    return render(request, "listing/site_key.html", context, status=form.status)
