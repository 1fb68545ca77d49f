import click

from marketplace.cli import setup


@click.group()
def key() -> None:
    """API keys."""


@key.command()
@click.argument("principals", nargs=-1, required=True, metavar="PRINCIPAL...")
def create(principals: tuple[str, ...]) -> None:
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
                made.append(keys.create_key(actor, agent or access.member(actor, name), name="Command line")[1])
    click.echo("\n".join(made))


@click.command("login-link")
@click.argument("email")
def login_link(email: str) -> None:
    """Print a link that signs a person in once, within 15 minutes."""
    with setup.site():
        from django.conf import settings

        from accounts import access
        from accounts.actions import keys
        from accounts.models import User

        user = User.objects.filter(email=access.normal(email)).first()
        if user is None:
            raise click.ClickException(f"Nobody has the email {email}. List them under members, and apply.")
        click.echo(settings.PUBLIC_URL + keys.create_login_link(user))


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


COMMANDS = [key, login_link, staff]
