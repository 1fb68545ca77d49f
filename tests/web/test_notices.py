"""A notice says what is true now, and goes when its cause does."""

from dataclasses import replace
from datetime import date, timedelta

import pytest
from django.core import mail
from django.utils import timezone

from accounts import notices
from accounts.actions import agents, domains, keys, members, webhooks
from accounts.models import Domain, Notice, User
from accounts.principals import Principal
from benchmarks.growing_site import FOUND, change, desk_of, organization, start
from delegation.actions import absence, approval_tiers, budgets, connections, deletion, moderation, suppliers
from delegation.automation import automations, firing
from delegation.engine import answering, orders, pricing, questions, quoting, transitions
from delegation.engine.requests import AnswerRequest, SettleRequest
from delegation.hosted import experiments, knowledge
from delegation.models import Automation, Call, Document
from delegation.money import budget_alerts
from delegation.reports import inbox_stats
from drivethru import kinds, login_lookup
from drivethru.actions import bindings, customers, listings, logins, narrow_capabilities, prices, sandboxes, upstreams
from drivethru.kinds.base import UpstreamSettings
from drivethru.kinds.offers import Found, ImportedCapability
from drivethru.models import Binding, Upstream
from drivethru.protocol.questions import QuestionSpec
from tests.support.trading import Trading, browser, words_on
from tests.support.upstreams import SHORTAGE

pytestmark = pytest.mark.django_db
ACCOUNT = {"type": "object", "properties": {"account": {"type": "string"}}}
LOOK = ImportedCapability("look", "Looks.", "read", ACCOUNT)
PAY = ImportedCapability("pay", "Pays.", "irreversible", ACCOUNT)
QUOTED = {"quote": "erp_look", "amount": "total", "currency": "EUR"}


@pytest.fixture
def t():
    return Trading()


def shown(actor):
    return {notice.kind: words.text for notice, words in notices.worded(notices.visible(actor))}


def emails(user, subject):
    return sum(user.email in each.to and subject in each.subject for each in mail.outbox)


