"""An owner's day, from an empty database."""

import base64
import csv
import re
import time

import yaml
from cryptography.hazmat.primitives.hashes import SHA1
from cryptography.hazmat.primitives.twofactor.totp import TOTP
from playwright.sync_api import expect

from tests.journeys.audit import audit
from tests.support.services import until
from tests.support.site import Client

OLIVE, MARK, PASSWORD = "olive@globex.example", "mark@globex.example", "a fictional passphrase"


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def follow(page, name):
    page.get_by_role("link", name=name, exact=True).click()


def from_menu(page, name):
    page.locator("#organization-menu").click()
    page.locator(".menu-items").get_by_text(name).click()


def link_mailed_to(site, address, path):
    def newest():
        return re.findall(rf"http\S+{path}\S+", "\n".join(each.get_content() for each in site.mail(address)))[-1:]

    return until(newest)[0]


def download(page, name):
    with page.expect_download() as started:
        page.get_by_role("link", name=name).or_(page.get_by_role("button", name=name)).click()
    return started.value.path().read_text()


def sign_up(page, site):
    page.goto(f"{site.url}/settings/keys/")
    audit(page)
    follow(page, "Create an account")
    page.get_by_label("Email").fill(" Olive@Globex.example ")
    page.get_by_label("Password").fill("short")
    press(page, "Create account")
    expect(page.locator(".error-summary")).to_be_focused()
    audit(page)
    page.get_by_label("Password").fill(PASSWORD)
    press(page, "Create account")
    page.get_by_label("Name", exact=True).fill("Globex")
    audit(page)
    press(page, "Create organization")
    expect(page).to_have_url(f"{site.url}/settings/keys/")


def invite(page, site, new_page):
    from_menu(page, "Settings")
    follow(page, "Invite a colleague")
    page.get_by_label("Email").fill("Mark@Globex.example")
    audit(page)
    press(page, "Send invitation")
    expect(page.locator("#invitation-link")).to_have_text(link := link_mailed_to(site, MARK, "/invitations/"))
    audit(page)
    follow(page, "Done")
    expect(page.get_by_text("Expires in 14 days")).to_be_visible()
    audit(page)

    mark = new_page(link)
    audit(mark)
    follow(mark, "Create an account")
    expect(mark.get_by_label("Email")).to_have_value(MARK)
    mark.get_by_label("Password").fill(PASSWORD)
    press(mark, "Create account")
    press(mark, "Accept invitation")
    expect(mark.get_by_text("You have joined Globex.")).to_be_visible()
    mark.goto(link)
    expect(mark.get_by_text("This invitation was used already.")).to_be_visible()
    assert mark.goto(f"{site.url}/settings/audit/").status == 403
    audit(mark)
    return mark


def set_roles_and_go_away(page, mark):
    page.reload()
    follow(page, f"Manage {MARK}")
    page.get_by_role("radio", name="Admin").check()
    audit(page)
    press(page, "Save role")
    follow(page, f"Manage {OLIVE}")
    assert mark.reload().status == 200
    follow(page, "Leave organization")
    press(page, "Leave organization")
    expect(page.get_by_text("is the last owner")).to_be_visible()
    follow(page, "Cancel")
    page.get_by_label("Away until").fill("2099-01-31")
    page.get_by_label("Deputy").select_option(MARK)
    press(page, "Save time away")
    expect(page.get_by_text(f"Away until 31 Jan 2099, with {MARK} as deputy")).to_be_visible()


def apply_a_manifest(page, shop):
    follow(page, "Manifest")
    manifest = f"organizations:\n- slug: globex\n  agents:\n  - slug: desk\n    a2a: {{url: '{shop.url}'}}\n"
    page.get_by_label("Manifest").fill(manifest + "    hold_secnds: 5\n")
    press(page, "Apply manifest")
    expect(page.locator(".error-summary")).to_contain_text("Line 6")
    audit(page)
    page.get_by_role("textbox", name="Manifest").fill(manifest)
    press(page, "Apply manifest")
    expect(page.get_by_text("The manifest is applied.")).to_be_visible()
    (exported,) = yaml.safe_load(download(page, "Export manifest"))["organizations"]
    assert [each["role"] for each in exported["members"]] == ["owner", "admin"]
    assert [each["slug"] for each in exported["agents"]] == ["desk"]


def make_and_revoke_a_key(page, site):
    follow(page, "Keys")
    audit(page)
    follow(page, "Create a key")
    page.get_by_label("Name").fill("Nightly reorder")
    page.get_by_label("Acts as").select_option("globex/desk")
    audit(page)
    press(page, "Create key")
    key = page.locator("#new-key").inner_text()
    press(page, "Copy the key")
    assert page.evaluate("navigator.clipboard.readText()") == key
    audit(page)
    Client(site, key).ok("GET", "/targets")
    follow(page, "Done")
    expect(page.get_by_text("Last used")).to_be_visible()
    assert key not in page.content()
    audit(page)
    follow(page, "Revoke Nightly reorder")
    press(page, "Revoke key")
    expect(page.get_by_text("No keys yet")).to_be_visible()
    assert Client(site, key).refused("GET", "/targets") == "unauthenticated"


