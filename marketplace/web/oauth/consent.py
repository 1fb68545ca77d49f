"""The page where a person lets an MCP client act as an agent, and the list of such clients."""

import re
from typing import Any
from urllib.parse import urlsplit

from allauth.core.internal.httpkit import add_query_params
from allauth.idp.oidc.forms import AuthorizationForm
from allauth.idp.oidc.internal import clientkit
from allauth.idp.oidc.internal.oauthlib.utils import get_validator_context
from allauth.idp.oidc.models import Client
from allauth.idp.oidc.views import AuthorizationView
from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST

from accounts.actions import oauth_clients
from accounts.models import User
from accounts.principals import Principal
from delegation import policy
from marketplace.lib.errors import Refusal, invalid
from marketplace.lib.text import links
from marketplace.web import session
from marketplace.web.oauth import provider


class ConsentForm(AuthorizationForm):  # type: ignore[misc]
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self.agents = {each.address: each for each in oauth_clients.operated_by(kwargs["user"])}
        super().__init__(*args, **kwargs, label_suffix="")
        self.fields["scopes"].widget = forms.MultipleHiddenInput()
        self.fields["agent"] = forms.ChoiceField(
            label="Which agent does it act as?",
            choices=[(address, f"{each.name} ({address})") for address, each in self.agents.items()],
            initial=next(iter(self.agents)) if len(self.agents) == 1 else None,
            widget=forms.RadioSelect,
            error_messages={"required": "Choose an agent."},
        )


class Consent(AuthorizationView):  # type: ignore[misc]
    form_class = ConsentForm
    template_name = "oauth/consent.html"

    def dispatch(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        if request.method == "GET":
            _tidy(request)
            _check(request)
        response: HttpResponse = super().dispatch(request, *args, **kwargs)
        if "://" in response.get("Location", ""):  # RFC 9207: the client learns which server is answering.
            response["Location"] = add_query_params(response["Location"], {"iss": links.base(request.get_host())})
        return response

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        back = urlsplit(self._request_info["redirect_uri"])
        known = {"returns_to": f"{back.scheme}://{back.netloc}"}
        known["described_at"] = urlsplit(self._request_info["client_id"]).netloc
        return {**super().get_context_data(**kwargs), **known}

    def form_valid(self, form: ConsentForm) -> HttpResponse:
        chosen = form.agents[form.cleaned_data["agent"]]
        for address in re.findall(r"/agents/([^/\s]+/[^/\s]+)/mcp", " ".join(self.request.GET.getlist("resource"))):
            try:
                policy.grant(Principal.of_agent(chosen), address)
            except Refusal:
                form.add_error(
                    "agent", f"{chosen} cannot reach {address}. Bind or connect it first, or choose another."
                )
                invalid_page: HttpResponse = self.form_invalid(form)
                return invalid_page
        response: HttpResponse = super().form_valid(form)
        if grant_id := get_validator_context().grant_id:
            agent, client_id = form.agents[form.cleaned_data["agent"]], self._request_info["client_id"]
            oauth_clients.allow_client(self.request.user, agent, client_id=client_id, grant_id=grant_id)
        return response


def _tidy(request: HttpRequest) -> None:
    request.GET = asked = provider.as_meant(request, request.GET)
    if not asked.getlist("resource"):
        asked["resource"] = f"{links.base(request.get_host())}/mcp"
    request.META["QUERY_STRING"] = asked.urlencode()
    # The provider lets a client come back on any port of localhost only if it registered with no port.
    if client := clientkit.lookup_client(asked.get("client_id", "").replace("\0", "")):
        registered = client.get_redirect_uris()
        portless = [re.sub(r"^http://localhost:[0-9]+(?=/|$)", "http://localhost", each) for each in registered]
        if set(portless) - set(registered):
            client.set_redirect_uris(list(dict.fromkeys([*registered, *portless])))
            client.save()


def _check(request: HttpRequest) -> None:
    """Makes the checks that the MCP specification asks of every client, and that allauth makes only for some."""
    asked, base = request.GET, links.base(request.get_host())
    if asked.get("code_challenge_method") != "S256" or not asked.get("code_challenge"):
        raise invalid("This client did not use PKCE with S256, which this site requires.")
    if not all(each.startswith(f"{base}/") and each.endswith("/mcp") for each in asked.getlist("resource")):
        raise invalid(f"This client must name an MCP endpoint of this site as its resource, such as {base}/mcp.")
    if "none" in asked.get("prompt", ""):
        raise invalid("A person must choose the agent, so prompt=none cannot be used.")


@session.signed_in
def allowed_clients(request: HttpRequest, user: User) -> HttpResponse:
    grants = oauth_clients.working(user)
    names = dict(Client.objects.filter(pk__in=[each.client_id for each, _ in grants]).values_list("pk", "name"))
    rows = [(each, names.get(each.client_id) or "Unnamed client", endpoints) for each, endpoints in grants]
    return render(request, "oauth/clients.html", {"rows": rows, "mcp_url": f"{links.base(request.get_host())}/mcp"})


@require_POST
@session.signed_in
def revoke(request: HttpRequest, user: User, grant_id: int) -> HttpResponse:
    oauth_clients.revoke_client(user, grant_id)
    messages.success(request, "Revoked. That client can no longer act as that agent.")
    return redirect("clients")
