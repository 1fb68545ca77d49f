"""What can go wrong when calling an agent. `code` is Drive-Thru's error code."""


class DriveThruError(Exception):
    code = "upstream_error"

    def __init__(self, message: str, *, code: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.code = code or self.code


class CardError(DriveThruError):
    """No usable agent card was found. The message names the field and the reason."""

    code = "invalid_card"


class Unreachable(DriveThruError):
    """No connection was made, so nothing was sent."""

    code = "upstream_unreachable"


class ConnectionLost(DriveThruError):
    """The request was sent and no reply came, so it may have been carried out."""

    code = "outcome_unknown"


class BadReply(DriveThruError):
    """The agent replied with something that is not A2A."""


class Refused(DriveThruError):
    """The agent turned the request down."""


class Unauthenticated(Refused):
    """The agent wants a credential, or refused the one that it got."""

    code = "unauthenticated"


class CallFailed(DriveThruError):
    """The agent took the call, and it failed."""


class Declined(DriveThruError):
    """Whoever was asked declined to answer. Left uncaught, it fails the call with that reason."""

    code = "declined"