class Causes:
    """For each kind of notice, what brings its cause about, a `yield` of whom it tells, and what ends that cause."""

    def keys_left(t):
        admin = t.colleague(t.buyer, "admin", "admin")
        key, _ = keys.create_key(Principal.person(admin), t.bot, name="nightly")
        members.remove_member(t.buyer, admin, revoke_agent_keys=False)
        yield t.buyer
        keys.revoke_key(t.buyer, key.prefix)

    def no_operator(t):
        member = t.colleague(t.buyer, "ann")
        agents.update_agent(t.buyer, t.bot, operators=[member.user.email])
        members.remove_member(t.buyer, member)
        yield t.buyer
        t.bot.refresh_from_db()
        agents.update_agent(t.buyer, t.bot, operators=[t.buyer.user.email])

    def no_deputy(t):
        absent, deputy = t.colleague(t.buyer, "ann"), t.colleague(t.buyer, "bob")
        absence.set_away(t.buyer, absent, until=date(2099, 1, 1), deputy=deputy.user.email)
        members.remove_member(t.buyer, deputy)
        yield t.buyer
        absence.set_away(t.buyer, absent, until=date(2099, 1, 1), deputy=t.buyer.user.email)

    def webhook_down(t):
        webhooks.set_webhook(t.buyer, None, url="http://127.0.0.1:9/")
        t.buyer.organization.webhooks.update(last_error="It answered 500.")
        webhooks.note_health(t.buyer.organization.webhooks.get(), "It answered 500.")
        yield t.buyer
        webhooks.note_health(t.buyer.organization.webhooks.get(), "")

    def recovered(t):
        list(Causes.webhook_down(t))
        yield t.buyer
        webhooks.stop_webhook(t.buyer.organization.webhooks.get(), "It answered 410.")

    def webhook_stopped(t):
        list(Causes.recovered(t))
        yield t.buyer
        webhooks.set_webhook(t.buyer, None, url="http://127.0.0.1:9/")

    def domain_unproved(t):
        domain = domains.claim(t.buyer, "buyer.example")
        for records in ([domain.record_value], []):
            domains._note(Domain.objects.get(), records)
        yield t.buyer
        domains._note(Domain.objects.get(), [domain.record_value])

    def suspended(t):
        staff = User.objects.create_user("staff@site.example", is_staff=True)
        moderation.set_suspended(staff, t.buyer.organization, True)
        yield t.buyer
        moderation.set_suspended(staff, t.buyer.organization, False)
        assert emails(t.buyer.user, "in order again") == 1

    def taken_down(t):
        staff = User.objects.create_user("staff@site.example", is_staff=True)
        moderation.set_taken_down(staff, listings.listing_of(t.desk), True)
        yield t.seller
        moderation.set_taken_down(staff, listings.listing_of(t.desk), False)
        assert emails(t.seller.user, "in order again") == 1

    def closed(t):
        t.server(LOOK)
        listings.publish(t.seller, t.desk, capabilities=["erp_look"])
        customers.set_customer(t.seller, t.desk, t.buyer.organization, arguments={"account": "A-1"})
        t.server(replace(LOOK, input_schema={"type": "object", "properties": {"customer": {}}}))
        yield t.seller
        t.server(LOOK)

    def unfit(t):
        t.server(LOOK)
        narrow_capabilities.define(
            t.seller, t.desk, "mine", broad="erp_look", arguments={"account": "/{customer_reference}"}
        )
        customers.set_customer(t.seller, t.desk, t.buyer.organization, reference="A 1")
        yield t.seller
        customers.set_customer(t.seller, t.desk, t.buyer.organization, reference="A-1")

    def unquoted(t):
        t.server(LOOK, PAY)
        prices.set_price(t.seller, t.desk, "erp_pay", QUOTED)
        t.server(PAY)
        yield t.seller
        t.server(LOOK, PAY)

    def weaker(t):
        t.server(PAY)
        t.server(replace(PAY, effect="read"))
        yield t.seller
        listings.set_capability(t.seller, t.desk, "erp_pay", effect="read")

    def upstream_down(t):
        upstreams.record_outage(t.server(LOOK), "It answered 500.")
        yield t.seller
        t.server(LOOK)

    def supplier_down(t):
        server = t.server(LOOK)
        listings.publish(t.seller, t.desk, capabilities=["erp_look"])
        t.bind(capabilities=["erp_look"])
        upstreams.record_outage(server, "It answered 500.")
        assert "500" not in shown(t.buyer)["supplier_down"]
        yield t.buyer
        t.server(LOOK)
        assert shown(t.buyer)["recovered"] == "seller/desk is working again."

    def rule_suggested(t):
        agents.update_agent(t.buyer, t.bot, hold_seconds=60)
        call, bot = t.sent(), Principal.of_agent(t.bot)
        Call.objects.filter(pk=call.pk).update(target_org=t.seller.organization)
        change(call, questions.ask, QuestionSpec.model_validate(SHORTAGE))
        answer = AnswerRequest(answers={"action": {"selected": ["backorder"]}})
        question = answering.answer(bot, call.questions.get().pk, answer, suggests_rule=True)
        assert inbox_stats.announce_suggestion(bot.organization, question)
        yield t.buyer
        inbox_stats.dismiss(t.buyer, inbox_stats.suggestions(bot.organization)[0])

    def tier_changed(t):
        approver = t.colleague(t.buyer, "ann")
        approval_tiers.save_tier(t.buyer, "100", "EUR", approvers=[approver.user.email])
        yield Principal.person(approver)
        Notice.objects.update(created_at=timezone.now() - timedelta(days=7))

    def synced(t):
        t.server(LOOK, PAY)
        listings.publish(t.seller, t.desk, capabilities=["erp_look", "erp_pay"])
        t.server(LOOK)
        server = t.server(replace(LOOK, description="Looks again."))
        assert all(each in shown(t.seller)["synced"] for each in ("Gone: erp_pay.", "Changed: erp_look."))
        yield t.seller
        upstreams.remove_upstream(t.seller, server)

    def sandbox_gone(t):
        sandbox = desk_of(t.seller, "sandbox")
        sandboxes.set_sandbox(t.seller, t.desk, "sandbox")
        deletion.delete_agent(t.seller, sandbox)
        yield t.seller
        sandboxes.set_sandbox(t.seller, t.desk, "")

    def access_requested(t):
        listings.publish(t.seller, t.desk, access="on_request")
        customers.request_access(t.buyer, t.desk.address)
        yield t.seller
        customers.set_customer(t.seller, t.desk, t.buyer.organization)

    def access_decided(t):
        list(Causes.access_requested(t))
        yield t.buyer
        customers.remove_customer(t.seller, t.desk, t.buyer.organization)

    def customer_joined(t):
        link = customers.invite_customer(t.seller, t.desk, email=t.buyer.user.email)
        customers.accept_invitation(t.buyer, link.rstrip("/").rpartition("/")[2])
        yield t.seller
        customers.set_customer(t.seller, t.desk, t.buyer.organization, standing="blocked")

    def customer_gone(t):
        customers.set_customer(t.seller, t.desk, (other := organization("other")).organization)
        deletion.delete_organization(other)
        yield t.seller
        customers.remove_customer(t.seller, t.desk, other.organization)

    def mode_changed(t):
        customers.set_customer(t.seller, t.desk, t.buyer.organization, mode="test")
        yield t.buyer
        listings.publish(t.seller, t.desk, live=False)

    def paused(t):
        prices.set_price(t.seller, t.desk, "order", {"fixed": "5", "currency": "EUR"})
        yield t.buyer
        t.accept_terms()

    def terms_changed(t):
        listings.update_agent(t.seller, t.desk, description="Now with more.")
        yield t.buyer
        listings.update_agent(t.seller, t.desk, description="")

    def unavailable(t):
        connections.connect(t.buyer, t.bot, helper := desk_of(t.buyer, "helper"))
        deletion.delete_agent(t.buyer, helper)
        listings.publish(t.seller, t.desk, live=False)
        assert len(notices.worded(notices.visible(t.buyer))) == 2
        yield t.buyer
        listings.publish(t.seller, t.desk, live=True)
        t.buying.post("/agents/buyer/bot/connections/helper/remove/")

    def renamed(t):
        t.server(LOOK)
        listings.publish(t.seller, t.desk, capabilities=["erp_look"])
        t.bind(capabilities=["erp_look"])
        t.server(LOOK, prefix="new")
        yield t.buyer
        bindings.unbind(t.buyer, Binding.objects.get(agent=t.bot))

    def account(t):
        t.server(LOOK, account={"kind": "key"})
        listings.publish(t.seller, t.desk, capabilities=["erp_look"])
        t.bind(capabilities=["erp_look"])
        logins.refresh(t.desk)
        yield t.buyer
        logins.connect_key(t.buyer, login_lookup.at_agent(t.desk, t.buyer.organization.pk)[0], "hush-hush")

    def outcome_unknown(t):
        change(call := t.sent(), transitions.fail, "outcome_unknown", "It was cut off.")
        yield t.buyer
        orders.settle(t.seller, call.pk, SettleRequest(placed=False))

    def gone_through(t):
        root = start(t.buyer, t.bot)
        Call.objects.filter(pk=root.pk).update(send_state="sent")
        serving = Principal(t.buyer.organization, t.bot, call_id=root.pk, scope=root.conversation_id)
        order = start(serving, t.desk, capability="order")
        t.decide(t.seller)
        Call.objects.filter(pk=order.pk).update(send_state="sent")
        change(order, transitions.fail, "outcome_unknown", "It was cut off.")
        change(root, transitions.fail, "upstream_error", "It broke.")
        yield t.buyer
        orders.settle(t.seller, order.pk, SettleRequest(placed=False))

    def settled(t):
        t.set_price("100")
        change(call := t.sent(), transitions.fail, "outcome_unknown", "It was cut off.")
        orders.settle(t.seller, call.pk, SettleRequest(placed=True))
        yield t.buyer
        t.update(t.seller, call, cancel=True)

    def amount_needed(t):
        change(call := t.order(), pricing._ask_for_amount)
        yield t.seller
        t.update(t.seller, call, charged="90")

    def price_rose(t):
        t.bind(tolerance_percent=10)
        t.update(t.seller, call := t.order(), charged="105")
        yield t.buyer
        t.update(t.seller, call, charged="100")

    def supplier_update(t):
        t.update(t.seller, call := t.order())
        yield t.buyer
        t.update(t.buyer, call)

    def order_changed(t):
        t.update(t.seller, call := t.order(), charged="90")
        yield t.buyer
        t.update(t.seller, call, charged="120")
        t.decide(t.buyer)

    def claim_decided(t):
        t.update(t.seller, call := t.order(), charged="5600")
        t.decide(t.buyer)
        assert "is charged 5,600.00 EUR" in shown(t.seller)["claim_decided"]
        yield t.seller
        t.update(t.seller, call, charged="56")

    def order_update(t):
        t.update(t.buyer, call := t.order())
        yield t.seller
        t.update(t.seller, call)

    def quote_failed(t):
        t.server(LOOK, PAY)
        prices.set_price(t.seller, t.desk, "erp_pay", QUOTED)
        quoting._tell_publisher(Call(target=t.desk, capability="erp_pay"), ValueError())
        yield t.seller
        t.server(LOOK)

    def budget_low(t):
        budgets.save_budget(t.buyer, "work", amount="100", currency="EUR", per="month")
        t.order("93.33")
        budget_alerts.check_some()
        budgets.save_budget(t.buyer, "work", amount="200")
        t.order("101.22")
        assert "194.55 EUR of 200.00 EUR is spent" in shown(t.buyer)["budget_low"]
        budgets.save_budget(t.buyer, "work", amount="20")
        assert "is overspent: 194.55 EUR of 20.00 EUR" in shown(t.buyer)["budget_low"]
        yield t.buyer
        budgets.save_budget(t.buyer, "work", amount="2000")

    def schedule_failing(t, kind="schedule", **keys):
        automations.save(
            t.buyer, t.bot, kind, name="go", target="nobody/here", message="Go.", **keys or {"cron": "0 6 * * *"}
        )
        firing.fire(Automation.objects.get(), None, "", {})
        yield t.buyer
        automations.save(t.buyer, t.bot, kind, name="go", paused=True)

    def trigger_failing(t):
        yield from Causes.schedule_failing(t, "trigger", scheme="github")

    def hook_failing(t):
        source = UpstreamSettings(kinds.of("mcp"), "erp", {"url": "http://127.0.0.1:9/mcp"})
        upstreams.save_upstream(t.buyer, t.bot, source, Found((LOOK,)))
        automations.save(
            t.buyer, t.bot, "hook", name="go", after=["*"], capability="erp_look", arguments={"account": "1"}
        )
        firing.tell(Automation.objects.get(), "Its call was refused.")
        yield t.buyer
        automations.remove(t.buyer, Automation.objects.get())

    def trial_failing(t):
        model = UpstreamSettings(kinds.of("model"), config={"name": "openai:none"})
        upstreams.save_upstream(t.buyer, t.bot, model, Found(()))
        experiments.save(t.buyer, t.bot, name="new", share=1, model={"name": "openai:other"})
        experiments.note_how_its_model_works(Call(experiment_id=experiments.of(t.bot).pk, variant="trial"), "No.")
        yield t.buyer
        experiments.stop(t.buyer, experiments.of(t.bot))

    def orders_unshared(t):
        supplier = suppliers.create_supplier(t.buyer, slug="far")
        notices.raise_notice(supplier, "orders_unshared", 1, "They no longer cross.", "/spending/orders/")
        yield t.buyer
        suppliers.remove_supplier(t.buyer, supplier)

    def schedule_missed(t):
        automations.save(t.buyer, t.bot, "schedule", name="go", cron="0 6 * * *", target="seller/desk", message="Go.")
        Automation.objects.update(next_at=timezone.now() - timedelta(days=3))
        firing.fire_some()
        yield t.buyer
        firing.run_now(t.buyer, Automation.objects.get(), None)

    def upgrade(t):
        knowledge.save(t.buyer, t.bot, "terms", knowledge.from_text("terms", "Old."))
        Document.objects.update(left_out=["whatever an earlier version missed"])
        notices.raise_notice(t.bot, "upgrade", "documents", "Upload these again: terms.", "/")
        yield t.buyer
        knowledge.save(t.buyer, t.bot, "terms", knowledge.from_text("terms", "New."))


