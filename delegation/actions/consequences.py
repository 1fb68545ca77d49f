"""What a change would loosen, and whom it would cut off.

The change is simply made, between two pictures of the safeguards, so no action has to describe itself. The site's
confirmations, a dry run and `--accept-changes` all come here.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from django.db import transaction

from accounts.models import Agent
from delegation.actions import budgets
from delegation.models import Budget, Connection, StandingApproval
from delegation.models.wiring import names
from drivethru import effects, grants
from drivethru.kinds.base import Source
from drivethru.models import Account, Binding, Capability, Customer, Listing, Standing, Upstream
from drivethru.protocol import results
from drivethru.terms import PendingChanges


@dataclass(frozen=True)
class Consequence:
    kind: str
    """`loosens` or `cuts_off`."""
    text: str
    needs_acceptance: bool = False
    """A manifest could do this by merely being old or leaving something out, so it must be accepted by name."""

    def __str__(self) -> str:
        return self.text


@dataclass
class _Picture:
    agent: Agent
    listing: Listing
    capabilities: dict[int, Capability]
    customers: dict[str, Customer]
    approvals: list[StandingApproval]
    confirms: dict[str, list[str]]
    """For each target that it is bound to, what it must ask before."""
    tolerances: dict[str, float]
    chat_tools: dict[str, list[str]]
    """For each target that it is bound to, what its model may use for outsiders."""
    budgets: dict[int, Budget]
    """Those that cover it."""
    logins: set[tuple[int, str]]
    """Each customer's login, as its upstream and its organization."""
    covers: set[tuple[str, str]]
    """Each colleague, with a capability whose approval covers the calls to it."""
    sources: list[Source]
    usable: dict[str, dict[int, str]] = field(default_factory=dict)
    """For each agent that is wired to it, the capabilities that work."""
    pending: dict[str, PendingChanges] = field(default_factory=dict)
    """For each agent that is bound to it, the changes that it has yet to accept."""


def _picture(agent: Agent) -> _Picture:
    listing = Listing.objects.filter(pk=agent.pk).first() or Listing()
    listing.agent, everything = agent, grants.capabilities(agent)
    entries = Customer.objects.filter(listing=agent.pk).select_related("organization")
    wired = Connection.objects.filter(agent=agent).values_list("target__address", "covered_by")
    bound = Binding.objects.filter(agent=agent).select_related("target")
    picture = _Picture(
        agent,
        listing,
        {each.pk: each for each in everything.values()},
        {each.organization.slug: each for each in entries},
        list(StandingApproval.objects.filter(agent=agent)),
        {each.target.address: each.confirm for each in bound},
        {each.target.address: each.tolerance_percent for each in bound},
        {each.target.address: each.chat_tools for each in bound},
        {each.pk: each for each in Budget.objects.filter(organization=agent.organization_id) if each.covers(agent.pk)},
        set(Account.objects.filter(upstream__agent=agent).values_list("upstream", "organization__slug")),
        {(address, name) for address, names in wired for name in names},
        [each.source for each in Upstream.objects.filter(agent=agent)] if agent.is_own_sandbox else [],
    )
    for binding in Binding.objects.filter(target=agent).select_related("agent__organization"):
        buyer = binding.agent.organization
        menu = grants.Menu(listing, picture.customers.get(buyer.slug), everything, buyer.pk == agent.organization_id)
        usable = menu.bound(binding) if menu.is_admitted else {}
        picture.usable[binding.agent.address] = {each.pk: name for name, each in usable.items()}
        if menu.is_admitted:
            picture.pending[binding.agent.address] = menu.pending_changes(binding)
    for address in Connection.objects.filter(target=agent).values_list("agent__address", flat=True):
        picture.usable[address] = {each.pk: name for name, each in everything.items()}
    return picture


