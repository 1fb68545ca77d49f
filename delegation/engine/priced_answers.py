"""What the answer to a supplier's question means for the price of the order that it is about."""

from delegation.engine import amounts, approvals, buyer_objections
from delegation.engine.amounts import Agreement
from delegation.engine.chain import Chain
from delegation.engine.decision_records import APPROVE
from delegation.models import Basis, Call, Question, Side
from delegation.money import budgets, tiers
from drivethru.protocol.money import Price
from drivethru.protocol.questions import answers_in_words, price_chosen


def order_of(chain: Chain, question: Question) -> Call | None:
    """The open call between two organizations that the question's prices are about: the nearest at or above it."""
    call = chain.call(question.call_id)
    order = next((each for each in (call, *reversed(chain.ancestors(call))) if not each.verified), None)
    return order if order and order.is_open and order.test == call.test else None


def drop_dearer_default(chain: Chain, question: Question, via: Call) -> None:
    """Removes a default that would raise the price, since silence must never choose a dearer option."""
    default = question.spec.default
    price = default and price_chosen(question.spec, default)
    if price and via == order_of(chain, question) and amounts.is_rise(via, price):
        chain.set_question(question, has_dearer_default=True)


def waits_for_approval(chain: Chain, question: Question) -> bool:
    """Gives the order the price of the chosen option. Returns whether the answer must first wait for a person."""
    if (order := order_of(chain, question)) is None:
        return False
    reached_buyer = (order.pk, order.caller_org_id) in {
        (hop.via_id, hop.organization_id) for hop in chain.hops(question)
    }
    price = price_chosen(question.spec, question.answers) if question.answers and reached_buyer else None
    if price is None:
        _put_quote_in_doubt(chain, order)
    elif agreement := _agreement_without_asking(order, price, question):
        amounts.change_amount(chain, order, price, agreement)
        _reserve(chain, order)
    else:
        return _ask(chain, order, price, question)
    return False


def _agreement_without_asking(order: Call, price: Price, question: Question) -> Agreement | None:
    """The agreement that the answer itself gives to a dearer option, unless a gate or a budget objects."""
    by = question.answered_by
    if not amounts.is_rise(order, price):
        return Agreement(Basis.OPTION, by["name"] if "hop" in by else "")
    if order.is_on_another_site(Side.CALLING) and by["name"] == order.caller:
        return Agreement(Basis.BUYERS_SITE, order.caller)
    if tolerance := amounts.tolerance_for(order, price):
        return tolerance
    is_buyers = by["name"].partition("/")[0] == order.caller.partition("/")[0]
    may_agree = is_buyers and by["kind"] in ("person", "standing_answer") and not by.get("through_model")
    has_gate = (order.caller_agent_id and "caller" in order.gates_passed) or tiers.requirement(order, price)
    return Agreement.of_answer(by) if may_agree and not (has_gate or budgets.objection(order, price)) else None


def _ask(chain: Chain, order: Call, price: Price, question: Question) -> bool:
    chosen = answers_in_words(question.spec, question.answers or {})
    text = f"Let {order.caller} answer “{chosen[:200]}” to {order.target_address}, for {price} in all?"
    reason = (
        f"That changes the price from {order.price or 'none'}. "
        "If you reject it, only this answer is declined, and the order may still go ahead as it was."
    )
    approval = approvals.ask_buyer(chain, order, price, [reason], buyer_objections.find(order, price), text=text)
    if approval.is_open:
        chain.set_question(approval, withholds=question.pk)
    else:
        _reserve(chain, order)
    chain.set_question(question, withheld="waiting" if approval.is_open else "")
    return approval.is_open


def release(chain: Chain, order: Call, approval: Question) -> Question | None:
    """After the approval of a dearer answer has closed, returns that answer's question, unless it has to wait again."""
    assert approval.withholds is not None
    question, price = chain.question(approval.withholds), Price(**approval.price)
    chain.moved(question)
    if approval.answers != APPROVE:
        chain.set_question(question, withheld="rejected")
        _put_quote_in_doubt(chain, order)
    elif not chain.call(question.call_id).is_open:
        chain.set_question(question, withheld="")
    elif budgets.has_new_objection(order, price, approval.objections):
        return None if _ask(chain, order, price, question) else question
    else:
        chain.set_question(question, withheld="")
        amounts.change_amount(chain, order, price, Agreement.of_answer(approval.answered_by))
        _reserve(chain, order)
    return question


def _reserve(chain: Chain, order: Call) -> None:
    chain.set_order(order, is_reserved=True, is_quote_in_doubt=False)


def _put_quote_in_doubt(chain: Chain, order: Call) -> None:
    if order.price:
        chain.set_order(order, is_quote_in_doubt=True)
