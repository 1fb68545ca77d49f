"""Who signs for an order: tiers, a second signature, and never the one who asked. Budgets cover people too."""

import json
from datetime import date

import pytest

from delegation.money import periods
from tests.support.priced import Priced
from tests.support.services import until
from tests.support.trading import words_on

ROLES = {"lead": "admin", "finance": "member", "chief": "member", "intern": "member", "books": "auditor"}
APPROVE = {"answers": {"decision": {"selected": ["approve"]}}}


class Company:
    """Over 1,000 EUR an order needs the lead or finance, and over 10,000 two of the lead, finance and the chief."""

    def __init__(self, world, upstreams):
        self.world, self.path = world, f"/organizations/{world.buyer}"
        self.priced = Priced(world, upstreams, amount="1000000", per_call="")
        self.order, self.owner = self.priced.order, world.buying
        members = [{"email": self.email(name), "role": role} for name, role in ROLES.items()]
        tiers = [self.tier("1000", "lead", "finance"), self.tier("10000", "lead", "finance", "chief", needs=2)]
        world.site.apply({"slug": world.buyer, "members": members, "approval_tiers": tiers})

    def email(self, name):
        return f"{name}@{self.world.buyer}.example"

    def tier(self, over, *names, **more):
        return {"over": over, "currency": "EUR", "approvers": [self.email(each) for each in names], **more}

    def __getitem__(self, name):
        return self.world.person(self.world.buyer, name)

    def asked(self, total, **more):
        """The call, and its approval as finance has it."""
        return self.order(total, wait=0, **more), self["finance"].question()

    def sign(self, name, question):
        return self[name].post(f"/questions/{question['id']}/answer", json=APPROVE).json()

    def change(self, by="owner", query="", **keys):
        return self[by].patch(f"{self.path}{query}", json=keys).json()

    def names(self, parties):
        return [each["name"].partition("/")[2].partition("@")[0] for each in parties]


@pytest.fixture
def acme(world, upstreams):
    return Company(world, upstreams)


def test_an_order_takes_one_question_and_as_many_different_approvers_as_its_tier_needs(world, acme):
    assert acme.order("1000")["status"] == "completed"
    acme.priced.budget(per_call="5000")
    world.change(world.purchasing, bindings=[{"drive_thru": acme.priced.address, "confirm": ["order"]}])
    call, question = acme.asked("14000")
    assert (question["needs"], question["approved_by"], len(question["reason"].splitlines())) == (2, [], 3)
    assert acme.owner.all("/questions") == [] and "cannot sign" in acme.sign("owner", question)["detail"]
    assert acme.sign("intern", question)["code"] == "forbidden"
    with acme["finance"].socket() as socket:
        socket.recv(10)
        signed = acme.sign("finance", question)
        assert json.loads(socket.recv(10))["type"] == "question.closed"
    assert (signed["status"], acme.names(signed["can_approve"])) == ("open", ["chief", "lead"])
    assert "counts once" in acme.sign("finance", question)["detail"] and acme["finance"].all("/questions") == []
    assert world.bot.read(call)["waiting_for"].startswith(f"1 of {acme.email('chief')} and {acme.email('lead')} must")
    assert acme.names(acme.sign("chief", question)["approved_by"]) == ["finance", "chief"]
    assert (world.bot.ended(call)["status"], len(acme.priced.orders)) == ("completed", 2)
    record = acme.owner.all(f"{acme.path}/approvals")
    assert [(each["outcome"], *acme.names([each["by"]])) for each in record] == [
        ("approved", "chief"),
        ("signed", "finance"),
    ]
    assert "finance@" not in json.dumps(world.selling.read(call))

    call, question = acme.asked("14001")
    until(lambda: any(question["id"] in each.get_content() for each in world.site.mail(acme.email("chief"))))
    acme.sign("lead", question)
    acme["chief"].answer(question, "reject")
    assert world.bot.ended(call)["error"]["code"] == "approval_denied"


