"""A person's part in an OAuth sign-in, and a place for the official client to keep its tokens."""

import base64
import hashlib
import html
import re
from urllib.parse import parse_qsl, urlencode, urlsplit

import httpx

from tests.support import patient


class Storage:
    tokens = client = None

    async def get_tokens(self):
        return self.tokens

    async def set_tokens(self, tokens):
        self.tokens = tokens

    async def get_client_info(self):
        return self.client

    async def set_client_info(self, client):
        self.client = client


def allow(world, url, role="owner"):
    """Signs in as a person of the buyer, and lets the client act as purchasing. Returns the callback's query."""
    with httpx.Client(timeout=60) as person:
        person.get(world.site.login_url(f"{role}@{world.buyer}.example"))
        page = person.get(url)
        assert page.status_code == 200, page.headers.get("location") or page.text
        hidden = re.findall(r'<input type="hidden" name="(\w+)" value="([^"]*)"', page.text)
        form = {name: html.unescape(value) for name, value in hidden} | {"action": "grant", "agent": world.purchasing}
        return dict(parse_qsl(urlsplit(person.post(url, data=form).headers["location"]).query))


def access_token(world, role):
    """Registers a client for /mcp, and has that person allow it."""
    url, back, verifier = world.site.url, "http://127.0.0.1:1/back", "v" * 50
    client = patient.post(f"{url}/oauth/register", json={"redirect_uris": [back], "token_endpoint_auth_method": "none"})
    same = {"client_id": client.json()["client_id"], "redirect_uri": back, "resource": f"{url}/mcp"}
    challenge = base64.urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest()).decode().rstrip("=")
    asked = same | {"response_type": "code", "code_challenge": challenge, "code_challenge_method": "S256"}
    code = allow(world, f"{url}/oauth/authorize?{urlencode(asked)}", role)["code"]
    given = same | {"grant_type": "authorization_code", "code": code, "code_verifier": verifier}
    return patient.post(f"{url}/oauth/token", data=given).json()["access_token"], same["client_id"]