@pytest.mark.parametrize("kind", sorted(notices.kinds()))
def test_each_kind_of_notice_is_gone_once_its_cause_is(t, kind):
    steps = getattr(Causes, kind)(t)
    told = next(steps)
    text, page = shown(told)[kind], browser(told.user)
    assert kind == "suspended" or " ".join(text.split("\n")[-1].split()) in words_on(page.get("/notices/"))
    assert next(steps, None) is None
    assert kind not in shown(told)


def test_the_bell_counts_what_stands_and_a_page_shows_only_its_own(t):
    first, second = t.order(reference="PO-1"), t.order(reference="PO-2")
    for call in (first, second):
        t.update(t.buyer, call)
    assert "Notices 2" in (inbox := words_on(t.selling.get("/inbox/"))) and "has a new message" not in inbox
    assert words_on(t.selling.get(first.get_absolute_url())).count("has a new message") == 1
    t.update(t.seller, first)
    assert "Notices 1" in words_on(t.selling.get("/inbox/"))
    assert [each.subject for each in Notice.objects.filter(kind="order_update")] == [str(second.pk)]


def test_a_buyer_is_told_once_a_suppliers_process_has_stayed_offline_and_again_when_it_is_back(t):
    for minutes, expected in ((1, []), (30, ["supplier_down"])):
        Upstream.objects.filter(agent=t.desk).update(online_until=timezone.now() - timedelta(minutes=minutes))
        upstreams.record_offline_processes()
        assert list(shown(t.buyer)) == expected
    upstreams.record_sync(Upstream.objects.get(agent=t.desk), FOUND)
    assert shown(t.buyer) == {"recovered": "seller/desk is working again."}