def test_whoever_asked_never_counts_and_the_owners_stand_in_for_those_who_are_missing(world, acme):
    call = acme["lead"].call(acme.priced.address, "order", {"total": "70000"}, wait=0)
    question = acme["finance"].question()
    assert acme.names(question["can_approve"]) == ["chief", "finance"]
    assert "whoever asked never signs" in acme.sign("lead", question)["detail"]
    acme.sign("chief", question)
    removal = f"{acme.path}/members/{acme.email('chief')}"
    assert "The tier for orders over 10,000.00 EUR loses" in acme.owner.delete(removal).json()["detail"]
    acme.owner.ok("DELETE", f"{removal}?accept_changes=true")
    now = acme.owner.question()
    assert (now["approved_by"], acme.names(now["can_approve"])) == ([], ["finance", "owner"])
    assert "the other owners stand in" in words_on(world.site.signed_in(acme.email("owner")).get("/inbox/"))
    for name in ("owner", "finance"):
        acme.sign(name, question)
    assert acme["lead"].ended(call)["status"] == "completed"

    acme.owner.ok("DELETE", f"{acme.path}/members/{acme.email('lead')}?accept_changes=true")
    refused = acme.owner.call(acme.priced.address, "order", {"total": "70000"})
    assert (
        f"over 10,000.00 EUR needs 2 signatures, and only {acme.email('finance')} can sign"
        in refused["error"]["message"]
    )


def test_the_person_at_the_root_of_a_chain_and_the_one_who_ran_a_schedule_have_asked(world, acme):
    schedule = {"name": "restock", "cron": "0 3 1 1 *", "target": acme.priced.address, "capability": "order"}
    world.change(world.purchasing, schedules=[schedule | {"arguments": {"total": "2000"}}])
    acme["lead"].ok("POST", f"{acme.path}/agents/purchasing/schedules/restock/run")
    assert acme.names(acme["finance"].question()["can_approve"]) == ["finance"]
    acme["lead"].call(world.purchasing, "echo", {"hold": True}, wait=0)
    token = until(lambda: world.shop.received)[0].context["token"]
    type(world.bot)(world.site, token).call(acme.priced.address, "order", {"total": "3000"}, wait=0)
    assert acme.names(acme["finance"].question(2)["can_approve"]) == ["finance"]
    world.shop.release()


def test_only_a_deputy_whom_the_approver_or_an_owner_named_can_sign_and_a_forward_gives_no_right(acme):
    _, question = acme.asked("14000")
    away, chief = (
        {"away_until": "2099-01-01", "deputy": acme.email("intern")},
        f"{acme.path}/members/{acme.email('chief')}",
    )
    forward = f"/questions/{question['id']}/forward"
    assert "cannot sign" in acme["finance"].post(forward, json={"to": acme.email("intern")}).json()["detail"]
    acme["finance"].ok("POST", forward, {"to": acme.email("lead")})
    acme["lead"].ok("PATCH", chief, away)
    assert acme.sign("intern", question)["code"] == "forbidden"
    acme["chief"].ok("PATCH", chief, away)
    signed = acme.sign("intern", acme["intern"].question())
    assert signed["approved_by"][0]["in_place_of"] == acme.email("chief")
    assert acme.sign("chief", question)["code"] == "forbidden"
    assert acme.sign("lead", question)["status"] == "answered"


