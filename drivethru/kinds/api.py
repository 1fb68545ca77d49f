"""A REST API that an OpenAPI document describes."""

from collections.abc import Iterable
from typing import Annotated, Any, Self
from urllib.parse import quote

from pydantic import Field, StringConstraints, model_validator

from drivethru.kinds.base import Kind, Plan, UpstreamSettings
from drivethru.kinds.servers import ServerSpec
from drivethru.kinds.signin import SECRETS, check_account
from drivethru.protocol.cards import origin
from marketplace.lib.errors import Refusal, invalid
from marketplace.lib.validation.specs import OptionalUrl, Scalar, Url


class APISpec(ServerSpec):
    url: Url | None = None
    file: str | None = None
    document: Annotated[str, StringConstraints(strip_whitespace=False)] | None = Field(
        default=None, description="The document itself, in place of a url or a file."
    )
    server: OptionalUrl | None = None
    operations: list[str] | None = None
    query: dict[str, Scalar] | None = None

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if sum(map(bool, (self.url, self.file, self.document))) > 1:
            raise ValueError("Give only one of url, file and document")
        return self


def server_url(source: UpstreamSettings, operation: Plan) -> str:
    """The URL to which an operation's path is added."""
    in_document = quote(operation.get("base", ""), safe="/%:@")
    return str(source.config.get("server") or origin(source.config["url"]) + in_document).rstrip("/")


class API(Kind):
    name = usual_name = "api"
    key = "apis"
    title = noun = "REST API"
    short_noun, icon = "API", "braces"
    summary = "Paste the URL of an OpenAPI document. The operations that you pick become capabilities."
    spec, secrets = APISpec, SECRETS | {"query": "query keys"}
    is_runtime = takes_text = False
    syncs = True
    attempt = "Reading the OpenAPI document of {}"
    advice = "Give the URL of the document itself, as JSON or YAML. It is often /openapi.json or /swagger.json."

    def check(self, config: dict[str, Any]) -> None:
        if not (config.get("url") or config.get("file") or config.get("document")):
            raise invalid("Give the url of its OpenAPI document, or a file.", "url")
        if not (config.get("url") or config.get("server")):
            raise invalid("A document that has no URL needs a server, which is where calls go.", "server")
        if "?" in str(config.get("server")):
            raise invalid("Leave the query out of the server's URL. A key for the URL goes under query.", "server")
        check_account(config, config.get("server"))

    def called_urls(self, source: UpstreamSettings, operation: Plan | None) -> list[str]:
        """Two documents can split one URL into a server and a path in different places."""
        if source.is_lost or operation is None:
            return []
        return [server := server_url(source, operation), server + operation["path"]]

    def origins(self, config: dict[str, Any]) -> list[str]:
        server = config.get("server") or config.get("url", "")
        return [origin(server), origin(config.get("oauth", {}).get("token_url", ""))]

    def media_types(self, source: UpstreamSettings, operation: Plan | None = None) -> Iterable[str]:
        return ["*"] if operation and operation.get("body", {}).get("files") else []

    def check_request(self, operation: Plan, arguments: dict[str, Any], files: list[dict[str, Any]]) -> None:
        from drivethru.protocol.openapi import requests, styles  # A site with no API is spared loading these.

        try:
            requests.write(operation, arguments, files)
        except styles.BadValue as reason:
            raise Refusal("invalid_arguments", f"The arguments do not fit: {reason}.", field="arguments") from None
