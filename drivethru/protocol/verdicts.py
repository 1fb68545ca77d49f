"""What it means when a request to an agent goes wrong. Every backend and the Python client ask `judge`.

The rule: once a request may have left us, only the agent's own answer can make it a plain failure,
and a passing error never ends work that can still be followed.
"""

import time
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from enum import Enum, auto

_LONGEST_PAUSE = 10
_LONGEST_RETRY_AFTER = 3600


class Ending(Enum):
    """How a request ended, when it brought no result."""

    UNSENT = auto()
    """There was no connection, token or handshake, so the request never left."""
    BUSY = auto()
    """It was turned away for now, with HTTP 429."""
    UNAUTHENTICATED = auto()
    """Our credential was missing or refused."""
    TURNED_AWAY = auto()
    """It got a 4xx status, which may be a proxy's and not the agent's."""
    REFUSED = auto()
    """The agent itself answered with an error."""
    LOST = auto()
    """It left, and no reply came."""
    GARBLED = auto()
    """It left, and a 5xx status or a page in another protocol came back."""
    UNREADABLE = auto()
    """The agent replied, but the reply is too large or malformed. Asking again would give the same."""
    GONE = auto()
    """The agent took the work, and no longer has it."""


class Verdict(Enum):
    UNSENT = "upstream_unreachable"
    """The agent could not be reached, and nothing was changed."""
    REFUSED = "upstream_error"
    """The call failed, and nothing was changed."""
    FOLLOW = "follow"
    """The agent has the task. Ask it how the task stands."""
    TRY_AGAIN = "try_again"
    """Sending the same request again can do no harm."""
    UNKNOWN = "outcome_unknown"
    """It may have gone through, so it must not be sent again."""


class Trouble(Exception):
    """A request that brought no result. `code` is the agent's own error code, if it gave one."""

    def __init__(
        self, ending: Ending, message: str, *, code: str = "", retry_after: float = 0, final: bool = False
    ) -> None:
        super().__init__(message)
        self.ending, self.message, self.code, self.retry_after = ending, message, code, retry_after
        self.final = final
        """Whoever raised it has waited long enough already."""
        self.after_progress = False
        """The task was seen working just before, so earlier troubles are over."""


ABOUT_THE_CLIENT = ("invalid_client", "incorrect_client_credentials")
"""The OAuth errors that refuse the publisher's own client. The second is how GitHub spells the first."""


class MissingScope(Trouble):
    """The credential works, but this one tool needs an OAuth scope that it lacks."""

    def __init__(self, scope: str) -> None:
        named = f": {scope}" if scope else ""
        super().__init__(Ending.REFUSED, f"This tool needs a scope that the credential lacks{named}.")
        self.scope = scope


@dataclass(frozen=True)
class Sent:
    """What is known about the request."""

    effect: str
    idempotent: bool = False
    task_known: bool = False
    """The agent has given us the id of its task."""
    is_answer: bool = False
    """It carries somebody's answer to the agent's question."""
    in_doubt: bool = False
    """An earlier attempt may have arrived."""


def may_have_arrived(ending: Ending, sent: Sent) -> bool:
    left = ending in (Ending.LOST, Ending.GARBLED, Ending.UNREADABLE, Ending.GONE)
    return left or sent.task_known or sent.in_doubt


def judge(ending: Ending, sent: Sent, *, patient: bool = True) -> Verdict:
    """Decides what to do after a request brought no result.

    Without `patient`, the verdict is never to follow or to try again.
    """
    if patient and sent.task_known and ending not in (Ending.REFUSED, Ending.UNREADABLE, Ending.GONE):
        return Verdict.FOLLOW
    if patient and _is_worth_repeating(ending, sent):
        return Verdict.TRY_AGAIN
    if sent.effect != "read" and may_have_arrived(ending, sent):
        return Verdict.UNKNOWN
    return Verdict.UNSENT if ending in (Ending.UNSENT, Ending.LOST, Ending.GONE) else Verdict.REFUSED


def _is_worth_repeating(ending: Ending, sent: Sent) -> bool:
    if sent.effect == "read" or sent.idempotent:
        return ending in (Ending.UNSENT, Ending.BUSY, Ending.LOST, Ending.GARBLED, Ending.GONE)
    return not sent.in_doubt and (ending is Ending.UNSENT or (ending is Ending.BUSY and sent.is_answer))


def advice(verdict: Verdict, ending: Ending, sent: Sent) -> str:
    """For a final verdict: whether anything may have happened, and what to do next."""
    if verdict is Verdict.UNKNOWN:
        return MAY_HAVE_GONE_THROUGH
    if may_have_arrived(ending, sent):
        return "The call only reads, so it is safe to try again."
    if ending is Ending.UNSENT:
        return "Nothing was sent, so it is safe to try again."
    return "" if ending is Ending.REFUSED else "It was not carried out, so it is safe to try again."


MAY_HAVE_GONE_THROUGH = "This may have gone through. Check before trying again."


def ending_of(status: int) -> Ending:
    """What an HTTP status says by itself, when the body is not the agent's own answer."""
    if status in (401, 403):
        return Ending.UNAUTHENTICATED
    if status == 429:
        return Ending.BUSY
    # Proxies answer 408 and 499 after passing a request on, and a 301, 302 or 303 can follow one that was carried out.
    turned_away = status in (307, 308) or (400 <= status < 500 and status not in (408, 499))
    return Ending.TURNED_AWAY if turned_away else Ending.GARBLED


def retry_after(header: str | None) -> float:
    """The seconds that a Retry-After header asks for, given as a number or a date. An hour at most."""
    for read in (float, lambda date: parsedate_to_datetime(date).timestamp() - time.time()):
        with suppress(ValueError, TypeError, OverflowError):
            return float(max(0, min(read(header or ""), _LONGEST_RETRY_AFTER)))
    return 0


def pause(attempts: int) -> float:
    """How long to wait after that many attempts have failed in a row."""
    return float(min(0.1 * 2 ** min(attempts, 10), _LONGEST_PAUSE))


def waited(attempts: int) -> float:
    return sum(map(pause, range(1, attempts + 1)))
