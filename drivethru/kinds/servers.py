"""The keys of every upstream that adds tools to an agent, and is not its runtime."""

from typing import Annotated

from drivethru.kinds.signin import SignInSpec
from marketplace.lib.validation.specs import matching

_NAME = matching(
    r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,62}$",
    "Use up to 63 letters, digits, dots and hyphens, starting with a letter or digit",
)
_PREFIX = matching(r"^[A-Za-z0-9_-]{0,40}$", "Use up to 40 letters, digits, hyphens and underscores")


class ServerSpec(SignInSpec):
    name: Annotated[str, _NAME]
    prefix: Annotated[str, _PREFIX] | None = None
