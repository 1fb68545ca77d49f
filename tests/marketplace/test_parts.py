"""Every registered part survives each kind of change. It runs in this process, and the upstreams are faked."""

import json
from copy import deepcopy
from datetime import timedelta

import pytest
from django.apps import apps
from django.utils import timezone

from accounts import access
from accounts.actions import members, organizations, webhooks
from accounts.models import Agent, Organization, User
from accounts.parts import registry
from accounts.parts.base import Part
from accounts.parts.plans import Options
from accounts.parts.problems import Invalid
from accounts.parts.stored import Stored
from accounts.principals import Principal
from delegation.actions import budgets, deletion
from delegation.actions.erasure import customer_erasure
from delegation.actions.erasure.customer_data import CustomerRecords
from delegation.models import Budget, StandingAnswer, StandingApproval
from delegation.rules import rule_actions
from delegation.runner import syncs
from drivethru.actions import customers, listings, preferences
from drivethru.kinds.offers import IMPORTED_CHAT, Found, ImportedCapability
from marketplace.lib.errors import invalid
from marketplace.manifest import export, files, validate
from marketplace.manifest.apply import apply, apply_changes

pytestmark = pytest.mark.django_db
ARGUMENTS = {"type": "object", "properties": {"account": {"type": "string"}}}
TOOLS = (ImportedCapability("order", "", "irreversible", ARGUMENTS), ImportedCapability("quote", "", "read", ARGUMENTS))
ERP = {"name": "erp", "url": "http://127.0.0.1:1/mcp"}
SECRET_WORDS = "fictional-secret-words"
DESK = {
    "slug": "desk",
    "description": "Sells fictional bolts.",
    "instructions": "Be brief.",
    "contacts": ["admin@acme.example"],
    "operators": ["admin@acme.example"],
    "open_discovery": "read_only",
    "model": {"name": "openai:fictional", "base_url": "http://127.0.0.1:1/v1"},
    "mcp_servers": [ERP],
    "playbook": "Ask twice.",
    "knowledge": [{"name": "Returns", "text": "Nothing is returned.", "audience": "customers"}],
    "skills": [{"name": "haggle", "description": "When cheap.", "instructions": "Refuse.", "audience": "customers"}],
    "subagents": [{"name": "pricer", "description": "For prices.", "instructions": "Quote.", "tools": ["erp_quote"]}],
    "capabilities": {
        "erp_order": {"price": {"quote": "erp_quote", "amount": "total", "currency": "EUR"}},
        "mine": {"from": "erp_quote", "arguments": {"account": "7"}},
    },
    "sandbox": "back",
    "drive_thru": {
        "capabilities": ["erp_order", "erp_quote"],
        "chat_tools": ["erp_quote"],
        "customers": [
            {"organization": "buyer", "capabilities": ["erp_order"], "arguments": {"account": SECRET_WORDS}},
        ],
        "blocked": ["rival"],
    },
    "connections": [{"agent": "back", "covered_by": ["erp_order"]}],
    "bindings": [{"drive_thru": "mill/desk", "capabilities": ["erp_order"]}],
    "standing_answers": [{"asked_by": "acme/back", "topic": "size", "answers": {"a": {"other": SECRET_WORDS}}}],
    "standing_approvals": [
        {"capability": "erp_order", "caller": "buyer", "when": {"account": {"equals": SECRET_WORDS}}},
        {"capability": "erp_order", "target": "mill/desk", "when": {"quantity": {"max": 500}}},
    ],
    "schedules": [{"name": "nightly", "cron": "0 3 * * *", "capability": "erp_quote"}],
    "triggers": [{"name": "low", "message": "Stock is low.", "chat_tools": ["erp_quote"]}],
    "hooks": [
        {"name": "check", "before": ["erp_order"], "capability": "erp_quote", "arguments": {"account": "{caller}"}},
    ],
    "experiment": {"name": "longer", "share": 0.5, "playbook": "", "model": {"name": "openai:other"}},
    "webhook": {"url": "http://127.0.0.1:1/agent"},
}
BACK = {
    "slug": "back",
    "connections": [{"agent": "desk", "chat_tools": ["erp_quote"]}],
    "hooks": [
        {
            "name": "book",
            "after": ["acme/desk:erp_order"],
            "on": ["failed"],
            "target": "desk",
            "capability": "erp_quote",
            "arguments": {"account": "{reference}"},
        },
    ],
    "schedules": [{"name": "restock", "cron": "0 4 * * *", "target": "desk", "capability": "erp_order"}],
}
ACME = {
    "slug": "acme",
    "name": "Acme",
    "members": [{"email": f"{role}@acme.example", "role": role} for role in ("owner", "admin")],
    "webhook": {"url": "http://127.0.0.1:1/organization"},
    "budgets": [{"name": "bolts", "amount": "100", "currency": "EUR", "per": "month", "agents": ["back"]}],
    "approval_tiers": [{"over": "1000", "currency": "EUR", "approvers": ["owner@acme.example"]}],
    "suppliers": [{"slug": "bolts", "mcp_servers": [{"name": "shop", "url": "http://127.0.0.1:1/bolts"}]}],
    "agents": [DESK, BACK],
}
MILL = {
    "slug": "mill",
    "agents": [
        {"slug": "desk", "mcp_servers": [ERP | {"prefix": "erp"}], "drive_thru": {"capabilities": ["erp_order"]}}
    ],
}
BOT = {
    "slug": "bot",
    "bindings": [{"drive_thru": "acme/desk", "capabilities": ["erp_order"], "confirm": ["erp_order"]}],
    "schedules": [{"name": "weekly", "cron": "0 5 * * 1", "target": "acme/desk", "capability": "erp_order"}],
    "standing_approvals": [{"capability": "erp_order", "target": "acme/desk"}],
}


