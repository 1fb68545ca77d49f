"""The operations that a document lists, how a publisher chooses among them, and where each is served."""

import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urljoin, urlsplit

from drivethru.protocol.cards import origin
from drivethru.protocol.openapi.documents import Document, Unusable, listed, mapping

METHODS = ("get", "head", "post", "put", "patch", "delete", "options", "trace")
VARIABLE = re.compile(r"\{([^{}]+)\}")


@dataclass
class Operation:
    name: str
    method: str
    path: str
    node: dict[str, Any] = field(repr=False)
    item: dict[str, Any] = field(repr=False)
    """What it shares with the other operations of its path."""

    @property
    def label(self) -> str:
        return f"{self.method} {self.path}"

    @property
    def only_reads(self) -> bool:
        return self.method in ("GET", "HEAD")

    @property
    def tags(self) -> list[str]:
        return [str(each) for each in listed(self.node.get("tags")) if not isinstance(each, dict | list)]

    def text(self, key: str) -> str:
        given = self.node.get(key) or self.item.get(key)
        return given.strip() if isinstance(given, str) else ""

    @property
    def selectors(self) -> set[str]:
        """Each way to choose it, as `selector` spells them."""
        return {*map(selector, (self.name, self.label, *(f"tag:{each}" for each in self.tags)))}


def selector(text: str) -> str:
    """An entry of `operations`, whatever its letter case and spacing."""
    return re.sub(r"^tag ?: ?", "tag:", " ".join(text.lower().split()))


def operations(document: Document) -> tuple[list[Operation], list[str]]:
    """Every operation under a name of its own, and a sentence for each path that cannot be read."""
    found, notes = [], []
    for path, given in mapping(document.root.get("paths")).items():
        try:
            item = {} if path.startswith("x-") else document.follow(given)
        except Unusable as reason:
            notes.append(f"The path {path} was left out: {reason}.")
            continue
        for method, node in item.items():
            if method.lower() in METHODS and isinstance(node, dict):
                name = node.get("operationId")
                found.append(
                    Operation(
                        str(name).strip() if isinstance(name, str | int) else "", method.upper(), path, node, item
                    )
                )
    counts = Counter(each.name for each in found)
    taken = {name for name, count in counts.items() if count == 1}
    # A name that two operations share goes to neither, so that reordering the document swaps nothing.
    for each in sorted((each for each in found if not each.name or counts[each.name] > 1), key=lambda each: each.label):
        plain = each.name = "_".join(re.findall(r"[A-Za-z0-9]+", f"{each.method.lower()} {each.path}"))
        while each.name in taken:
            counts[plain] += 1
            each.name = f"{plain}_{counts[plain] + 1}"
        taken.add(each.name)
    return found, notes


def default_server(document: Document, url: str, operation: Operation | None = None) -> str:
    """The first server that the document at this URL gives for an operation, or for all of them."""
    root = document.root
    if document.is_swagger:
        own = urlsplit(url)
        schemes = listed(operation and operation.node.get("schemes")) or listed(root.get("schemes")) or [own.scheme]
        scheme = own.scheme if own.scheme in schemes else schemes[0]
        return f"{scheme}://{root.get('host') or own.netloc}/{str(root.get('basePath') or '').lstrip('/')}"
    places = (operation.node, operation.item, root) if operation else (root,)
    server = mapping(next((each for place in places for each in listed(place.get("servers"))), None))
    variables = mapping(server.get("variables"))
    given = VARIABLE.sub(
        lambda match: str(mapping(variables.get(match[1])).get("default", match[0])), str(server.get("url") or "/")
    )
    try:
        return urljoin(url, given.strip())
    except ValueError:
        return given


def base_path(document: Document, url: str, operation: Operation) -> str:
    """The path of the operation's server, which must be on the document's own origin."""
    server = default_server(document, url, operation)
    if origin(server) != origin(url):
        raise Unusable(f"its server {server[:200]} is not on the document's own origin")
    return urlsplit(server).path.rstrip("/")
