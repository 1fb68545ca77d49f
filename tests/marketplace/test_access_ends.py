"""Each kind of credential is ended in each way, while it has each kind of connection open."""

import base64
import json
import re
import time
from concurrent.futures import ThreadPoolExecutor
from uuid import uuid4

import pytest
from cryptography.hazmat.primitives.hashes import SHA1
from cryptography.hazmat.primitives.twofactor.totp import TOTP
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from tests.support import patient
from tests.support.oauth import access_token
from tests.support.services import until
from tests.support.site import Client, Pages

HELD, PASSWORD = {"hold": True}, "a fictional passphrase"


class Scene:
    """The buyer has an admin, whose credentials and whose agents' are about to end."""

    def __init__(self, world):
        self.world, self.site, self.email = world, world.site, f"admin@{world.buyer}.example"
        self.organization = f"/organizations/{world.buyer}"
        self.site.apply({"slug": world.buyer, "members": [{"email": self.email, "role": "admin"}]})
        self.pool, self.open = ThreadPoolExecutor(8), {}

    def listen(self, socket):
        def until_closed():
            with socket, pytest.raises(ConnectionClosed) as closed:
                while True:
                    socket.recv(20)
            return "unauthenticated" * (closed.value.rcvd.code == 4401)

        socket.recv(20)
        self.open["socket"] = self.pool.submit(until_closed)

    def hold(self, key, target, kinds):
        """Opens each of these connections on a call that its upstream holds."""
        client, url, before = Client(self.site, key), self.site.url, len(self.world.shop.received)

        def a2a(method):
            message = {
                "messageId": uuid4().hex,
                "role": "user",
                "parts": [{"data": HELD}],
                "metadata": {"skillId": "echo"},
            }
            return f"{url}/agents/{target}/a2a", {
                "jsonrpc": "2.0",
                "id": 1,
                "method": method,
                "params": {"message": message},
            }

        tool = {"name": "call_tool", "arguments": {"target": target, "name": "echo", "arguments": HELD}}
        requests = {
            "rest": ("/calls", {"target": target, "capability": "echo", "arguments": HELD, "wait": 20}),
            "a2a": a2a("message/send"),
            "stream": a2a("message/stream"),
            "mcp": (f"{url}/mcp", {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": tool}),
        }
        for kind in kinds:
            path, body = requests[kind]

            def post(path=path, body=body):
                return client.post(path, json=body, headers={"Accept": "application/json, text/event-stream"}).text

            self.open[kind] = self.pool.submit(post)
        until(lambda: len(self.world.shop.received) == before + len(kinds))
        return client

    def key(self, principal):
        self.secret = self.site.client(principal).key
        client = self.hold(self.secret, self.world.desk, ["rest", "a2a", "stream", "mcp"])
        waiting = client.call(self.world.desk, "echo", HELD, wait=0)
        self.open["wait"] = self.pool.submit(lambda: client.get(f"/calls/{waiting['id']}?wait=20").text)
        self.listen(client.socket())

    def agent_key(self):
        self.key(self.world.purchasing)

    def personal_key(self):
        self.key(f"{self.world.buyer}/{self.email}")

    def call_token(self):
        self.parent = self.world.buying.call(self.world.purchasing, "echo", {"sleep": 60}, wait=0)
        token = until(lambda: self.world.shop.received)[0].context["token"]
        self.listen(Client(self.site, token).socket())

    def oauth_client(self):
        self.secret, self.client_id = access_token(self.world, "admin")
        self.hold(self.secret, self.world.desk, ["mcp"])

    def session(self):
        self.other = self.site.signed_in(self.email)
        self.other.submit("/accounts/password/set/", password1=PASSWORD, password2=PASSWORD)
        self.pages = self.site.signed_in(self.email)
        headers = {"Cookie": f"sessionid={self.pages.cookies['sessionid']}"}
        url = f"{self.site.url.replace('http', 'ws')}/ws/v1/events?organization={self.world.buyer}"
        self.listen(connect(url, origin=self.site.url, additional_headers=headers))

    def revoke_key(self):
        self.world.buying.ok("DELETE", f"{self.organization}/keys/{self.secret.partition('.')[0]}")

    def delete_agent(self):
        self.world.buying.ok("DELETE", f"{self.organization}/agents/purchasing")

    def delete_organization(self):
        self.world.buying.ok("DELETE", self.organization)

    def remove_member(self):
        self.world.buying.ok("DELETE", f"{self.organization}/members/{self.email}")

    def prune_member(self):
        members = [{"email": f"owner@{self.world.buyer}.example"}]
        self.site.apply({"slug": self.world.buyer, "members": members}, prune=True)

    def demote_and_promote(self):
        for role in ("member", "admin"):
            self.world.buying.ok("PATCH", f"{self.organization}/members/{self.email}", {"role": role})

    def owner_revokes_client(self):
        owner = self.site.signed_in(f"owner@{self.world.buyer}.example")
        page = owner.get("/clients/").text
        assert f"{self.site.url}/mcp</p>" in page and self.email in page
        owner.post(
            re.search(r"/clients/\d+/revoke/", page)[0], data={"csrfmiddlewaretoken": owner.cookies["csrftoken"]}
        )

    def client_revokes_token(self):
        patient.post(f"{self.site.url}/oauth/revoke", data={"token": self.secret, "client_id": self.client_id})

    def suspend(self):
        staff = f"owner@{self.world.seller}.example"
        self.site.command("staff", staff)
        [(pk,)] = self.site.execute(f"SELECT id FROM accounts_organization WHERE slug = '{self.world.buyer}'")
        self.site.signed_in(staff).submit("/admin/accounts/organization/", action="suspend", _selected_action=pk)

    def end_its_call(self):
        self.world.buying.ok("POST", f"/calls/{self.parent['id']}/cancel")

    def sign_out(self):
        self.pages.submit("/accounts/logout/")

    def change_password(self):
        new = {"oldpassword": PASSWORD, "password1": f"{PASSWORD} 2", "password2": f"{PASSWORD} 2"}
        assert self.other.submit("/accounts/password/change/", **new).status_code == 302

    def reset_password(self):
        with Pages(base_url=self.site.url, follow_redirects=True) as pages:
            pages.submit("/accounts/password/reset/", email=self.email)
            link = until(
                lambda: re.search(
                    r"\S+/reset/key/\S+", "".join(each.get_content() for each in self.site.mail(self.email))
                )
            )[0]
            pages.submit(pages.get(link).url, password1=f"{PASSWORD} 2", password2=f"{PASSWORD} 2")

    def turn_on_two_factor(self):
        self.other.submit("/accounts/reauthenticate/", password=PASSWORD)
        page = self.other.get("/accounts/2fa/totp/activate/").text
        code = TOTP(base64.b32decode(re.search(r'value="([A-Z2-7]{32})"', page)[1]), 6, SHA1(), 30).generate(
            time.time()
        )
        given = {"code": code.decode(), "csrfmiddlewaretoken": self.other.cookies["csrftoken"]}
        assert self.other.post("/accounts/2fa/totp/activate/", data=given).status_code == 302
        assert self.other.get("/settings/").status_code == 200
        assert "/2fa/authenticate/" in patient.get(self.site.login_url(self.email)).headers["location"]
        self.site.command("reset-two-factor", self.email)
        assert self.site.signed_in(self.email).get("/settings/").status_code == 200


ENDINGS = {
    "agent_key": ["revoke_key", "delete_agent", "delete_organization", "suspend"],
    "personal_key": ["revoke_key", "remove_member", "prune_member", "suspend"],
    "call_token": ["end_its_call", "delete_agent"],
    "oauth_client": ["owner_revokes_client", "client_revokes_token", "demote_and_promote", "remove_member"],
    "session": ["sign_out", "change_password", "reset_password", "turn_on_two_factor", "remove_member", "suspend"],
}


@pytest.mark.slow
@pytest.mark.parametrize(("credential", "ending"), [(key, each) for key, ways in ENDINGS.items() for each in ways])
def test_whatever_a_credential_has_open_ends_with_it(world, credential, ending):
    scene = Scene(world)
    getattr(scene, credential)()
    assert not any(each.done() for each in scene.open.values())
    getattr(scene, ending)()
    # Where the call itself is canceled too, that news may come first.
    said = (
        r"unauthenticated|canceled"
        if ending in ("delete_agent", "delete_organization", "suspend")
        else "unauthenticated"
    )
    assert {kind: bool(re.search(said, each.result(15))) for kind, each in scene.open.items()} == dict.fromkeys(
        scene.open, True
    )


def test_an_open_inbox_follows_a_change_of_role(world):
    member, path = (
        world.person(world.seller, "member"),
        f"/organizations/{world.seller}/members/member@{world.seller}.example",
    )
    world.bot.call(world.desk, "order", {"quantity": 1}, wait=0)
    with member.socket() as socket:
        assert json.loads(socket.recv(20))["questions"] == []
        for role, count in (("admin", 1), ("member", 0)):
            world.selling.ok("PATCH", path, {"role": role})
            frame = json.loads(socket.recv(20))
            assert (frame["role"], len(frame["questions"])) == (role, count)
