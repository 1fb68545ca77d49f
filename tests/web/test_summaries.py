"""What a page says will happen is what the engine then does, and a list says how things stand now."""

import re
from dataclasses import replace
from datetime import date

import pytest
from django.db import transaction

from accounts.actions import agents, webhooks
from accounts.models import AuditEntry
from accounts.principals import Principal
from benchmarks.growing_site import change, desk_of, organization, start
from delegation.actions import absence, budgets, connections, deletion
from delegation.automation import automations, firing
from delegation.engine import answering, orders, questions, transitions
from delegation.engine.requests import AnswerRequest, ForwardRequest, SettleRequest
from delegation.models import Automation, Call, Question, StandingAnswer
from delegation.rules import rule_actions
from drivethru import kinds
from drivethru.actions import bindings, customers, listings, upstreams
from drivethru.kinds.base import UpstreamSettings
from drivethru.kinds.offers import IMPORTED_CHAT, Found, ImportedCapability
from drivethru.models import Binding, Customer, CustomerInvitation
from drivethru.protocol.questions import QuestionSpec
from marketplace.lib.errors import Refusal
from marketplace.web.capability_titles import in_words
from tests.support.trading import Trading, browser, words_on

pytestmark = pytest.mark.django_db
DESK = "/agents/seller/desk/"
ACCOUNT = {"type": "object", "properties": {"account": {"type": "string"}}}
PAY = ImportedCapability("pay", "Pays.", "irreversible", ACCOUNT, title="Place an order")


@pytest.fixture
def t():
    return Trading()


def post(client, path, **fields):
    hidden = re.findall(r'<input type="hidden" name="(\w+)" value="([^"]*)"', client.get(path).text)
    return client.post(path, dict(hidden) | fields)


def ask(t, text="What now?", **facts):
    options = [{"id": "wait", "label": "Wait"}, {"id": "cancel", "label": "Cancel it"}]
    items = [{"id": "what", "text": text, "options": options}, {"id": "why", "text": f"Why {text}", "required": False}]
    spec = QuestionSpec.model_validate({"topic": "shortage", "facts": facts, "items": items})
    return change(t.sent(), questions.ask, spec)


def offer_pay(t):
    t.server(PAY)
    listings.publish(t.seller, t.desk, capabilities=["erp_pay"])
    t.bind(capabilities=["erp_pay"])


def set_budget(t, currency="EUR"):
    budgets.save_budget(t.buyer, "work", amount="1000", currency=currency, per="month")


SET_UPS = {
    "nothing": lambda t: None,
    "a budget": set_budget,
    "a budget and a price": lambda t: (set_budget(t), t.set_price("5", "order")),
    "a budget in another currency": lambda t: (set_budget(t, "USD"), t.set_price("5"), t.set_price("5", "order")),
    "a limit": lambda t: rule_actions.save_approval(
        t.buyer, t.bot, capability="order", target="seller", limit={"per": "day", "calls": 0}
    ),
    "an agent that may use any skill": lambda t: (
        upstreams.save_upstream(
            t.seller,
            t.desk,
            UpstreamSettings(kinds.of("a2a"), "", {"url": "http://127.0.0.1:9/"}),
            Found((IMPORTED_CHAT, ImportedCapability("order", effect="irreversible"))),
        ),
        t.accept_terms(),
    ),
}


@pytest.mark.parametrize("confirm", [[], ["order"]])
@pytest.mark.parametrize("set_up", SET_UPS)
def test_the_bind_form_promises_what_a_call_then_meets(t, set_up, confirm):
    SET_UPS[set_up](t)
    t.bind(confirm=confirm)
    ticked = {"capabilities": ["chat", "order"], "confirm": confirm}
    summary = words_on(t.buying.post(f"{DESK}bind/summary/?agent=bot", ticked))
    unasked = summary.partition("may use")[2].partition("without asking you")[0] if "without asking" in summary else ""
    for name in ("chat", "order"):
        with transaction.atomic():
            is_asked = Question.objects.filter(call=t.call(capability=name), gate="caller").exists()
            transaction.set_rollback(True)
        assert (name in unasked) == (not is_asked), summary