def apply_file(*entries, **options):
    return apply(validate.validate({"organizations": list(entries)}, [], peers=False), Options(**options))


def owner_of(slug):
    return Principal.command_line(access.organization(slug))


def desk():
    return Agent.objects.get(address="acme/desk")


@pytest.fixture
def acme(monkeypatch):
    async def find(source):
        return Found(TOOLS if source.name else (IMPORTED_CHAT,))

    monkeypatch.setattr(syncs, "find", find)
    apply_file(ACME, MILL, {"slug": "buyer", "agents": [BOT]}, {"slug": "rival"})
    buyer = access.organization("buyer")
    preferences.store(desk().pk, buyer.pk, "colour", SECRET_WORDS)
    StandingAnswer.objects.get().customers.add(buyer)
    return owner_of("acme")


def test_a_part_that_leaves_something_out_cannot_be_registered():
    methods = dict.fromkeys(Part.__abstractmethods__, lambda *_: None)
    with pytest.raises(TypeError, match="abstract method permissions"):
        type("Forgetful", (Part,), {name: each for name, each in methods.items() if name != "permissions"})()
    with pytest.raises(TypeError, match="does not state its address_keys, capability_references, customer_data"):
        registry.register(type("Forgetful", (Part,), methods | {"key": "forgetful", "belongs_to": Agent})())


def test_every_part_is_exported_and_its_export_changes_nothing(acme):
    stored = Stored.of(acme.organization, desk())
    for part in (each for each in registry.all_parts() if each.manifest_fields()):
        owner = desk() if part.belongs_to is Agent else acme.organization
        assert part.export(stored, acme, owner), f"Give this file's organization something of {part.key}."
    for prune in (False, True):
        applied = apply_file(export.organization(acme), prune=prune, dry_run=True)
        assert (applied.changes, applied.consequences) == ([], [])


def test_a_prune_leaves_nothing_of_any_part_and_an_old_export_brings_all_back_once_accepted(acme):
    before = export.organization(acme)
    bare = {"slug": "acme", "agents": [{"slug": "desk", "drive_thru": {}}, {"slug": "back"}]}
    apply_file(bare, prune=True, accept_changes=True)
    stored = Stored.of(acme.organization, desk())
    owners = {Agent: desk(), Organization: acme.organization}
    left = {item.noun for part in registry.all_parts() for item in part.items(stored, owners[part.belongs_to])}
    assert left == {"member", "instructions", "listing", "supplier"}  # Those go only if the file has a list of them.

    with pytest.raises(Invalid, match="undoes an earlier restriction") as refused:
        apply_file(before)
    given_back = ("publishes", "becomes a customer", "can call", "can use erp_order at mill", "answers without")
    given_back += ("approves without", "schedule nightly", "trigger low", "these skills", "these documents", "webhook")
    assert [each for each in given_back if each not in refused.value.detail] == []
    apply_file(before, accept_changes=True)
    assert export.organization(acme) == before


