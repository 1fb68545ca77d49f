"""`drivethru eval`, which runs test cases against an agent."""

import asyncio
import os
from pathlib import Path
from typing import TYPE_CHECKING

import click

from marketplace.cli import setup

if TYPE_CHECKING:
    from accounts.principals import Principal
    from delegation.hosted.evals import Suite


async def _run(person: "Principal", suite: "Suite") -> int:
    from delegation.hosted import evals
    from delegation.runner.worker import Worker

    worker, failed = Worker("command"), 0
    width = max(len(case.name) for case in suite.cases)
    try:
        for case in suite.cases:
            failures = await evals.run_case(person, suite, case)
            failed += bool(failures)
            why = " ".join("".join(filter(str.isprintable, "; ".join(failures))).split())
            click.echo(f"{'FAIL' if failures else 'pass'}  {case.name:{width}}  {why}".rstrip())
    finally:
        await worker.close()
    return failed


@click.command("eval")
@click.argument("file", type=click.Path(path_type=Path))
def evaluate(file: Path) -> None:
    """Run cases against an agent, sending nothing irreversible. Exits with 1 if any fails."""
    with setup.site():
        from accounts import access
        from accounts.parts.problems import Invalid
        from accounts.principals import Principal
        from delegation.hosted.evals import Suite, resolve_names
        from marketplace.lib.validation import parsing
        from marketplace.manifest.files import Document

        document = Document(file, os.environ)
        if document.problems:
            raise Invalid(document.problems)
        suite = parsing.parse(Suite, document.data)
        managers = access.managers(access.organization(suite.agent.partition("/")[0]).pk)
        if not managers:
            raise click.ClickException(
                "The cases run as an owner or admin of the agent's organization, and it has none."
            )
        person = Principal.person(managers[0])
        access.agent(person, suite.agent)
        resolve_names(person, suite)
        failed = asyncio.run(_run(person, suite))
    click.echo(f"\n{len(suite.cases) - failed} of {len(suite.cases)} cases passed.")
    raise SystemExit(1 if failed else 0)


COMMANDS = [evaluate]