def test_every_rise_asks_again_and_no_tolerance_or_rule_leads_into_a_tier(world, acme):
    binding = {"drive_thru": acme.priced.address, "tolerance_percent": 50}
    rule = {"capability": "order", "target": acme.priced.address, "when": {"$price": {"max": 99999}}}
    world.change(world.purchasing, bindings=[binding], standing_approvals=[rule], accept=True)
    call = acme.order("900")
    assert acme.priced.amount_after(call, "1000") == ("1000.00", None)
    assert acme.priced.amount_after(call, "1001") == ("1000.00", "1001.00")
    assert acme.sign("owner", claim := acme["finance"].question())["code"] == "forbidden"
    assert acme.sign("finance", claim)["status"] == "answered"
    assert acme.priced.amount_after(call, "12000") == ("1001.00", "12000.00")
    acme.sign("finance", claim := acme["finance"].question())
    assert world.bot.read(call)["price"]["charged"] == "1001.00"
    acme.sign("lead", claim)
    assert world.bot.read(call)["price"]["charged"] == "12000.00"
    timelines = [
        words_on(world.site.signed_in(each).get(f"/calls/{call['id']}/"))
        for each in (acme.email("owner"), f"owner@{world.seller}.example")
    ]
    assert [each.count("The claim was signed by") for each in timelines] == [3, 0]

    asking = acme.owner.call(acme.priced.address, "order", {"total": "10", "then": "offer 11000 EUR"})
    acme.owner.answer(asking["questions"][0], "dearer")
    assert acme["finance"].question()["needs"] == 2


def test_an_order_with_no_price_takes_the_highest_tier_unless_an_owners_rule_covers_it(world, acme):
    acme.owner.ok("DELETE", f"{acme.path}/budgets/work")
    assert world.bot.call(acme.priced.address, "look")["status"] == "completed"
    world.bot.call(acme.priced.address, "free", wait=0)
    assert acme["finance"].question()["needs"] == 2
    rules = [{"slug": "purchasing", "standing_approvals": [{"capability": "free", "target": acme.priced.address}]}]
    assert "Only an owner can save" in acme.change("lead", agents=rules)["detail"]
    acme.change("owner", agents=rules)
    assert world.bot.call(acme.priced.address, "free")["status"] == "completed"

    rules[0]["standing_approvals"][0]["capability"] = "order"
    acme.change("lead", agents=rules)
    world.change(acme.priced.address, capabilities={"order": {"price": {}}})
    world.accept_changes(acme.priced.address)
    acme.order("5", wait=0)
    assert "no owner has saved it" in acme["finance"].question(2)["reason"]


def test_only_an_owner_changes_tiers_loosening_must_be_accepted_and_open_approvals_follow(world, acme):
    call, question = acme.asked("14000")
    acme.sign("finance", question)
    for tiers, named in (
        ([acme.tier("5", "lead", needs=2)], "needs 2 signatures, and lists only 1"),
        ([acme.tier("5", "books")], "is an auditor"),
        ([acme.tier("5", "nobody")], f"{acme.email('nobody')} is not a member"),
        ([acme.tier("5", "lead"), acme.tier("5.0", "chief")], "Two tiers are for orders over 5.00 EUR"),
        ([acme.tier("12000", "owner")], "Some orders in EUR need the signature of"),
        ([acme.tier("10000", "lead", "finance", "chief", needs=1)], "Until now, the tier over 10,000.00 EUR"),
        ([acme.tier("9", "owner") | {"currency": "USD"}], "Some orders in USD"),
        ([acme.tier("12000", "owner")], "Some orders in any other currency, or with no price, need the signature of"),
    ):
        assert named in acme.change(approval_tiers=tiers)["detail"]
    assert "Only an owner" in acme.change("lead", approval_tiers=[acme.tier("5", "lead")])["detail"]
    assert acme["lead"].refused("DELETE", f"{acme.path}/approval-tiers/eur/10000") == "forbidden"
    assert (
        "an approver of orders"
        in acme.owner.patch(f"{acme.path}/members/{acme.email('chief')}", json={"role": "auditor"}).text
    )
    exported = acme.owner.ok("GET", acme.path)["approval_tiers"]
    assert (
        acme.change("lead", approval_tiers=exported)["approval_tiers"]
        == exported
        == acme["intern"].all(f"{acme.path}/approval-tiers")
    )

    acme.change(query="?accept_changes=true", approval_tiers=[acme.tier("10000", "lead", "finance", "chief", needs=1)])
    until(
        lambda: any(
            "It was: An order over 10,000" in each.get_content() for each in world.site.mail(acme.email("chief"))
        )
    )
    assert world.bot.read(call)["waiting_on"] == "approval" and acme["finance"].question()["id"] == question["id"]
    for over in ("1000", "10000"):
        acme.owner.ok("DELETE", f"{acme.path}/approval-tiers/EUR/{over}")
    assert acme["finance"].all("/questions") == [] and "needs" not in acme.owner.question()
    acme.change(approval_tiers=[acme.tier("1", "chief")])
    assert acme.sign("owner", question)["code"] == "forbidden" and acme.sign("chief", question)["status"] == "answered"
    assert world.bot.ended(call)["status"] == "completed"