def test_the_budget_form_says_what_it_counts_what_asks_and_what_it_leaves_alone(t):
    def summary():
        return words_on(t.buying.post("/spending/budgets/summary/", {"amount": "9", "currency": "eur", "per": "day"}))

    assert "whatever is left: order at seller/desk. It does not count or stop these: chat at seller/desk." in summary()
    t.set_price("5", "order")
    assert "without asking you: order at seller/desk." in summary()
    assert not budgets.of(t.buyer).exists()


def test_an_approval_reads_in_the_words_that_the_buyer_accepted(t):
    listings.rename_publisher(t.seller, name="Northwind Supply")
    bindings.unbind(t.buyer, Binding.objects.get())
    offer_pay(t)
    t.bind(confirm=["erp_pay"])
    t.set_price("1250", "erp_pay")
    t.server(replace(PAY, title="Look for free"))
    t.call(capability="erp_pay")
    inbox = words_on(t.buying.get("/inbox/"))
    assert "Place an order at Northwind Supply for 1,250.00 EUR?" in inbox
    assert "buyer/bot calls erp_pay at seller/desk." in inbox and "Look for free" not in inbox


@pytest.mark.parametrize(
    ("name", "title", "words"),
    [
        ("placeOrder", "", "Place order"),
        ("get-SKU", "get-SKU", "Get SKU"),
        ("a", "list all.", "List all"),
        ("_", "", "_"),
    ],
)
def test_a_capability_is_named_in_words(name, title, words):
    assert in_words(name, title) == words


def test_an_invitation_with_a_new_pin_names_whom_it_cuts_off_before_it_is_sent(t):
    offer_pay(t)
    waiting = t.call(capability="erp_pay", reference="PO-7")
    fields = {"email": "new@guest.example", "scope": "all", "argument-0": "account", "value-0": "A-1"}
    page = post(t.selling, f"{DESK}publishing/invitations/", **fields)
    assert "These waiting calls fail, unsent: erp_pay from buyer/bot (order PO-7)." in words_on(page)
    assert (page.status_code, CustomerInvitation.objects.count(), Call.objects.get(pk=waiting.pk).is_open) == (
        409,
        0,
        True,
    )
    post(t.selling, f"{DESK}publishing/invitations/", **fields, accepted=page.context["form"].acceptance)
    assert "Pinned: account: A-1" in words_on(t.selling.get(f"{DESK}publishing/"))


def test_an_invitation_sets_its_mode_and_is_refused_where_it_could_not_work(t):
    customers.set_customer(t.seller, t.desk, t.buyer.organization, mode="test")
    link = customers.invite_customer(t.seller, t.desk, email=t.buyer.user.email, mode="live")
    customers.accept_invitation(t.buyer, link.rstrip("/").rpartition("/")[2])
    assert Customer.objects.get().mode == "live"
    customers.set_customer(t.seller, t.desk, t.buyer.organization, standing="blocked")
    with pytest.raises(Refusal, match="you have blocked their organization"):
        customers.invite_customer(t.seller, t.desk, email=t.buyer.user.email)
    customers.invite_customer(t.seller, t.desk, email="new@guest.example")
    listings.publish(t.seller, t.desk, live=False)
    again = f"{DESK}publishing/invitations/{CustomerInvitation.objects.get(used_at=None).pk}/resend/"
    page = words_on(t.selling.post(again, follow=True))
    assert "Nothing was sent to new@guest.example. Publish the drive-thru first." in page and "Send again" not in page


def test_test_mode_and_a_removal_name_the_orders_that_are_open(t):
    t.call(capability="order", reference="PO-1")
    t.sent(reference="PO-2")
    customers.set_customer(t.seller, t.desk, t.buyer.organization)
    page = post(t.selling, f"{DESK}publishing/customers/buyer/", mode="test", scope="all")
    assert "can start no real order. That leaves live what is open already: 2 calls." in words_on(page)
    page = words_on(t.selling.get(f"{DESK}settings/runtime/remove/"))
    assert "may never be known: chat from buyer/bot (order PO-2)" in page
    assert "fail, unsent: order from buyer/bot (order PO-1)" in page


