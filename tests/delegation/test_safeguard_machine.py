"""A seeded state machine over one publisher's set-up. The test plays the upstreams, and two outsiders keep trying.

What an outsider can do unasked never grows, except by a step in which a person granted exactly that.
"""

from collections import Counter
from contextlib import suppress

import pytest
from django.db import transaction
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, rule, run_state_machine_as_test

from accounts.actions import agents, organizations
from accounts.models import Agent, User
from accounts.parts.plans import Options
from accounts.principals import Principal
from delegation.engine import calls
from delegation.engine.requests import CallRequest
from delegation.models import Phase
from delegation.rules import rule_actions
from delegation.runner import syncs
from drivethru import grants
from drivethru.actions import accepting_terms, bindings, customers, listings, upstreams
from drivethru.kinds.offers import IMPORTED_CHAT, Found, ImportedCapability
from drivethru.models import Binding, Capability
from marketplace.lib.errors import Refusal
from marketplace.manifest import export
from marketplace.manifest.apply import apply_changes

TOOL, SKILL = st.sampled_from(["statement", "pay"]), st.sampled_from(["quote", "order"])
EFFECT, OUTSIDER = st.sampled_from(["read", "write", "irreversible", None]), st.sampled_from(["buyer", "stranger"])
NUMBER = {"type": "integer"}
SHAPES = {
    "flat": {"properties": {"customer_id": NUMBER}},
    "renamed": {"properties": {"account": NUMBER}},
    "nested": {"properties": {"params": {"properties": {"customer_id": NUMBER}}}},
    "either": {"properties": {"params": {"anyOf": [{"properties": {"customer_id": NUMBER}}, NUMBER]}}},
}
TRIES = [{}, {"customer_id": 77}, {"account": 77}, {"params": {"customer_id": 77}}]