def test_whatever_names_a_capability_follows_its_rename(acme):
    apply_changes(acme, {"agents": [{"slug": "desk", "mcp_servers": [ERP | {"prefix": "new"}]}]}, Options())
    ours = export.organization(acme)
    [own_desk] = (each for each in ours["agents"] if each["slug"] == "desk")
    at_the_mill = [own_desk.pop("bindings"), own_desk["standing_approvals"].pop()]
    assert ("erp_" in json.dumps(ours), "new_" in json.dumps(at_the_mill)) == (False, False)
    assert "erp_" not in json.dumps(export.organization(owner_of("buyer")))
    renamed_back = apply_changes(
        acme, {"agents": [{"slug": "desk", "mcp_servers": [ERP | {"prefix": "erp"}]}]}, Options()
    )
    assert [each for each in renamed_back.consequences if each.kind == "loosens"] == []


def test_a_deletion_lists_what_goes_and_leaves_no_row_of_any_part(acme):
    assert {"1 schedule", "2 standing approvals", "1 preference", "1 customer"} <= set(deletion.contents(desk()))
    deletion.delete_organization(acme)
    left = {
        f"{model.__name__}.{field.name}"
        for model in apps.get_models()
        for field in model._meta.concrete_fields
        for related, path in ((Agent, "__organization"), (Organization, ""))
        if field.related_model is related and model.objects.filter(**{field.name + path: acme.organization}).exists()
    }
    # Others keep their own bindings. The audit log and the notices are erased after the commit.
    assert left - {"Notice.organization"} == {
        "Agent.organization",
        "Agent.sandbox",
        "Binding.target",
        "Organization.supplies",
        "AuditEntry.organization",
    }
    assert (desk().description, desk().instructions) == ("", "")


def test_an_erasure_leaves_the_customers_words_in_no_part(acme):
    held = CustomerRecords.of(acme, "buyer").in_parts()
    assert {data.section for data, rows in held if SECRET_WORDS in str([data.export(each) for each in rows])} == {
        each.customer_data.section for each in registry.all_parts() if each.customer_data
    }
    customer_erasure.erase(acme, "buyer")
    assert SECRET_WORDS not in json.dumps(export.organization(acme))
    assert not any(SECRET_WORDS in str([data.export(each) for each in rows.all()]) for data, rows in held)


def test_a_deleted_organizations_export_rebuilds_it_without_what_it_cannot_have_yet(acme, client):
    away = {
        "email": "admin@acme.example",
        "away_until": timezone.localdate() + timedelta(days=9),
        "deputy": "owner@acme.example",
    }
    apply_file({"slug": "acme", "members": [away]})
    webhooks.set_webhook(acme, None, url="http://127.0.0.1:1/slack", format="slack")
    private = {"visibility": "private", "customers": [{"organization": "acme"}]}
    apply_file({"slug": "mill", "agents": [{"slug": "desk", "drive_thru": private}]})
    before = export.export(acme)
    before["organizations"][0]["agents"][0]["drive_thru"] = None
    deletion.delete_organization(acme)

    again = organizations.create_organization(slug="again", owner=User.objects.get(email="owner@acme.example"))
    client.force_login(again.user)
    page = client.post("/settings/manifest/", {"manifest": files.dump(before)}, follow=True).text
    told = ("The manifest is applied", "absence of admin@", "Slack webhook of again", "is not bound to mill/desk")
    assert [each for each in told if each not in page] == []
    rebuilt = json.dumps(export.organization(again))
    assert ("acme/" in rebuilt, '"again/back"' in rebuilt, "again/desk:erp_quote" in rebuilt) == (False, True, True)


def test_an_export_applies_after_a_customer_has_gone_and_while_an_upstream_is_down(acme, monkeypatch):
    older = export.organization(acme)
    for slug in ("buyer", "rival"):
        deletion.delete_organization(owner_of(slug))
    assert "buyer has deleted its organization" in str(apply_file(older).warnings)
    apply_file(export.organization(acme), prune=True)

    async def down(source):
        raise invalid("It took no connection.")

    monkeypatch.setattr(syncs, "find", down)
    assert "keeps the capabilities that it has" in str(apply_file(export.organization(acme)).warnings)
    with pytest.raises(Invalid, match="could not be imported"):
        apply_file(
            {"slug": "acme", "agents": [{"slug": "desk", "mcp_servers": [ERP | {"url": "http://127.0.0.1:2/"}]}]}
        )


