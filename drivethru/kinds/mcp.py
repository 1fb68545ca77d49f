"""An MCP server, reached by URL or run as a program."""

from collections.abc import Collection, Iterable
from typing import Any, Self

from pydantic import model_validator

from drivethru.kinds.base import Kind, Plan, UpstreamSettings
from drivethru.kinds.servers import ServerSpec
from drivethru.kinds.signin import SECRETS, check_account
from marketplace.lib.errors import invalid
from marketplace.lib.validation.specs import Scalar, Url

_TOOLS_OF_A_SITE = frozenset({"check", "answer_question", "escalate_question"})


class MCPServerSpec(ServerSpec):
    url: Url | None = None
    command: str | None = None
    args: list[Scalar] | None = None
    env: dict[str, Scalar] | None = None
    callbacks: bool | None = None
    shared: bool | None = None

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if self.url and self.command:
            raise ValueError("Give url or command, not both")
        return self


class MCP(Kind):
    name, key = "mcp", "mcp_servers"
    title = noun = "MCP server"
    icon = "server"
    summary = "Paste the URL of an MCP server. Its tools become capabilities."
    spec, secrets = MCPServerSpec, SECRETS | {"env": "environment"}
    is_runtime = takes_text = False
    syncs = names_its_oauth_server = import_proves_it_works = True
    attempt = "Listing the tools of the MCP server at {}"
    advice = "Check the URL and any credentials, and that the server is running where this site can reach it."

    def check(self, config: dict[str, Any]) -> None:
        if not (config.get("url") or config.get("command")):
            raise invalid("Give its url, or a command.", "url")
        if config.get("command") and config.get("account") not in (None, {"kind": "none"}):
            raise invalid("A program gets no customer's credential, so account goes only with url.", "account")
        check_account(config, config.get("url"), may_discover=True)

    def is_another_site(self, source: UpstreamSettings, names: Collection[str]) -> bool:
        return "url" in source.config and _TOOLS_OF_A_SITE.issubset(names)

    def called_urls(self, source: UpstreamSettings, operation: Plan | None) -> list[str]:
        return [source.config["url"]] if "url" in source.config else []

    def origins(self, config: dict[str, Any]) -> list[str]:
        return [*super().origins(config), config.get("command", "")]

    def media_types(self, source: UpstreamSettings, operation: Plan | None = None) -> Iterable[str]:
        return ()
