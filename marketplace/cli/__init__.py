"""The `drivethru` command. Each command imports what it needs, so that `--help` and `chat` need no Django."""

import click

from marketplace.cli import chat, connect, database, dev, doctor, evals, manifests, people, servers


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="drivethru")
def main() -> None:
    """Drive-Thru: where agents of different organizations do business."""


for _module in (servers, dev, manifests, people, database, doctor, chat, connect, evals):
    for _command in _module.COMMANDS:
        main.add_command(_command)
