"""The step that asks for a call's price. It comes before the gates, and the call stays unsent throughout."""

from accounts import notices
from delegation.backends.base import Asked, Done, Failed, Outcome
from delegation.engine import approvals, standalone_quotes, transitions
from delegation.engine.chain import Chain
from delegation.models import Call
from drivethru.protocol import money, verdicts
from drivethru.protocol.parts import data_of
from drivethru.protocol.verdicts import Trouble

_TRIES = 3
_LONGEST_WAIT = 10


def finish(chain: Chain, call: Call, outcome: Outcome, said: str) -> None:
    """Acts on the outcome of the request for a quote. `said` is the message of a failure, without its secrets."""
    transitions.release(chain, call)
    if not call.is_open:
        return
    match outcome:
        case Done(parts):
            try:
                assert call.route.quote is not None
                quote = money.price_at(data_of(parts), call.route.amount_path, call.route.quote.currency)
            except ValueError as error:
                approvals.quote_failed(chain, call, f"{error}.")
                if not call.test:
                    _tell_publisher(call, error)
                return
            chain.set(call, attempts=0)
            if call.route.quoted_capability:
                standalone_quotes.finish(chain, call, quote, data_of(parts))
            else:
                approvals.resume(chain, call, quote=quote)
        case Trouble() if _is_worth_repeating(call, outcome):
            chain.set(call, attempts=call.attempts + 1)
            transitions.make_ready(chain, call, after=max(outcome.retry_after, verdicts.pause(call.attempts)))
        case Trouble() | Failed():
            approvals.quote_failed(chain, call, said)
        case _:
            how = "asked a question" if isinstance(outcome, Asked) else "was canceled"
            approvals.quote_failed(chain, call, f"The request for it {how}.")


def _tell_publisher(call: Call, error: ValueError) -> None:
    """Tells the publisher that its quote had no usable amount, since it never sees the order that failed."""
    fault = error if isinstance(error, money.OtherCurrency) else f"It had no amount at '{call.route.amount_path}'"
    name, lost = call.granted_capability, "got no price" if call.route.quoted_capability else "was not sent"
    text = f"An order for {name} at {call.target} {lost}, because of its quote. {fault}. Check its price."
    notices.raise_notice(call.target, "quote_failed", name, text, f"{call.target.get_absolute_url()}capabilities/")


def _is_worth_repeating(call: Call, trouble: Trouble) -> bool:
    is_patient = call.attempts + 1 < _TRIES and not trouble.final and trouble.retry_after <= _LONGEST_WAIT
    return verdicts.judge(trouble.ending, verdicts.Sent("read"), patient=is_patient) is verdicts.Verdict.TRY_AGAIN