def test_a_budget_covers_people_and_can_be_for_one_supplier(world, upstreams):
    priced, path = Priced(world, upstreams, per="year", per_call=""), f"/organizations/{world.buyer}"
    world.set_price("echo", "600")

    def waits(client, target=priced.address):
        call = client.call(target, "order" if target == priced.address else "echo", {"total": "600"}, wait=0)
        return bool(until(lambda: (now := client.read(call))["waiting_on"] or now["finished_at"]) == "approval")

    assert (waits(world.buying), waits(world.buying), priced.spent()) == (False, True, "600.00")
    world.buying.answer(world.buying.question(), "approve")
    until(lambda: priced.spent() == "1200.00")
    narrowed = {"budgets": [{"name": "work", "suppliers": [world.desk]}]}
    assert "no longer counts orders at every supplier" in world.buying.patch(path, json=narrowed).text
    assert (
        "There is no supplier 'nort'"
        in world.buying.patch(path, json={"budgets": [{"name": "work", "suppliers": ["nort"]}]}).text
    )
    world.buying.ok("PATCH", f"{path}?accept_changes=true", narrowed)
    assert (priced.spent(), waits(world.bot), waits(world.bot, world.desk), waits(world.bot, world.desk)) == (
        "0.00",
        False,
        False,
        True,
    )
    nobody = {"budgets": [{"name": "work", "agents": []}]}
    assert "no longer covers people's own orders" in world.buying.patch(path, json=nobody).text
    assert world.buying.ok("PATCH", f"{path}?accept_changes=true", nobody)["budgets"][0]["agents"] == []
    assert not waits(world.buying, world.desk)


@pytest.mark.parametrize(
    ("per", "first", "last"),
    [
        ("week", "2026-12-28", "2027-01-03"),
        ("quarter", "2026-10-01", "2026-12-31"),
        ("year", "2026-01-01", "2026-12-31"),
    ],
)
def test_periods_follow_the_calendar(per, first, last):
    assert periods.around(date(2026, 12, 31), per) == periods.Period(*map(date.fromisoformat, (first, last)))


def test_the_rules_page_reads_as_policy_and_its_box_agrees_with_the_engine(world, acme):
    pages = world.site.signed_in(acme.email("intern"))
    said = words_on(pages.get("/spending/rules/"))
    assert f"An order over 1,000.00 EUR needs one signature, from {acme.email('finance')} or" in said
    assert "All agents and people together may spend 1,000,000.00 EUR a month" in said and "New tier" not in said

    def what_if(who, amount):
        asked = {"who": f"{world.buyer}/{who}", "supplier": acme.priced.address, "amount": amount}
        return words_on(pages.get("/spending/rules/what-if/", params=asked))

    assert "Order for 900.00 EUR would go out without asking you" in what_if("purchasing", "900")
    assert f"These could sign: {acme.email('chief')}, {acme.email('finance')}." in what_if(
        acme.email("lead"), "14 000,50"
    )
    assert acme.email("intern") not in said.partition("Who orders")[2]
    assert "Do you mean" in what_if("purchasing", "1.250")
    only_its_name = {"who": world.purchasing, "supplier": world.seller, "amount": "1"}
    assert f"Do you mean {acme.priced.address}" in words_on(pages.get("/spending/rules/what-if/", params=only_its_name))
    assert (acme.owner.all("/calls"), acme.priced.quoted) == ([], [])
