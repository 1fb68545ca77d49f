"""Letters, through a real SMTP server on loopback."""

import email
from collections import Counter

from aiosmtpd.controller import Controller

from tests.support.services import free_port, until


class PostOffice:
    """It refuses `nobody@`, and puts `later@` off twice."""

    def __init__(self):
        self.port, self.letters, self.tries = free_port(), [], Counter()

    def open(self):
        self.server = Controller(self, "127.0.0.1", self.port)
        self.server.start()

    async def handle_RCPT(self, server, session, envelope, address, options):
        self.tries[address] += 1
        if address.startswith("nobody@"):
            return "550 No such mailbox"
        if address.startswith("later@") and self.tries[address] < 3:
            return "451 Try again later"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        self.letters.append(email.message_from_bytes(envelope.content))
        return "250 OK"


def test_every_letter_arrives_once_past_a_refusal_a_deferral_an_outage_and_a_restart(new_site):
    office = PostOffice()
    office.open()
    site = new_site(EMAIL_URL=f"smtp://127.0.0.1:{office.port}").start()
    site.apply(*({"slug": slug, "members": [{"email": f"owner@{slug}.example", "role": "owner"}]} for slug in "ab"))
    owners = [site.signed_in(f"owner@{slug}.example") for slug in "ab"]

    def invite(*names):
        path = "/settings/invitations/new/"
        return [
            owners[n % 2].submit(path, email=f"{name}@guests.example", role="member") for n, name in enumerate(names)
        ]

    def arrived():
        return Counter(each["To"].partition("@")[0] for each in office.letters if "@guests" in each["To"])

    invite("ann", "nobody", "later", "bob")
    until(lambda: arrived()["bob"])
    office.server.stop()
    invite("cat")
    until(lambda: site.execute("SELECT 1 FROM accounts_queuedemail WHERE last_error LIKE 'The mail server could not%'"))
    assert "cannot reach its mail server" in invite("dan")[0].text
    site.process.terminate()
    site.process.wait()
    office.open()
    site.start()
    until(lambda: not site.execute("SELECT 1 FROM accounts_queuedemail"), 120)
    office.server.stop()
    assert arrived() == dict.fromkeys(("ann", "later", "bob", "cat", "dan"), 1)
    assert office.tries["nobody@guests.example"] == 1
    assert {each["Auto-Submitted"] for each in office.letters} == {"auto-generated"}