def _weaker_approvals(old: _Picture, new: _Picture) -> Iterator[Consequence]:
    for pk, now in new.capabilities.items():
        before = old.capabilities.get(pk)
        if before and before.published and old.listing.live and before.approval != now.approval == _weaker(before, now):
            who = "Outsiders" if now.approval == "never" else "Colleagues"
            yield Consequence("loosens", f"{who} can use {now} at {new.agent} without your approval.")
        if (
            before
            and before.published
            and old.listing.live
            and effects.strength(now.effect) < effects.strength(before.effect)
        ):
            was, becomes = effects.EFFECTS[before.effect], effects.EFFECTS[now.effect]
            text = f"{now} at {new.agent} goes from “{was}” to “{becomes}”, so it is guarded less, for buyers too."
            yield Consequence("loosens", text)
    if old.listing.withdrawn and new.listing.live:
        yield Consequence("loosens", f"{new.agent} was withdrawn, and is published again.")


def _weaker(one: Capability, other: Capability) -> str:
    return other.approval if effects.strictest(one.approval, other.approval) == one.approval else one.approval


def _changed_logins(old: _Picture, new: _Picture) -> Iterator[Consequence]:
    kept = (each for pk, each in new.capabilities.items() if pk in old.capabilities)
    changed = [each for each in kept if each.needs_account != old.capabilities[each.pk].needs_account]
    if opened := ", ".join([each.name for each in changed if not each.needs_account][:20]):
        text = f"Outsiders' calls to {opened} at {new.agent} go with your own credential, and no longer with theirs."
        yield Consequence("loosens", text, True)
    closed = {each.pk for each in changed if each.needs_account}
    for caller, usable in new.usable.items():
        if closed & usable.keys() and caller.partition("/")[0] != new.agent.address.partition("/")[0]:
            yield Consequence("cuts_off", f"{caller} cannot call {new.agent} until its own login is connected.")
    if cleared := ", ".join(sorted({slug for _, slug in old.logins - new.logins})[:20]):
        yield Consequence("cuts_off", f"The logins that {cleared} connected at {new.agent} are cleared.")


def _looser_terms(old: _Picture, new: _Picture) -> Iterator[Consequence]:
    released = set(old.listing.pinned) - set(new.listing.pinned)
    for name in sorted(released):
        yield Consequence(
            "loosens", f"{name} is no longer pinned at {new.agent}, so any outsider can send any value.", True
        )
    for slug, before in old.customers.items():
        now = new.customers.get(slug)
        if before.standing == Standing.BLOCKED and (now is None or now.standing != Standing.BLOCKED):
            yield Consequence("loosens", f"The block on {slug} at {new.agent} is lifted.", True)
        for name in sorted(before.arguments.keys() - (now.arguments if now else {}).keys() - released):
            yield Consequence("loosens", f"The pin of {name} for {slug} at {new.agent} is dropped.", True)
        given = now.capabilities if now else None
        is_let_in = now or grants.Menu(new.listing, None, {}).is_admitted
        if before.capabilities is not None and given is None and is_let_in:
            text = f"{slug} was limited to some capabilities of {new.agent}, and gets all that are published."
            yield Consequence("loosens", text, now is None)


def _changed_modes(old: _Picture, new: _Picture) -> Iterator[Consequence]:
    bound = {address.partition("/")[0] for address in old.usable}
    for slug in sorted(old.customers.keys() | new.customers.keys()):
        before, now = (grants.Menu(each.listing, each.customers.get(slug), {}) for each in (old, new))
        if before.is_in_test_mode and not now.is_in_test_mode and (now.customer or now.is_admitted):
            text = f"{slug} leaves test mode at {new.agent}, so its orders are real."
            if slug in bound:
                text += " A bound agent's calls stay tests until they accept that."
            yield Consequence("loosens", text, now.customer is None)
        elif (
            now.is_in_test_mode
            and not before.is_in_test_mode
            and before.is_admitted
            and (before.customer or slug in bound)
        ):
            yield Consequence("cuts_off", f"{slug} is put in test mode at {new.agent}, so it can place no real order.")


def _wider_covers(old: _Picture, new: _Picture) -> Iterator[Consequence]:
    renamed = {each.name: new.capabilities.get(pk, each).name for pk, each in old.capabilities.items()}
    for colleague, name in sorted(new.covers - {(address, renamed.get(name)) for address, name in old.covers}):
        yield Consequence("loosens", f"An approval of {name} at {new.agent} also covers its calls to {colleague}.")


