"""Where a call goes and what it takes there, as the grant and the capability have it now."""

from delegation import outsider_rights, policy
from delegation.engine import pricing
from delegation.engine.chain import Chain
from delegation.models import Call, QuoteRequest, Route
from drivethru import kinds, login_lookup, quotes, sandboxes
from drivethru.models import Capability
from marketplace.lib.errors import Refusal, invalid


def _serving(call: Call, granted: policy.Grant, capability: Capability) -> Capability:
    customer_id = (call.outsider_org_id or 0) if call.outsider else None
    return sandboxes.stand_in(granted.target, capability, customer_id) if call.test else capability


def _order_reference(call: Call) -> str | None:
    """A quote by itself has no order number yet, so a word stands in for one."""
    return "quote" if call.route.quoted_capability else call.reference


def is_hosted(route: Route, granted: policy.Grant, capability: Capability) -> bool:
    agent = granted.target.sandbox if route.sandbox else granted.target
    return bool(capability.is_chat and agent and kinds.of(agent.runtime).is_hosted)


def of(call: Call, granted: policy.Grant, capability: Capability) -> Route:
    customer = granted.offer.customer if granted.offer else None
    pins, serving = granted.pins.of(capability), _serving(call, granted, capability)
    is_narrow, reference = bool(capability.template), _order_reference(call)
    return Route(
        upstream=serving.upstream_id,
        tool=serving.source_name,
        operation=serving.operation or None,
        sandbox=serving.agent.address if serving.agent_id != capability.agent_id else "",
        is_at_another_site=serving.is_at_another_site,
        shares_order=serving.is_at_another_site and serving.upstream.source.shares_orders,
        # The agent behind a narrow capability may check that the broad one is granted.
        granted=[*granted.capabilities, serving.source_name] if is_narrow else list(granted.capabilities),
        caller_domain=call.caller_org.domain,
        customer_reference=customer.reference if customer else "",
        pins=pins or None,
        pinned_arguments=granted.pins.fill(capability, call.arguments) if pins else None,
        template_arguments=granted.pins.to_send(capability, call.arguments, reference) if is_narrow else None,
        amount_path=pricing.terms(call, capability).get("amount", ""),
        quotes_for=[] if call.verified else capability.quotes_for,
    )


def of_quote(chain: Chain, call: Call, granted: policy.Grant, name: str) -> QuoteRequest:
    """The request for the call's quote, which gets those of its arguments that its own schema has."""
    quoting = granted.everything.get(name)
    if quoting is None or quoting.effect != "read" or granted.pins.of(quoting) is None:
        raise invalid("The capability that quotes it is gone, is closed to this customer, or no longer only reads.")
    serving = _serving(call, granted, quoting)
    _check_login(chain, call, serving)
    ordering, arguments = granted.everything[call.granted_capability], call.arguments
    if ordering.inherits_price:  # The quote was written for the broad capability, so it gets what that is sent.
        arguments = granted.pins.to_send(ordering, arguments, _order_reference(call))
    if missed := ", ".join(quotes.missed_arguments(ordering, quoting, arguments)[:10]):
        raise invalid(f"The capability that quotes it does not take {missed}, so its quote could be wrong.")
    return QuoteRequest(
        capability=name,
        upstream=serving.upstream_id,
        tool=serving.source_name,
        operation=serving.operation or {},
        arguments=granted.pins.to_send(quoting, quotes.arguments_for(quoting, arguments)),
        currency=ordering.price["currency"],
    )


def check_sendable(chain: Chain, call: Call, granted: policy.Grant, capability: Capability) -> None:
    """Refuses a call that could not be sent, so that nobody is asked to approve it."""
    serving = _serving(call, granted, capability)
    for file in call.files:
        if not serving.upstream.source.takes(file, serving.operation):
            raise invalid(f"{call.target_address} cannot take {file['name']} ({file['media_type']}) here.", "files")
    arguments = granted.pins.to_send(capability, call.arguments, call.reference)
    if serving.operation and (call.message or "").strip():
        words = f"{capability} goes to a REST API, which cannot receive a message. Put it into the arguments."
        raise Refusal("invalid_arguments", words, field="message")
    if serving.operation:
        kinds.of(serving.operation["kind"]).check_request(serving.operation, arguments or {}, call.files)
    _check_login(chain, call, serving)


def _check_login(chain: Chain, call: Call, serving: Capability) -> None:
    """Refuses a call that needs the customer's own login and lacks it. Only its people and bound agents may use that
    login.
    """
    if not (call.outsider and serving.needs_account):
        return
    entry = next((each for each in (call, *reversed(chain.ancestors(call))) if not each.verified), None)
    if entry and outsider_rights.is_unbound(entry):
        raise login_lookup.needs_binding(call.target_address, entry.caller, entry.target)
    login_lookup.check(serving, call.target_address, call.outsider_org_id)
