"""Where a call goes and what it takes there, as the grant and the capability have it now."""

from typing import Any

from delegation import policy
from delegation.models import Call
from drivethru import kinds, logins, quotes, sandboxes
from drivethru.models import Capability
from marketplace.lib.errors import invalid


def _serving(call: Call, granted: policy.Grant, capability: Capability) -> Capability:
    return sandboxes.stand_in(granted.target, capability) if call.test else capability


def is_hosted(route: dict[str, Any], granted: policy.Grant, capability: Capability) -> bool:
    agent = granted.target.sandbox if "sandbox" in route else granted.target
    return bool(capability.is_chat and agent and kinds.of(agent.runtime).is_hosted)


def of(call: Call, granted: policy.Grant, capability: Capability) -> dict[str, Any]:
    customer = granted.menu.customer if granted.menu else None
    pins, serving = granted.pins.of(capability), _serving(call, granted, capability)
    route = {
        "upstream": serving.upstream_id,
        "tool": serving.source_name,
        "granted": list(granted.capabilities),
        "pins": pins,
        "filled": granted.pins.fill(capability, call.arguments) if pins else None,
        "reference": customer.reference if customer else "",
    }
    if call.caller_org.domain:
        route["domain"] = call.caller_org.domain
    if capability.quotes_for and not call.verified:
        route["quotes_for"] = capability.quotes_for
    if serving.operation:
        route["operation"] = serving.operation
    if serving.agent_id != capability.agent_id:
        route["sandbox"] = serving.agent.address
    if capability.template:
        route["sent"] = granted.pins.to_send(capability, call.arguments)
        route["granted"] = [*granted.capabilities, serving.source_name]  # An agent may check that it is there.
    return route


def of_quote(call: Call, granted: policy.Grant, name: str) -> dict[str, Any]:
    """The request for the call's quote, which gets those of its arguments that its own schema has."""
    quoting = granted.everything.get(name)
    if quoting is None or quoting.effect != "read" or granted.pins.of(quoting) is None:
        raise invalid("The capability that quotes it is gone, is closed to this customer, or no longer only reads.")
    serving = _serving(call, granted, quoting)
    if call.outsider:
        logins.check(serving, call.target_address, call.outsider_org_id)
    ordering = granted.everything[call.capability]
    if missed := ", ".join(quotes.missed_arguments(ordering, quoting, call.arguments)[:10]):
        raise invalid(f"The capability that quotes it does not take {missed}, so its quote could be wrong.")
    return {
        "capability": name,
        "upstream": serving.upstream_id,
        "tool": serving.source_name,
        "operation": serving.operation or {},
        "arguments": granted.pins.to_send(quoting, quotes.arguments_for(quoting, call.arguments)),
        "currency": ordering.price["currency"],
    }


def check_sendable(call: Call, granted: policy.Grant, capability: Capability) -> None:
    """Refuses a call that could not be sent, so that nobody is asked to approve it."""
    serving = _serving(call, granted, capability)
    for file in call.files:
        if not serving.upstream.source.takes(file, serving.operation):
            raise invalid(f"{call.target_address} cannot take {file['name']} ({file['media_type']}) here.", "files")
    arguments = granted.pins.to_send(capability, call.arguments)
    if serving.operation:
        kinds.of(serving.operation["kind"]).check_request(serving.operation, arguments or {}, call.files)
    if call.outsider and serving.needs_account:
        logins.check(serving, call.target_address, call.outsider_org_id)
