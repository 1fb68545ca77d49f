"""Signing in behind a company's proxy and certificate authority. The provider and the model hub are stand-ins."""

import base64
import hashlib
import json
import re
import subprocess
import sys
import time
from urllib.parse import urlencode

import httpx
import pytest
from django.core.exceptions import ValidationError
from starlette.responses import JSONResponse, RedirectResponse, Response

from marketplace.web.oauth import provider as oauth_provider
from tests.support import patient
from tests.support.oauth import allow
from tests.support.site import ROOT, Pages
from tests.support.tls import PrivateNetwork
from tests.support.world import World

pytestmark = pytest.mark.once


@pytest.fixture
def network(upstreams, tmp_path):
    return PrivateNetwork(upstreams, tmp_path)


class Provider:
    """An OpenID Connect provider whose ID token and user info say what a test sets."""

    def __init__(self, upstreams, network):
        self.url, self.token, self.info = network.secure(upstreams.handler(self._serve)), {}, {}

    async def _serve(self, request):
        place = request.url.path.rpartition("/")[2]
        if place == "token":
            claims = {"iss": self.url, "aud": "site", "sub": "1", "exp": time.time() + 60, "iat": time.time() - 1}
            parts = ({"alg": "RS256"}, claims | self.token, "checked by TLS")
            token = ".".join(base64.urlsafe_b64encode(json.dumps(each).encode()).decode().rstrip("=") for each in parts)
            return JSONResponse({"access_token": "a", "token_type": "Bearer", "id_token": token})
        if place == "userinfo":
            return JSONResponse({"sub": "1"} | self.info)
        endpoints = {f"{each}_endpoint": f"{self.url}/{each}" for each in ("authorization", "token", "userinfo")}
        return JSONResponse({"issuer": self.url, "jwks_uri": f"{self.url}/keys"} | endpoints)


def test_an_address_counts_if_either_claim_verifies_it_or_its_domain_is_trusted(new_site, upstreams, network):
    provider, ours, other = Provider(upstreams, network), "ann@trusted.example", "bob@other.example"
    client = {"OIDC_URL": provider.url, "OIDC_CLIENT_ID": "site", "OIDC_CLIENT_SECRET": "secret"}
    site = new_site(**client, **network.settings, OIDC_DOMAINS="Trusted.example, more.example").start()
    site.apply({"slug": "acme", "members": [{"email": each, "role": "owner"} for each in (ours, other)]})

    def signing_in(token, info):
        provider.token, provider.info, pages = token, info, Pages(base_url=site.url, timeout=60)
        form = {"csrfmiddlewaretoken": pages.hidden("/accounts/login/")["csrfmiddlewaretoken"]}
        asked = httpx.URL(pages.post("/accounts/oidc/sso/login/", data=form).headers["location"]).params
        back = pages.get(asked["redirect_uri"], params={"code": "c", "state": asked["state"]}, follow_redirects=True)
        return pages.get("/settings/keys/").is_success or back.text

    assert signing_in({"email": other, "email_verified": True}, {"email": other}) is True
    assert signing_in({}, {"email": other, "email_verified": "true"}) is True
    assert signing_in({}, {"email": ours}) is True
    assert "DRIVETHRU_OIDC_DOMAINS" in signing_in({}, {"email": other})
    assert "DRIVETHRU_OIDC_DOMAINS" in signing_in({"email": ours, "email_verified": True}, {"email": other})
    assert "has not verified" in signing_in({"email_verified": False}, {"email": ours})
    assert set(network.tunnels) == {f"localhost:{network.port}"}


def test_a_client_is_known_by_its_metadata_document(new_site, upstreams, network, shop):
    back, verifier, fetched = "http://localhost:8447/back", "v" * 50, []

    async def describe(request):
        fetched.append(name := request.url.path.rpartition("/")[2])
        if name == "moved.json":
            return RedirectResponse("client.json")
        document = {"client_id": f"{folder}/{name}", "client_name": "Fictional Desktop", "redirect_uris": [back]}
        return JSONResponse(document | {"scope": "openid", "grant_types": ["authorization_code", "implicit"]})

    def consent_url(site, name):
        challenge = base64.urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest()).decode().rstrip("=")
        asked = {"client_id": f"{folder}/{name}", "redirect_uri": back, "response_type": "code"}
        return f"{site.url}/oauth/authorize?{urlencode(asked)}&code_challenge={challenge}&code_challenge_method=S256"

    folder, trust = network.secure(upstreams.handler(describe)), network.settings["OUTBOUND_CA_FILE"]
    world = World(site := new_site(OUTBOUND_CA_FILE=trust).start(), shop)
    assert patient.get(f"{site.url}/.well-known/oauth-authorization-server").json()[
        "client_id_metadata_document_supported"
    ]
    owner = site.signed_in(f"owner@{world.buyer}.example")
    assert f"localhost:{network.port}" in owner.get(consent_url(site, "client.json")).text
    given = {"client_id": f"{folder}/client.json", "redirect_uri": back, "code_verifier": verifier}
    given |= {"grant_type": "authorization_code", "code": allow(world, consent_url(site, "client.json"))["code"]}
    assert patient.post(f"{site.url}/oauth/token", data=given).json()["scope"] == "mcp"
    assert "Fictional Desktop" in owner.get("/clients/").text
    assert 'value="grant"' not in owner.get(consent_url(site, "moved.json")).text
    assert (fetched.count("client.json"), "moved.json" in fetched) == (1, True)


def test_a_public_site_fetches_no_client_document_from_a_private_address(settings, network):
    settings.PUBLIC_URL = "https://agents.example"
    with pytest.raises(ValidationError, match="not public"):
        oauth_provider.cimd.fetch_metadata(f"https://localhost:{network.port}/client.json")


@pytest.mark.slow
def test_the_search_model_is_fetched_at_its_pinned_revision_through_the_proxy(upstreams, network, tmp_path):
    asked = []

    async def hub(request):
        asked.append(request.url.path.split("/", 2)[2])
        return Response(b"{}", headers={"ETag": '"a"', "X-Repo-Commit": request.url.path.split("/")[-2]})

    env = {f"DRIVETHRU_{name}": str(value) for name, value in (network.settings | {"DATA_DIR": tmp_path}).items()}
    env |= {"HOME": str(tmp_path), "HF_ENDPOINT": network.secure(upstreams.handler(hub))}
    fetch = "from drivethru.search import embedding_model as m; m._fetched(m.settings.SEARCH_MODEL, 'tokenizer.json')"
    subprocess.run([sys.executable, "manage.py", "shell", "-c", fetch], env=env, cwd=ROOT, check=True, timeout=120)
    assert re.fullmatch(r"Xenova/all-MiniLM-L6-v2/resolve/[0-9a-f]{40}/tokenizer.json", asked[-1])
    assert set(network.tunnels) == {f"localhost:{network.port}"}