def _thinner_results(old: _Picture, new: _Picture) -> Iterator[Consequence]:
    for pk, now in new.capabilities.items():
        before = old.capabilities.get(pk, now)
        callers = ", ".join([caller for caller, usable in new.usable.items() if pk in usable][:20])
        is_changed = callers and before.output_text != now.output_text
        if is_changed and (lost := ", ".join(results.lost_fields(before.output_schema, now.output_schema))):
            yield Consequence("cuts_off", f"The result of {now} at {new.agent} loses {lost}. It is used by {callers}.")


def _looser_limits(old: _Picture, new: _Picture) -> Iterator[Consequence]:
    after = {each.pk: each for each in new.approvals}
    for before in (each for each in old.approvals if each.limit):
        now = after.get(before.pk)
        if now and now.limit and (now.caller, now.target) == (before.caller, before.target):
            if _is_raised(before, now):
                yield Consequence("loosens", f"A limit is raised. It was: {before}. It becomes: {now}.")
        elif _goes_unchecked(before, new):
            yield Consequence("loosens", f"This limit is gone, and such calls can go out unasked: {before}.", True)


def _looser_budgets(old: _Picture, new: _Picture) -> Iterator[Consequence]:
    for pk, before in old.budgets.items():
        if pk not in new.budgets:
            is_there = Budget.objects.filter(pk=pk).exists()
            text = f"no longer covers {new.agent}" if is_there else "is gone, so it stops no order"
            yield Consequence("loosens", f"The budget {before.name} {text}.", True)
        elif before.currency != new.budgets[pk].currency:
            text = (
                f"The budget {before.name} no longer counts orders in {before.currency}. It becomes {new.budgets[pk]}."
            )
            yield Consequence("loosens", text)
        elif budgets.is_raised(before, new.budgets[pk]):
            yield Consequence("loosens", f"A budget is raised. It was {before}. It becomes {new.budgets[pk]}.")


def _is_raised(before: StandingApproval, now: StandingApproval) -> bool:
    def sizes(rule: StandingApproval) -> dict[str, float]:
        return {"": rule.limit.get("calls", float("inf")), **rule.limit.get("sum", {})}

    is_bigger = any(sizes(now).get(path, float("inf")) > most for path, most in sizes(before).items())
    return is_bigger or (before.limit["per"], now.limit["per"]) == ("month", "day")


def _goes_unchecked(lost: StandingApproval, new: _Picture) -> bool:
    """Whether calls that the limit was about now pass with no limit and no person."""
    alike = [
        each
        for each in new.approvals
        if each.capability == lost.capability and each.is_about(lost.caller or each.caller, lost.target)
    ]
    if alike:
        return any(each.is_in_force and not each.limit for each in alike) and not any(each.limit for each in alike)
    if lost.target:
        reachable = [confirm for target, confirm in new.confirms.items() if names(lost.target, target)]
        return any(lost.capability not in each for each in reachable) if reachable else bool(new.agent.open_discovery)
    return any(each.name == lost.capability and each.approval == "never" for each in new.capabilities.values())


def _looser_bindings(old: _Picture, new: _Picture) -> Iterator[Consequence]:
    for target, before in old.confirms.items():
        if target not in new.confirms and new.agent.open_discovery:
            text = f"{new.agent} has open discovery, so without its binding it can still call {target}, on any terms."
            yield Consequence("loosens", text, bool(before))
        elif dropped := [name for name in before if name not in new.confirms.get(target, before)]:
            yield Consequence("loosens", f"{new.agent} no longer asks you before {', '.join(dropped)} at {target}.")


