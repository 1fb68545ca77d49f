"""`drivethru eval`, which runs test cases against an agent."""

import asyncio
import os
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

import click

from marketplace.cli import setup

if TYPE_CHECKING:
    from accounts.principals import Principal
    from delegation.hosted.evals import Setup, Suite


def _line(name: str, width: int, runs: list[list[str]]) -> str:
    """One case's result. If it ran several times, the line has its pass rate, and how often each failure came."""
    failures = Counter(each for run in runs for each in dict.fromkeys(run))
    passed = sum(not run for run in runs)
    rate = f"{passed} of {len(runs)} ({passed / len(runs):.0%})  " if runs[1:] else ""
    said = (f"{each} ({times}×)" if runs[1:] else each for each, times in failures.most_common())
    why = " ".join("".join(filter(str.isprintable, "; ".join(said))).split())
    return f"{'FAIL' if failures else 'pass'}  {name:{width}}  {rate}{why}".rstrip()


async def _run(person: "Principal", suite: "Suite", setups: list["Setup"], repeat: int) -> bool:
    """Returns whether every run passed."""
    from delegation.hosted import evals
    from delegation.runner.worker import Worker

    worker, width, has_passed = Worker("command"), max(len(case.name) for case in suite.cases), True
    try:
        for index, each in enumerate(setups):
            if setups[1:]:
                click.echo(f"{str(each).capitalize()}:" if index == 0 else f"\n{str(each).capitalize()}:")
            passed = 0
            for case in suite.cases:
                runs = [await evals.run_case(person, suite, case, each) for _ in range(repeat)]
                passed += not any(runs)
                click.echo(_line(case.name, width, runs))
            click.echo(f"\n{passed} of {len(suite.cases)} cases passed{' every time' if repeat > 1 else ''}.")
            has_passed &= passed == len(suite.cases)
    finally:
        await worker.close()
    return has_passed


@click.command("eval")
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--repeat", type=click.IntRange(1, 1000), default=1, help="Run each case this often, for a pass rate.")
@click.option(
    "--revision", type=click.IntRange(1), multiple=True, help="Run against this revision. Give two to compare them."
)
@click.option(
    "--variant",
    type=click.Choice(["control", "trial"], case_sensitive=False),
    multiple=True,
    help="Run against this side of the agent's experiment. Give both to compare them.",
)
def evaluate(file: Path, repeat: int, revision: tuple[int, ...], variant: tuple[str, ...]) -> None:
    """Run cases against an agent, sending nothing irreversible. Exits with 1 if any fails."""
    with setup.site():
        from accounts import access
        from accounts.parts.problems import Invalid
        from accounts.principals import Principal
        from delegation.hosted.evals import Suite, resolve_names, setups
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
        chosen = setups(access.agent(person, suite.agent), revision, variant)
        resolve_names(person, suite)
        has_passed = asyncio.run(_run(person, suite, chosen, repeat))
    raise SystemExit(0 if has_passed else 1)


COMMANDS = [evaluate]
