"""Single sign-on in the browser, against an OpenID Connect provider that runs as a process of its own."""

import json
import subprocess

import pytest
from playwright.sync_api import expect

from tests.support import services
from tests.support.site import ROOT, Pages

OWNER, PASSWORD = "owner@fictional.example", "a fictional pass phrase"
PEOPLE = {
    "verified": {"email": OWNER.upper(), "email_verified": True},
    "unverified": {"email": OWNER, "email_verified": False},
    "unstated": {"email": OWNER},
    "stranger": {"email": "new@fictional.example", "email_verified": True},
}


@pytest.fixture
def provider():
    port = services.free_port()
    people = [f"--user-claims={json.dumps({'sub': name} | claims)}" for name, claims in PEOPLE.items()]
    program = ROOT / ".venv/peers/oidc/bin/oidc-provider-mock"
    command = [services.need(program.exists() and program, "Run: make peers"), f"--port={port}", *people]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        services.until(lambda: services.listens(port), 60)
        process.url = f"http://127.0.0.1:{port}"
        yield process
        process.kill()


def test_only_a_verified_address_signs_in_and_a_provider_that_is_down_says_so(new_site, new_page, provider):
    site = new_site(
        OIDC_URL=provider.url, OIDC_CLIENT_ID="site", OIDC_CLIENT_SECRET="secret", SIGN_UP="invitation"
    ).start()
    site.apply({"slug": "acme", "members": [{"email": OWNER, "role": "owner"}]})

    def sign_in(name):
        page = new_page()
        page.route(
            lambda url: not url.startswith("http://127.0.0.1"), lambda route: route.abort()
        )  # The provider's styles.
        page.goto(f"{site.url}/settings/keys/")
        page.get_by_role("button", name="Continue with single sign-on").click()
        if name:
            page.locator(f"button[value={name}]").click()
        return page

    for name, words in (
        ("unverified", "has not verified"),
        ("unstated", "DRIVETHRU_OIDC_DOMAINS"),
        ("stranger", "no account"),
    ):
        page = sign_in(name)
        expect(page.get_by_text(words)).to_be_visible()
        assert "/accounts/login/" in page.request.get(f"{site.url}/settings/keys/").url
    by_link = site.signed_in(OWNER)
    by_link.submit("/accounts/password/set/", password1=PASSWORD, password2=PASSWORD)

    def password_works():
        return Pages(base_url=site.url).submit("/accounts/login/", login=OWNER, password=PASSWORD).is_redirect

    assert password_works()
    page = sign_in("verified")
    expect(page.get_by_role("heading", name="Keys", exact=True)).to_be_visible()
    expect(page.get_by_text("your password no longer works")).to_be_visible()
    assert (password_works(), site.signed_in(OWNER).get("/settings/keys/").status_code) == (False, 200)
    site.client(f"acme/{OWNER}").ok("POST", "/organizations/acme/invitations", {"email": "new@fictional.example"})
    expect(sign_in("stranger").get_by_label("Short name")).to_be_visible()
    provider.kill()
    provider.wait()
    expect(sign_in(None).get_by_text("could not be reached")).to_be_visible()