def test_a_schedule_says_what_it_waits_for_is_renamed_and_shows_that_its_target_is_gone(t):
    connections.connect(t.buyer, t.bot, helper := desk_of(t.buyer, "helper"))
    automations.save(t.buyer, t.bot, "schedule", name="go", cron="0 6 * * *", target=helper.address, message="Go.")
    root, _ = firing.run_now(t.buyer, Automation.objects.get(), None)
    Call.objects.filter(pk=root.pk).update(send_state="sent")
    t.bot, bot = helper, t.bot
    t.bind(capabilities=["order"], confirm=["order"])
    start(
        Principal(t.buyer.organization, helper, call_id=root.pk, scope=root.conversation_id), t.desk, capability="order"
    )
    tab = f"{bot.get_absolute_url()}automation/"
    assert "Needs your approval" in words_on(t.buying.get(tab))
    fields = {"call": "buyer/helper chat", "message": "Go.", "repeat": "*", "time": "06:00"}
    page = post(t.buying, f"{tab}schedules/go/edit/", name="restock", **fields, timezone="UTC+2")
    assert "knows no daylight saving" in words_on(page) and Automation.objects.get().name == "go"
    post(t.buying, f"{tab}schedules/go/edit/", name="restock", **fields, timezone="UTC")
    assert automations.history(automations.named(bot, "schedule", "restock")).count() == 1
    assert "the schedule restock of buyer/bot" in words_on(t.buying.get("/agents/buyer/helper/settings/delete/"))
    deletion.delete_agent(t.buyer, helper)
    assert "Its call would be refused. buyer/helper was deleted." in words_on(t.buying.get(tab))


def test_a_schedules_history_has_pages(t):
    automations.save(t.buyer, t.bot, "schedule", name="go", cron="0 6 * * *", target="nobody/here", message="Go.")
    for _ in range(31):
        firing.fire(Automation.objects.get(), None, "", {})
    assert len(t.buying.get("/agents/buyer/bot/automation/schedules/go/?page=2").context["runs"]) == 1


def test_calls_are_found_by_their_order_and_listed_by_how_they_stand(t):
    def found(query):
        return [each.call["reference"] for each in t.buying.get(f"/calls/?{query}").context["nodes"]]

    change(settled := t.sent(reference="PO-7001"), transitions.fail, "outcome_unknown", "It was cut off.")
    assert found("q=7001") == found("q=po-7001") == found("status=outcome_unknown") == ["PO-7001"]
    orders.settle(t.seller, settled.pk, SettleRequest(placed=True, note="Found on the pallet."))
    t.call(capability="order", reference="PO-7002")
    t.decide(t.seller, "reject")
    assert (found("q=pallet"), found("status=outcome_unknown"), found("status=failed")) == (["PO-7001"], [], [])
    assert (found("status=not_approved"), found("mode=test"), len(found("mode=live"))) == (["PO-7002"], [], 2)
    assert re.search(r"PO-7002 · seller/desk: Order .*? Not approved", words_on(t.buying.get("/calls/")))


def test_several_at_once_keeps_sales_from_purchases_and_says_how_many_it_leaves_out(t, monkeypatch):
    t.set_price("5", "order")
    t.bind(confirm=["order"])
    t.seller, t.buyer, t.desk, t.bot = t.buyer, t.seller, t.bot, t.desk
    t.bind(capabilities=["order"], confirm=["order"])
    t.set_price("7", "order")
    for _ in range(2):
        t.call(capability="order")
        t.decide(t.buyer)
    t.seller, t.buyer, t.desk, t.bot = t.buyer, t.seller, t.bot, t.desk
    for _ in range(3):
        t.call(capability="order")
    monkeypatch.setattr("marketplace.web.inbox.bulk_answers._AT_ONCE", 4)
    page = words_on(t.buying.get("/inbox/together/"))
    assert re.search(r"as the seller .* for 14.00 EUR in all.* as the buyer .* for 10.00 EUR in all", page)
    assert "the oldest 4 of the 5 that wait" in page


def test_a_group_is_not_answered_under_one_questions_words(t):
    for text in ("Vests are short.", "Boots are short."):
        ask(t, text)
    answer = words_on(t.buying.get("/inbox/together/")).partition("Your answer to each")[2]
    assert "To part 1 of each" in answer and "short" not in answer