def set_a_webhook(page, shop):
    follow(page, "Webhook")
    page.get_by_label("URL").fill(f"{shop.url}/hook")
    press(page, "Save webhook")
    expect(page.locator("#new-secret")).to_contain_text("whsec_")
    audit(page)


def turn_on_two_factor(page, site):
    from_menu(page, "Your account")
    audit(page)
    follow(page, "Two-factor sign-in")
    follow(page, "Activate")
    audit(page)
    page.get_by_label("Password").fill(PASSWORD)
    press(page, "Confirm")
    secret = page.get_by_label("Authenticator secret").input_value()
    app = TOTP(base64.b32decode(secret), 6, SHA1(), 30)
    audit(page)
    page.get_by_label("Authenticator code").fill(app.generate(time.time()).decode())
    press(page, "Activate")
    expect(page.get_by_label("Unused codes")).to_be_visible()
    audit(page)
    follow(page, "Two-factor sign-in")
    audit(page)

    from_menu(page, "Sign out")
    expect(page.get_by_role("link", name="Sign in")).to_be_visible()
    page.goto(f"{site.url}/settings/")
    page.get_by_label("Email").fill(OLIVE)
    page.get_by_label("Password").fill(PASSWORD)
    press(page, "Sign in")
    page.get_by_label("Code").fill("wrong")
    press(page, "Sign In")
    expect(page.locator(".error-summary")).to_contain_text("Incorrect code")
    audit(page)
    page.get_by_role("textbox", name="Code").fill(app.generate(time.time() + 30).decode())
    press(page, "Sign In")
    expect(page).to_have_url(f"{site.url}/settings/")


def read_the_audit_log(page):
    follow(page, "Audit log")
    expect(page.get_by_text("Member role changed")).to_be_visible()
    audit(page)
    actions = {row["action"] for row in csv.DictReader(download(page, "Export CSV").splitlines())}
    assert actions >= {"organization.created", "member.invited", "member.joined", "key.created", "key.revoked"}


def rename_and_delete(page, mark):
    follow(page, "Organization")
    page.get_by_label("Name").fill("Globex Trading")
    press(page, "Save changes")
    expect(page.locator("#organization-menu")).to_contain_text("Globex Trading")
    audit(page)
    follow(page, "Delete organization")
    expect(page.get_by_text("deleted, with their listings: desk")).to_be_visible()
    audit(page)
    page.get_by_label("Type globex to confirm").fill("globex")
    press(page, "Delete organization")
    expect(page.get_by_text("Globex Trading is deleted.")).to_be_visible()
    mark.reload()
    expect(mark.get_by_role("heading", name="Create an organization")).to_be_visible()


def test_the_owners_day(new_site, new_page, shop):
    site, page = new_site().start(), new_page(permissions=["clipboard-read", "clipboard-write"])
    sign_up(page, site)
    mark = invite(page, site, new_page)
    set_roles_and_go_away(page, mark)
    apply_a_manifest(page, shop)
    make_and_revoke_a_key(page, site)
    set_a_webhook(page, shop)
    turn_on_two_factor(page, site)
    read_the_audit_log(page)
    rename_and_delete(page, mark)


def test_on_a_public_site_by_invitation_an_invitee_confirms_their_email_and_joins(new_site, new_page):
    site = new_site(SIGN_UP="invitation")
    site.env["DRIVETHRU_PUBLIC_URL"] = site.url
    site.start().apply({"slug": "globex", "members": [{"email": OLIVE, "role": "owner"}]})
    page = new_page(f"{site.url}/accounts/signup/")
    expect(page.get_by_text("This site is by invitation.")).to_be_visible()
    audit(page)

    invitation = site.client(f"globex/{OLIVE}").ok("POST", "/organizations/globex/invitations", {"email": MARK})["link"]
    page.goto(invitation)
    follow(page, "Create an account")
    page.get_by_label("Password").fill(PASSWORD)
    press(page, "Create account")
    expect(page.get_by_role("heading", name="Confirm your address")).to_be_visible()
    audit(page)
    page.goto(invitation)
    expect(page.get_by_role("link", name="Sign in to accept")).to_be_visible()
    page.goto(link_mailed_to(site, MARK, "/confirm-email/"))
    press(page, "Confirm")
    press(page, "Accept invitation")
    expect(page.get_by_text("You have joined Globex.")).to_be_visible()

    from_menu(page, "Sign out")
    page.get_by_role("banner").get_by_role("link", name="Sign in").click()
    follow(page, "Forgot your password?")
    page.get_by_label("Email").fill(MARK)
    audit(page)
    press(page, "Reset My Password")
    page.goto(link_mailed_to(site, MARK, "/password/reset/key/"))
    audit(page)
    for field in page.get_by_label("New password").all():
        field.fill("another fictional passphrase")
    press(page, "Save password")
    expect(page.get_by_role("heading", name="Your password is saved")).to_be_visible()
