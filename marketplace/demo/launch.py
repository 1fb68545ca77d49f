"""Starts the demo's agents and applies its manifest."""

import json
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from marketplace.demo import PEOPLE


@contextmanager
def services() -> Iterator["subprocess.Popen[str]"]:
    command = [sys.executable, "-m", "marketplace.demo.services"]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, start_new_session=True
    ) as child:
        try:
            yield child
        finally:
            child.kill()


def load(child: "subprocess.Popen[str]", site_url: str) -> dict[str, str]:
    """Applies the demo's manifest, as anyone would apply their own. Returns a sign-in path for each person."""
    from accounts.actions import keys
    from accounts.models import Agent, Membership, User
    from accounts.parts.plans import Options
    from accounts.principals import Principal
    from marketplace.manifest import files, validate
    from marketplace.manifest.apply import apply

    url, _, token = (child.stdout.readline().strip() if child.stdout else "").partition(" ")
    if not url:
        raise click.ClickException("The demo's agents did not start. The lines above say why.")
    document = files.Document(Path(__file__).with_name("manifest.yaml"), {"AGENTS": url, "TOKEN": token})
    apply(validate.validate(document.data, document.problems, peers=True), Options(hidden=document.hidden))
    desk = Agent.objects.get(address="northwind/orders")
    actor, owner = Principal.command_line(desk.organization), Membership.objects.get(organization=desk.organization)
    _, key = keys.create_key(actor, desk, name="Shipping updates")
    _, owner_key = keys.create_key(actor, owner, name="Syncing after a deploy")
    print(json.dumps({"url": site_url, "key": key, "owner_key": owner_key}), file=child.stdin, flush=True)
    return {who: keys.create_login_link(User.objects.get(email=email)) for email, who in PEOPLE.items()}
