"""`drivethru connect`: serving a system inside a private network, with no code and no inbound port."""

import asyncio
import os
from pathlib import Path
from typing import Any

import click

_HEADER_ADVICE = "Write it as 'Name: value', on one line of plain ASCII."


def _headers(context: click.Context, parameter: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    pairs = [each.partition(":") for each in given]
    if not all(len(name.split()) == 1 and value.strip() for name, _, value in pairs):
        raise click.BadParameter(_HEADER_ADVICE)
    if not all(each.isascii() and each.isprintable() for each in given):
        raise click.BadParameter(_HEADER_ADVICE)
    return {name.strip(): value.strip() for name, _, value in pairs}


@click.command()
@click.option("--site", required=True, metavar="URL", help="The Drive-Thru site to dial out to.")
@click.option("--mcp", metavar="URL", help="An MCP server's streamable HTTP endpoint.")
@click.option("--openapi", metavar="URL", help="A REST API's OpenAPI document, as a URL or a file.")
@click.option("--server", metavar="URL", help="Where the API's calls go, if not to the document's first server.")
@click.option("--operation", "operations", multiple=True, help="Serve only this id, 'POST /orders' or tag:NAME.")
@click.option("--header", "headers", multiple=True, callback=_headers, help="'Name: value'. It stays on this machine.")
@click.option("--prefix", default="", help="Put this and an underscore before each name.")
@click.option("--shared", is_flag=True, help="One process of COMMAND serves every customer. It must keep no state.")
@click.argument("command", nargs=-1)
def connect(
    site: str,
    mcp: str | None,
    openapi: str | None,
    server: str | None,
    operations: tuple[str, ...],
    headers: dict[str, str],
    prefix: str,
    shared: bool,
    command: tuple[str, ...],
) -> None:
    """Serve an MCP server or a REST API as the connected agent whose key is in DRIVETHRU_KEY.

    Give --mcp, --openapi, or -- and the COMMAND that starts an MCP server.
    """
    if sum(map(bool, (mcp, openapi, command))) != 1:
        raise click.UsageError("Give one of --mcp URL, --openapi URL, or -- COMMAND.")
    if (server or operations) and not openapi:
        raise click.UsageError("--server and --operation go with --openapi.")
    if (headers and command) or (shared and not command):
        raise click.UsageError("--header goes with a URL, and --shared with a command.")
    if not (key := os.environ.get("DRIVETHRU_KEY", "").strip()):
        raise click.UsageError("Set DRIVETHRU_KEY to the key of an agent whose runtime is a connected process.")
    from marketplace.cli import local_bridge

    entry: dict[str, Any] = {"headers": headers, "prefix": prefix}
    if openapi:
        is_file = "://" not in openapi and Path(openapi).is_file()
        entry |= {"file" if is_file else "url": openapi, "server": server, "operations": list(operations)}
    elif command:
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("DRIVETHRU_")}
        entry |= {"command": command[0], "args": list(command[1:]), "env": inherited, "shared": shared}
    else:
        entry |= {"url": mcp}
    asyncio.run(local_bridge.serve(site, key, local_bridge.local_source("apis" if openapi else "mcp_servers", entry)))


COMMANDS = [connect]
