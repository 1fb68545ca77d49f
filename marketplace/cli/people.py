"""The commands for keys, sign-in links, two-factor resets and staff."""

from typing import TYPE_CHECKING, Any

import click

from marketplace.cli import setup

if TYPE_CHECKING:
    from accounts.models import User


@click.group()
def key() -> None:
    """API keys."""


@key.command()
@click.argument("principals", nargs=-1, required=True, metavar="PRINCIPAL...")
@click.option("--test", is_flag=True, help="Every call that it makes is a test.")
@click.option("--read-only", is_flag=True, help="It changes, calls and answers nothing.")
@click.option("--expires-in", type=float, metavar="SECONDS", help="It stops working after that long.")
def create(principals: tuple[str, ...], **limits: Any) -> None:
    """Print one new key per line. A principal is org/agent or org/email."""
    with setup.site():
        from django.db import transaction

        from accounts import access
        from accounts.actions import keys
        from accounts.principals import Principal

        made = []
        with transaction.atomic():
            for principal in principals:
                slug, _, name = principal.partition("/")
                actor = Principal.command_line(access.organization(slug))
                agent = access.agents(actor).filter(slug=access.normal(name)).first()
                if agent is None and "@" not in name:
                    raise click.ClickException(f"There is no agent '{principal}'. Write org/agent or org/email.")
                made.append(
                    keys.create_key(actor, agent or access.member(actor, name), name="Command line", **limits)[1]
                )
    click.echo("\n".join(made))


@click.command("login-link")
@click.argument("email")
def login_link(email: str) -> None:
    """Print a link that signs a person in once, within 15 minutes."""
    with setup.site():
        from django.conf import settings

        from accounts.actions import keys

        click.echo(settings.PUBLIC_URL + keys.create_login_link(_user(email)))


@click.command("reset-two-factor")
@click.argument("email")
def reset_two_factor(email: str) -> None:
    """Turn off a person's two-factor sign-in, when they have lost it. They are told, and it is audited."""
    with setup.site():
        from accounts.actions import account_ownership

        account_ownership.reset_second_factor(_user(email))
    click.echo(f"{email} now signs in without a second factor, and their sessions have ended.")


def _user(email: str) -> "User":
    from accounts import access
    from accounts.models import User

    if user := User.objects.filter(email=access.normal(email)).first():
        return user
    raise click.ClickException(f"Nobody has the email {email}. List them under members, and apply.")


@click.command()
@click.argument("email")
@click.option("--remove", is_flag=True, help="Take the right away again.")
def staff(email: str, remove: bool) -> None:
    """Let a person use the site's admin, at /admin/."""
    with setup.site():
        from accounts import access
        from accounts.models import User

        if not User.objects.filter(email=access.normal(email)).update(is_staff=not remove, is_superuser=not remove):
            raise click.ClickException(f"Nobody has the email {email}. They must sign up first.")
    click.echo(f"{email} {'can no longer' if remove else 'can now'} use /admin/.")


COMMANDS = [key, login_link, reset_two_factor, staff]