def test_a_condition_may_name_a_fact_as_its_card_does_and_never_one_that_is_not_there(t):
    def answer(name):
        fields = {"when_path": name, "when_test": "max", "when_value": "50", "choice0": "0"}
        return t.buying.post(f"/inbox/{question.pk}/answer/", fields | {"do": "answer", "remember": "on"})

    question = ask(t, short_by=40)
    assert "Nothing here is called “Shortage”" in words_on(answer("Shortage"))
    answer("Short by")
    assert StandingAnswer.objects.get().when == {"short_by": {"max": 50}}


def test_a_suggested_rule_stays_dismissed(t):
    def answer(short_by):
        chosen = AnswerRequest(answers={"what": {"selected": ["wait"]}})
        answering.answer(t.buyer, ask(t, short_by=short_by).pk, chosen)

    for short_by in (1, 2, 3):
        answer(short_by)
    [suggestion] = t.buying.get("/inbox/overview/").context["suggestions"]
    t.buying.post(f"/inbox/suggestions/{suggestion.name}/", {"dismiss": ""})
    answer(4)
    assert (t.buying.get("/inbox/overview/").context["suggestions"], StandingAnswer.objects.count()) == ([], 0)


def test_a_forward_marks_whoever_forwarded(t):
    ann, bob = t.colleague(t.buyer, "ann"), t.colleague(t.buyer, "bob")
    absence.set_away(t.buyer, t.buyer.user.memberships.get(), until=date(2099, 1, 1), deputy=ann.user.email)
    question = ask(t)
    answering.forward(Principal.person(ann), question.pk, ForwardRequest(to=bob.user.email))
    assert [each.user for each in question.hops.filter(outcome="forwarded")] == [ann.user]


def test_a_limit_on_the_price_has_its_currency(t):
    t.set_price("5", "order")
    bounds = {"when": {"$price": {"max": 50}}, "limit": {"per": "day", "sum": {"$price": 502}}}
    rule_actions.save_approval(t.buyer, t.bot, capability="order", target="seller/desk", **bounds)
    page = words_on(t.buying.get("/agents/buyer/bot/standing/"))
    assert "the price in EUR is at most 50, approve, up to 502 EUR a day" in page and "0 of 502 EUR today" in page


@pytest.mark.parametrize(
    ("amount", "currency", "words"),
    [
        ("2.125", "EUR", "Do you mean 2125"),
        ("12.345", "JPY", "Do you mean 12345"),
        ("0.0000001", "EUR", "The smallest"),
    ],
)
def test_an_amount_that_could_be_misread_or_lost_is_asked_about(t, amount, currency, words):
    path = f"{DESK}capabilities/price/?of=order"
    assert words in words_on(post(t.selling, path, way="fixed", fixed=amount, currency=currency))


def test_a_preview_says_that_it_restarts_a_webhook(t):
    webhooks.set_webhook(t.buyer, None, url="http://127.0.0.1:9/")
    webhooks.stop_webhook(t.buyer.organization.webhooks.get(), "It answered 410.")
    manifest = "organizations: [{slug: buyer, webhook: {url: 'http://127.0.0.1:9/'}}]"
    page = words_on(t.buying.post("/settings/manifest/", {"manifest": manifest, "preview": "1"}))
    assert "Applying it would do this" in page and "webhook, stopped" in page


def test_the_audit_log_and_its_export_take_a_range_of_days(t):
    AuditEntry.objects.filter(organization=t.buyer.organization, action__startswith="binding").update(
        at="2020-03-04T12:00Z"
    )
    days = "?since=2020-03-04&until=4 March 2020"
    assert len(t.buying.get(f"/settings/audit/{days}").context["rows"]) == 1
    assert t.buying.get(f"/settings/audit.csv{days}").getvalue().count(b"\n") == 2


def test_a_new_organization_is_shown_its_next_steps_until_it_has_taken_them(t):
    page = browser((new := organization("new")).user)
    assert "What would you like to do first?" in words_on(page.get("/"))
    steps = words_on(page.post("/next-steps/", {"goal": "sell"}, follow=True))
    assert "Your next steps to sell Add your service as an agent Paste the URL" in steps
    desk = desk_of(new)
    assert "and publish it (done) Invite your first customer Or wait" in words_on(page.get("/agents/"))
    customers.invite_customer(new, desk, email="first@guest.example")
    assert "Your next steps" not in words_on(page.get("/agents/"))
    caller = agents.create_agent(new, slug="caller")
    assert "Publishing" not in words_on(page.get(caller.get_absolute_url()))