REMOVALS = {
    "approves without asking": lambda acme: rule_actions.delete_rule(
        acme, StandingApproval.objects.get(caller="buyer")
    ),
    "buyer becomes a customer": lambda acme: customers.remove_customer(acme, desk(), access.organization("buyer")),
    "becomes public": lambda acme: listings.publish(acme, desk(), visibility="private"),
    "without asking": lambda acme: listings.publish(acme, desk(), access="on_request"),
    "publishes erp_quote": lambda acme: listings.publish(acme, desk(), capabilities=["erp_order"]),
    "gets the role admin": lambda acme: members.set_role(
        acme, access.member(acme, "admin@acme.example"), role="member"
    ),
    "read-only capability": lambda acme: listings.update_agent(acme, desk(), open_discovery=""),
    "budget is raised": lambda acme: budgets.save_budget(acme, "bolts", amount="10"),
}


@pytest.mark.parametrize("words", REMOVALS)
def test_an_old_export_gives_back_nothing_that_was_taken_away_unless_that_is_accepted(acme, words):
    old = export.organization(acme)
    REMOVALS[words](acme)
    now = export.organization(acme)
    with pytest.raises(Invalid, match=words):
        apply_file(old)
    assert export.organization(acme) == now
    apply_file(old, accept_changes=True)
    assert export.organization(acme) != now


def test_what_was_granted_outside_a_manifest_is_on_record_once_exported_and_a_new_grant_is_only_named(acme):
    rule = rule_actions.save_approval(acme, desk(), capability="erp_order", caller="mill")
    old = export.organization(acme)
    rule_actions.delete_rule(acme, rule)
    with pytest.raises(Invalid, match="When mill calls"):
        apply_file(old)
    new = {"slug": "desk", "standing_approvals": [{"capability": "erp_order", "caller": "rival"}]}
    [named] = apply_file({"slug": "acme", "agents": [new]}).consequences
    assert ("When rival calls" in named.text, named.needs_acceptance) == (True, False)


@pytest.mark.parametrize("key", ["standing_approvals", "standing_answers", "schedules", "triggers"])
def test_a_file_that_replaces_a_rule_must_say_what_becomes_of_the_old_one(acme, key):
    entries = deepcopy(DESK[key])
    entries[-1] |= {"name": "renamed"} if "name" in entries[-1] else {"when": {"quantity": {"max": 50}}}
    file = {"slug": "acme", "agents": [DESK | {key: entries}, BACK]}
    file |= {name: ACME[name] for name in ("budgets", "approval_tiers")}

    def count():
        return len(export.agent(acme, desk())[key])

    with pytest.raises(Invalid, match=r"adds the .* “.*(renamed|50).*” and leaves out the ") as refused:
        apply_file(file, refuses_overlaps=True)
    assert (refused.value.has_overlaps, count()) == (True, len(entries))
    apply_changes(acme, {"agents": [{"slug": "desk", key: entries}]}, Options())
    assert count() == len(entries) + 1
    assert "Pruning removes from acme/desk: 1 " in str(apply_file(file, prune=True).warnings)
    assert count() == len(entries)


def test_a_budget_whose_agents_were_deleted_covers_nobody(acme, client):
    assert deletion.budgets_only_for(access.agent(acme, "back")) == ["bolts"]
    pruned = apply_file(ACME | {"agents": [DESK | {"sandbox": "", "connections": []}]}, prune=True)
    assert "Pruning deletes acme/back for good" in str(pruned.warnings)
    exported, budget = export.organization(acme), Budget.objects.get()
    assert exported["budgets"][0]["agents"] == []
    client.force_login(User.objects.get(email="owner@acme.example"))
    form = client.get(path := f"/spending/budgets/{budget.pk}/").context["form"]
    assert (
        client.post(path, {name: form[name].value() or "" for name in form.fields} | {"amount": "90"}).status_code
        == 302
    )
    assert (Budget.objects.get().amount, Budget.objects.get().covers(desk().pk)) == ("90.00", False)
    budget.delete()
    assert "covers nobody" in str(apply_file(exported, accept_changes=True).warnings)
    assert not Budget.objects.get().covers(desk().pk)


def test_validate_refuses_what_apply_would_and_names_a_file_that_nests_too_deeply(tmp_path):
    schedules = [{"name": f"s{n}", "cron": "0 3 * * *", "message": "Hi"} for n in range(101)]
    with pytest.raises(Invalid, match="at most 100 schedules"):
        validate.validate(
            {"organizations": [{"slug": "a", "agents": [{"slug": "b", "schedules": schedules}]}]}, [], peers=True
        )
    (path := tmp_path / "deep.yaml").write_text("[" * 100_000)
    with pytest.raises(Invalid, match="nests too deeply"):
        files.Document(path, {})