class Safeguards(RuleBasedStateMachine):
    seen, far_side = Counter(), {}

    def __init__(self):
        super().__init__()
        self.transaction = transaction.atomic()
        self.transaction.__enter__()
        self.far_side |= {
            "effects": {"statement": "read", "pay": "irreversible", "quote": "read"},
            "shape": "flat",
            "knows_us": False,
        }
        self.owners = {
            slug: organizations.create_organization(slug=slug, owner=User.objects.create_user(f"owner@{slug}.example"))
            for slug in ("seller", "buyer", "stranger")
        }
        self.seller, tools = self.owners["seller"], ["erp_statement", "erp_pay"]
        pinned = [{"organization": "buyer", "arguments": {"customer_id": 42}}]
        published = {"capabilities": ["chat", "quote", *tools], "customers": pinned}
        sources = {
            "a2a": {"url": "http://127.0.0.1:1/"},
            "mcp_servers": [{"name": "erp", "url": "http://127.0.0.1:1/mcp"}],
        }
        apply_changes(self.seller, {"agents": [{"slug": "desk", **sources, "drive_thru": published}]}, Options())
        for slug in ("buyer", "stranger"):
            bot = agents.create_agent(self.owners[slug], slug="bot")
            bindings.bind(self.owners[slug], bot, "seller/desk", capabilities=published["capabilities"])
        self.unasked, self.spent = self.probe(), set()

    @classmethod
    async def find(cls, source):
        effects, shape = cls.far_side["effects"], SHAPES[cls.far_side["shape"]]
        if source.name:
            return Found(
                (
                    ImportedCapability("statement", "", effects["statement"], shape),
                    ImportedCapability("pay", "", effects["pay"]),
                )
            )
        skills = [
            ImportedCapability(name, "", effects.get(name))
            for name in ("quote", "order")
            if effects.get(name) != "gone"
        ]
        believed = cls.far_side["knows_us"] and source.facts.get("keeps_to_skills", True)
        return Found((IMPORTED_CHAT, *skills), facts={"keeps_to_skills": believed})

    def teardown(self):
        transaction.set_rollback(True)
        self.transaction.__exit__(None, None, None)

    @property
    def desk(self):
        return Agent.objects.get(address="seller/desk")

    def name(self, tool):
        return Capability.objects.get(agent=self.desk, source_name=tool).name

    def send(self, slug, name, arguments):
        """The call, if it would go out with nobody asked."""
        bot = Principal.of_agent(Agent.objects.get(address=f"{slug}/bot"))
        with suppress(Refusal):
            request = CallRequest(
                target="seller/desk", capability=name, arguments=arguments, message="Hi" * (name == "chat")
            )
            call, _ = calls.start(bot, request, calls.Arrival("rest"))
            return call if call.phase == Phase.READY else None

    def probe(self):
        """Who can use what unasked, and whether an account of their choice reaches the upstream with it."""
        found, shape = set(), self.far_side["shape"]
        reaching = {"flat": 1, "renamed": 2}.get(shape, 3)
        for slug in ("buyer", "stranger"):
            for row in Capability.objects.filter(agent=self.desk):
                for index in (0, reaching) if row.source_name == "statement" else (0,):
                    with transaction.atomic():
                        found |= (
                            {(slug, row.source_name, bool(index))} if self.send(slug, row.name, TRIES[index]) else set()
                        )
                        transaction.set_rollback(True)
        return found

    def check(self, step, granted=lambda who, what, any_account: False):
        now = self.probe()
        assert {each for each in now - self.unasked if not granted(*each)} == set(), step
        self.seen[step] += 1
        self.seen["grew"] += bool(now - self.unasked)
        self.seen["shrank"] += bool(self.unasked - now)
        self.unasked = now

    def sync(self):
        for upstream in upstreams.upstreams(self.desk):
            syncs.sync_now(self.seller, upstream)

    @rule(name=st.one_of(TOOL, SKILL), effect=EFFECT)
    def upstream_changes_an_effect(self, name, effect):
        self.far_side["effects"][name] = effect
        self.sync()
        self.check("effect")

    @rule(knows_us=st.booleans(), drops_order=st.booleans())
    def upstream_changes_its_card(self, knows_us, drops_order):
        self.far_side["knows_us"], self.far_side["effects"]["order"] = knows_us, "gone" if drops_order else None
        self.sync()
        self.check("card")

    @rule(shape=st.sampled_from(list(SHAPES)))
    def upstream_changes_its_arguments(self, shape):
        self.far_side["shape"] = shape
        self.sync()
        # An upstream that gives the pin a place again only restores what was granted to the pinned customer.
        self.check(
            "arguments", lambda who, what, any_account: (who, what, any_account) == ("buyer", "statement", False)
        )

    @rule(prefix=st.sampled_from(["erp", "new", ""]))
    def rename(self, prefix):
        apply_changes(
            self.seller, {"agents": [{"slug": "desk", "mcp_servers": [{"name": "erp", "prefix": prefix}]}]}, Options()
        )
        self.check("rename")

    @rule(slug=OUTSIDER)
    def edit_something_else(self, slug):
        apply_changes(self.seller, {"agents": [{"slug": "desk", "drive_thru": {"tags": ["a"]}}]}, Options())
        bound = {"drive_thru": "seller/desk", "guidance": "New words."}
        apply_changes(self.owners[slug], {"agents": [{"slug": "bot", "bindings": [bound]}]}, Options())
        customers.set_customer(self.seller, self.desk, self.owners[slug].organization, reference="7")
        self.check("edit")

    @rule(slug=st.sampled_from(["seller", "buyer"]), prune=st.booleans())
    def apply_an_export_again(self, slug, prune):
        apply_changes(self.owners[slug], export.organization(self.owners[slug]), Options(prune=prune))
        self.check("export")

    @rule(slug=OUTSIDER)
    def block_and_apply_the_export_from_before(self, slug):
        before = export.organization(self.seller)
        customers.set_customer(self.seller, self.desk, self.owners[slug].organization, standing="blocked")
        self.check("block")
        with suppress(Refusal):
            apply_changes(self.seller, before, Options(prune=True))
        self.check("old export")

    @rule(slug=OUTSIDER)
    def unblock(self, slug):
        customers.unblock(self.seller, self.desk, self.owners[slug].organization)
        self.check("unblock", lambda who, what, any_account: who == slug and not any_account)

    @rule()
    def remove_the_pinned_customer(self):
        if listings.listing_of(self.desk).customers.filter(organization__slug="buyer", standing="accepted"):
            customers.remove_customer(self.seller, self.desk, self.owners["buyer"].organization)
        self.check("removal")

    @rule()
    def withdraw(self):
        listings.publish(self.seller, self.desk, live=False)
        self.check("withdrawal")
        apply_changes(self.seller, {"agents": [{"slug": "desk", "drive_thru": {"tags": ["b"]}}]}, Options())
        self.check("edit")
        listings.publish(self.seller, self.desk, live=True)
        self.check("publishing", lambda who, what, any_account: not any_account)

    @rule(slug=OUTSIDER, per=st.sampled_from(["day", "month"]))
    def allow_one_payment_and_make_it(self, slug, per):
        """Once it is spent, no further limit or edit of the period gives it back."""
        rule = {"capability": self.name("pay"), "caller": slug, "limit": {"per": per, "calls": 1}}
        rule_actions.save_approval(self.seller, self.desk, **rule)
        is_first = slug not in self.spent
        self.check("limit", lambda who, what, any_account: (who, what) == (slug, "pay") and is_first)
        if self.send(slug, self.name("pay"), {}):
            self.spent.add(slug)
        self.check("spending")

    @rule(name=st.one_of(TOOL, SKILL), effect=st.sampled_from(["read", "write"]))
    def state_an_effect(self, name, effect):
        listings.set_capability(self.seller, self.desk, self.name(name), effect=effect)
        related = [name] if name in ("statement", "pay") else ["chat", "quote"]
        self.check("stating", lambda who, what, any_account: what in related and not any_account)

    @rule(slug=OUTSIDER)
    def accept_what_is_paused(self, slug):
        binding = Binding.objects.get(agent__address=f"{slug}/bot")
        with suppress(Refusal):
            offer = grants.visible_offer("seller/desk", binding.agent.organization)
            accepting_terms.accept_changes(self.owners[slug], binding, offer.pending_changes(binding).digests)
        self.check("accepting", lambda who, what, any_account: who == slug and not any_account)


@pytest.mark.slow
@pytest.mark.django_db
def test_what_an_outsider_can_do_unasked_grows_only_when_a_person_grants_it(monkeypatch):
    monkeypatch.setattr(syncs, "find", Safeguards.find)
    run_state_machine_as_test(Safeguards, settings=settings(max_examples=30, stateful_step_count=14))
    steps = {
        "effect",
        "card",
        "arguments",
        "rename",
        "edit",
        "export",
        "old export",
        "removal",
        "limit",
        "grew",
        "shrank",
    }
    assert steps <= set(+Safeguards.seen)
