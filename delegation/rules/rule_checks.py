"""Finding out why a standing rule could never fire. The site refuses such a rule, and a manifest gets a warning."""

from collections.abc import Iterator
from typing import Any

from accounts import access
from accounts.models import Agent
from delegation.models import Hop, StandingAnswer, StandingApproval
from delegation.models.wiring import names
from delegation.money.approval_ledger import PRICE
from drivethru import grants
from drivethru.models import Capability
from drivethru.protocol import schemas
from drivethru.protocol.questions import QuestionSpec
from marketplace.lib.validation.parsing import suggestion

Flaw = tuple[str, str]
"""The key that is wrong, and why."""
_LOOKED_AT = 100


def flaws(rule: StandingAnswer | StandingApproval) -> Iterator[Flaw]:
    return _of_approval(rule) if isinstance(rule, StandingApproval) else _of_answer(rule)


def _offers(agent: Agent, target: str) -> list[dict[str, Capability]]:
    """The capabilities, as the agent's organization may see them, of each agent that the target names."""
    slug, slash, _ = target.partition("/")
    named = access.live_agents().filter(**{"address": target} if slash else {"address__startswith": f"{slug}/"})
    if slug == agent.organization.slug:
        return list(grants.capabilities_of(each.pk for each in named).values())
    offers = grants.offers_to(grants.live_listings().filter(agent__in=named), agent.organization_id)
    return [offer.shown for offer in offers if offer.is_visible]


def _of_approval(rule: StandingApproval) -> Iterator[Flaw]:
    offers = _offers(rule.agent, rule.target) if rule.target else [grants.capabilities(rule.agent)]
    found = [each[rule.capability] for each in offers if rule.capability in each]
    if not offers:
        yield "target", f"There is no agent {rule.target} that {rule.agent.organization} may see."
    elif not found and rule.target:
        hint = suggestion(rule.capability, [name for each in offers for name in each])
        yield "capability", f"{rule.target} offers no capability '{rule.capability}'.{hint}"
    for key, paths in (("when", rule.when), ("limit", (rule.limit or {}).get("sum", {}))) if found else ():
        for path in paths:
            if path == PRICE:
                yield from [] if any(each.price for each in found) else [(key, f"{rule.capability} has no price.")]
            elif all(lacks := [_lacks(each.input_schema, path) for each in found]):
                yield key, f"{rule.capability} has no argument '{path}'.{lacks[0] and lacks[0][0]}"


def _lacks(root: dict[str, Any] | None, path: str) -> tuple[str] | None:
    """A hint, if the schema lists its arguments and the path is not among them."""
    node: Any = root or {}
    for step in [] if path in schemas.properties(root) else path.split("."):
        node = schemas.without_null(root or {}, node)
        known = schemas.properties(root, node)
        if step == "*" and "items" in node:
            node = node["items"]
        elif step in known:
            node = known[step]
        elif "items" in node:
            return (" It is inside a list, so write * for each element.",)
        else:
            is_closed = (known and not node.get("additionalProperties")) or node.get("type") not in (
                None,
                "object",
                "array",
            )
            return (suggestion(step, list(known)),) if is_closed else None
    return None


def _of_answer(rule: StandingAnswer) -> Iterator[Flaw]:
    hops = Hop.objects.filter(organization=rule.agent.organization_id, agent=rule.agent, question__gate="")
    recent = hops.order_by("-question").values_list("asked_by", "question__asked")[:_LOOKED_AT]
    asked = [QuestionSpec.model_validate(each) for by, each in recent if names(rule.asked_by, by)]
    asked = [spec for spec in asked if rule.topic in ("", spec.topic)]
    items, facts = [item for spec in asked for item in spec.items], {path for spec in asked for path in spec.facts}
    for path in rule.when.keys() - facts:
        if meant := next((each for each in facts if _as_words(each) == _as_words(path)), ""):
            yield "when", f"'{path}' is how a card shows a fact. Give its name, which is '{meant}'."
    for id, answer in rule.answers.items():
        options = {option.id: option.label for item in items if item.id == id for option in item.options}
        for choice in set(answer.get("selected", [])) - options.keys():
            if meant := next((key for key, label in options.items() if label.casefold() == choice.casefold()), ""):
                yield "answers", f"'{choice}' is an option's label. Give its id, which is '{meant}'."
            elif not options and looks_like_label(choice, rule.labels.get(id, {})):
                yield "answers", label_warning(choice)


def _as_words(name: str) -> list[str]:
    return name.casefold().replace("_", " ").split()


def looks_like_label(choice: str, labels: dict[str, str]) -> bool:
    return choice not in labels and (" " in choice or choice in labels.values())


def label_warning(choice: str) -> str:
    return f"'{choice}' looks like an option's label. A rule needs the option's id."