def _cut_off(old: _Picture, new: _Picture) -> Iterator[Consequence]:
    dropped = [
        each.name
        for pk, each in old.capabilities.items()
        if each.operation and each.published and pk not in new.capabilities
    ]
    if dropped and old.listing.live:
        yield Consequence(
            "cuts_off", f"{', '.join(dropped[:20])} at {new.agent} is published, and is no longer offered."
        )
    for caller, before in old.usable.items():
        lost = [name for pk, name in before.items() if pk not in new.usable.get(caller, {})]
        paused = [name for name in lost if caller in new.pending and name in new.pending[caller].paused]
        if paused:
            yield Consequence(
                "cuts_off", f"{', '.join(paused)} at {new.agent} is paused for {caller} until they accept."
            )
        if gone := [name for name in lost if name not in paused]:
            yield Consequence("cuts_off", f"{caller} can no longer use {', '.join(gone[:20])} at {new.agent}.")


def _held_up_by_rewording(old: _Picture, new: _Picture) -> Iterator[Consequence]:
    for caller, pending in new.pending.items():
        before = old.pending[caller].need_person if caller in old.pending else []
        if names := ", ".join([name for name in pending.need_person if name not in before][:20]):
            text = f"{names} at {new.agent} is reworded, so calls by {caller} wait for a person until they accept."
            yield Consequence("cuts_off", text)


def _wider_tolerances(old: _Picture, new: _Picture) -> Iterator[Consequence]:
    for target, percent in new.tolerances.items():
        if percent > old.tolerances.get(target, 0):
            text = f"{target} can raise the price of an order by {new.agent} by up to {percent:g}% without asking you."
            yield Consequence("loosens", text)


def _more_for_outsiders(old: _Picture, new: _Picture) -> Iterator[Consequence]:
    for target, tools in new.chat_tools.items():
        if opened := ", ".join(name for name in tools if name not in old.chat_tools.get(target, ())):
            yield Consequence(
                "loosens", f"Any outsider can have {new.agent} use {opened} at {target}, on your account."
            )


def _changed_sandbox(old: _Picture, new: _Picture) -> Iterator[Consequence]:
    sandbox = new.agent.sandbox if new.agent.sandbox_id != old.agent.sandbox_id else None
    wired = (model.objects.filter(agent=sandbox).exists() for model in (Binding, Connection))
    if sandbox and sandbox != new.agent and (sandbox.open_discovery or any(wired)):
        text = f"{sandbox} becomes a sandbox, so every call that it makes with its own key is a test from now on."
        yield Consequence("cuts_off", text)


def _tests_at_new_sources(old: _Picture, new: _Picture) -> Iterator[Consequence]:
    """A new source ends `honours_tests`. A manifest could state it again by merely being old."""
    known = [each.address for each in old.sources]
    added = ", ".join(each.label for each in new.sources if each.address not in known)
    if not (added and old.agent.is_own_sandbox and old.agent.honours_tests):
        return
    if new.agent.honours_tests:
        text = f"Test orders at {new.agent} also go to its new {added}, where they are real unless it honours tests."
        yield Consequence("loosens", text, True)
    else:
        text = f"{new.agent} takes no test orders until you say that its new {added} honours tests too."
        yield Consequence("cuts_off", text)


_CHECKS = (
    _tests_at_new_sources,
    _more_for_outsiders,
    _changed_sandbox,
    _held_up_by_rewording,
    _wider_tolerances,
    _weaker_approvals,
    _wider_covers,
    _changed_logins,
    _changed_modes,
    _looser_terms,
    _looser_limits,
    _looser_budgets,
    _looser_bindings,
    _thinner_results,
)


@contextmanager
def watched(agents: Iterable[Agent]) -> Iterator[list[Consequence]]:
    """Gives a list that, once the block has ended, holds what its changes meant for these agents."""
    found: list[Consequence] = []
    before = [_picture(each) for each in Agent.objects.filter(pk__in=[each.pk for each in agents])]
    yield found
    for old in before:
        new = _picture(Agent.objects.get(pk=old.agent.pk))
        checks = () if new.agent.deleted else _CHECKS
        found += [each for check in (*checks, _cut_off) for each in check(old, new)]
    found[:] = dict.fromkeys(found)  # One budget covers many agents.


@transaction.atomic
def of(agents: Iterable[Agent], change: Callable[[], object]) -> list[Consequence]:
    """Tries the change, and takes it back."""
    with watched(agents) as found:
        change()
    transaction.set_rollback(True)
    return found