def test_nobody_can_dismiss_for_an_approver_the_news_that_a_tier_has_changed(t):
    ann, bob = (Principal.person(t.colleague(t.buyer, name, "admin")) for name in ("ann", "bob"))
    tier = approval_tiers.save_tier(t.buyer, "100", "EUR", approvers=[ann.user.email, bob.user.email])
    approval_tiers.remove_tier(t.buyer, tier)
    anns = notices.visible(ann).get()
    assert [browser(each.user).post(f"/notices/{anns.pk}/dismiss/").status_code for each in (t.buyer, bob)] == [404] * 2
    notices.dismiss(ann, anns.pk)
    assert (shown(ann), "has removed a tier" in shown(bob)["tier_changed"]) == ({}, True)


def test_a_deputy_is_told_of_an_unknown_outcome(t):
    deputy = t.colleague(t.buyer, "ann")
    absence.set_away(t.buyer, t.buyer.user.memberships.get(), until=date(2099, 1, 1), deputy=deputy.user.email)
    bystander = t.colleague(t.buyer, "bob")
    change(t.sent(), transitions.fail, "outcome_unknown", "It was cut off.")
    assert [list(shown(Principal.person(each))) for each in (deputy, bystander)] == [["outcome_unknown"], []]
    assert emails(deputy.user, "went through") == 1
