"""A drive-thru's listing, and asking its publisher for access."""

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_safe

from accounts import access
from accounts.principals import Principal
from delegation.reports import reliability
from drivethru import grants, listing_details, login_lookup, sandboxes
from drivethru.actions import customers
from drivethru.grants import CustomerOffer
from drivethru.models import Access, Visibility
from marketplace.web import session
from marketplace.web.agents.overview import overview
from marketplace.web.arguments import schema_description
from marketplace.web.directory.changes import pending_for
from marketplace.web.directory.paths import listing_path
from marketplace.web.directory.snippets import snippets
from marketplace.web.forms import Form, posted
from marketplace.web.pagination import page_of

_CAPABILITIES_ON_A_PAGE = 50


class AccessRequest(Form):
    note = forms.CharField(
        label="Note (optional)",
        required=False,
        max_length=customers.MAX_NOTE,
        help_text="Say who you are and what you need it for. Give your customer number, if you have one.",
        widget=forms.Textarea({"rows": 4}),
    )


def _draw(
    request: HttpRequest, offer: CustomerOffer, actor: Principal | None, *, is_preview: bool = False
) -> HttpResponse:
    target, upstreams, offered = offer.listing.agent, listing_details.upstreams(offer), offer.offered
    down = {each.pk for each in upstreams if not each.is_up}
    bindings = list(listing_details.bindings(actor, target.address)) if actor else []
    is_open = offer.is_admitted or offer.listing.access == Access.OPEN or offer.listing.visibility == Visibility.PRIVATE
    may_act = actor is None or actor.manages
    wants_login = any(each.needs_account for each in offer.all.values())
    page = page_of(request, list(offer.shown.items()), _CAPABILITIES_ON_A_PAGE)
    capabilities = [
        {
            "capability": each,
            "arguments": schema_description.rows(offer.schema(each)),
            "result": schema_description.result_rows(each.output_schema),
            "is_offered": name in offered,
            "is_closed": bool(offer.pins.trouble(each)),
            "is_down": each.upstream_id in down,
        }
        for name, each in page
    ]
    orders = [name for name, each in offered.items() if each.effect != "read"] if target.sandbox_id else []
    refused_tests = sandboxes.gaps(target) if orders else {}
    context = {
        "offer": offer,
        "takes_test_orders": any(name not in refused_tests for name in orders),
        "untestable": [name for name in orders if name in refused_tests],
        "target": target,
        "is_preview": is_preview,
        "buying_as": actor.organization.slug
        if actor and target.organization.slug in session.memberships(request)
        else "",
        "is_open": is_open,
        "may_act": may_act,
        "may_try": may_act and is_open and bool(offered),
        "capabilities": capabilities,
        "page": page,
        "gone": listing_details.gone(offer),
        "process": next((each for each in upstreams if each.traits.dials_in), None),
        "is_down": any(each.pk in down and not each.traits.dials_in for each in upstreams),
        "record": reliability.of(target.pk),
        "days_of_record": reliability.days(),
        "snippets": snippets(offer, {name for each in bindings for name in offer.bound(each)}),
        "bindings": bindings,
        "logins": login_lookup.at_agent(target, actor.organization.pk if actor else 0) if wants_login else [],
        "changes": pending_for(offer, bindings),
        "kept": listing_details.kept_about(actor.organization).filter(agent=target).count() if actor else 0,
    }
    return render(request, "listing/listing.html", context)


@require_safe
@session.public
def agent_page(request: HttpRequest, actor: Principal | None, org: str, slug: str) -> HttpResponse:
    actor = session.follow(request, org.lower())
    if actor and actor.organization.slug == org.lower():
        return overview(request, access.agent(actor, slug))
    return _draw(request, grants.visible_offer(f"{org}/{slug}", actor.organization if actor else None), actor)


@require_safe
@session.member
def listing(request: HttpRequest, actor: Principal, org: str, slug: str) -> HttpResponse:
    """Shows a listing.

    It never switches organization, so that someone who also belongs to the publisher can still buy.
    """
    if actor.organization.slug == org.lower():
        return _draw(request, listing_details.preview(access.agent(actor, slug)), None, is_preview=True)
    return _draw(request, grants.visible_offer(f"{org}/{slug}", actor.organization), actor)


@session.manager
def request_access(request: HttpRequest, actor: Principal, org: str, slug: str) -> HttpResponse:
    offer = grants.visible_offer(f"{org}/{slug}", actor.organization)
    target, form = offer.listing.agent, AccessRequest(posted(request))
    back = listing_path(request, target)
    if not offer.may_ask:
        return redirect(back)
    if form.is_valid():
        with form.refusals():
            customers.request_access(actor, target.address, note=form.cleaned_data["note"])
            messages.success(request, "Your request is sent.")
            return redirect(back)
    context = {"form": form, "target": target, "back": back}
    return render(request, "listing/request_access.html", context, status=form.status)
