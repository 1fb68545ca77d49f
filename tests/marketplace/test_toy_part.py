"""A new part needs only its own declaration. This file defines one, and runs itself as a script to use it."""

import json
import subprocess
import sys

import pytest
import yaml
from click.testing import CliRunner
from mcp.server import MCPServer

from marketplace.cli import main, setup
from tests.support.site import ROOT


def register_coupons():
    from django.db import connection, models

    from accounts.models import Agent
    from accounts.parts import registry
    from accounts.parts.base import CustomerData
    from accounts.parts.capability_references import columns
    from accounts.parts.lists import ListPart
    from accounts.parts.permissions import Permission
    from accounts.parts.stored import OwnedRows
    from marketplace.lib.validation.specs import Spec

    class Coupon(models.Model):
        agent = models.ForeignKey(Agent, models.CASCADE, related_name="+")
        name, capability, customer = (models.TextField() for _ in range(3))
        percent = models.IntegerField()

        class Meta:
            app_label = "delegation"

    class CouponSpec(Spec):
        name: str
        capability: str
        customer: str
        percent: int

    class Coupons(ListPart):
        key, noun, belongs_to = "coupons", "coupon", Agent
        entry_spec, identity_keys, limit = CouponSpec, ("name",), 2
        owned_rows, address_keys = OwnedRows(Coupon.objects.all()), ()
        capability_references = (columns(owned_rows.of, "capability"),)
        customer_data = CustomerData(
            "coupons",
            lambda holder, customer: Coupon.objects.filter(agent__organization=holder, customer=customer.slug),
            lambda row: row.name,
            lambda actor, rows: rows.delete(),
        )

        def save_entry(self, plan, entry):
            Coupon.objects.update_or_create(agent=plan.owner, name=entry.name, defaults=entry.given())

        def export_entry(self, stored, reader, row):
            return {key: getattr(row, key) for key in CouponSpec.model_fields}

        def remove(self, actor, owner, row):
            row.delete()

        def permissions(self, stored, owner):
            for row in self.rows(stored, owner):
                text = f"{row.customer} gets {row.percent}% off."
                yield Permission(("coupon", row.name), text, bounds={"percent": row.percent})

    with connection.schema_editor() as editor:
        editor.create_model(Coupon)
    registry.register(Coupons())
    return Coupon


def use_coupons(folder, url):
    coupon_model = register_coupons()
    from accounts import access
    from accounts.principals import Principal
    from delegation.actions import deletion
    from delegation.actions.erasure import customer_erasure

    def run(command, *flags, coupons=None, prefix="erp"):
        desk = {"slug": "desk", "mcp_servers": [{"name": "erp", "url": url, "prefix": prefix}], "coupons": coupons}
        organizations = [{"slug": "shop", "agents": [desk]}, {"slug": "ann"}, {"slug": "bob"}]
        with open(path := f"{folder}/manifest.yaml", "w") as file:
            json.dump({"organizations": organizations}, file)
        result = CliRunner().invoke(main, [command, path, *flags], catch_exceptions=False)
        return result.stdout + result.stderr

    def exported():
        manifest = yaml.safe_load(CliRunner().invoke(main, ["export", "shop"]).stdout)
        return manifest["organizations"][0]["agents"][0].get("coupons", [])

    ann, bob = (
        {"name": f"for {who}", "capability": "erp_order", "customer": who, "percent": 5} for who in ("ann", "bob")
    )
    problems = run("validate", coupons=[ann, ann | {"percent": "much"}])
    assert all(each in problems for each in ("listed twice", "coupons[1].percent")), problems
    assert "at most 2 coupons" in run("validate", coupons=[ann, bob, bob | {"name": "a third"}])
    assert "Applied" in run("apply", coupons=[ann, bob])
    assert exported() == [ann, bob]

    preview = run("apply", "--dry-run", coupons=[ann | {"percent": 9}])
    assert "Change organization shop, agent desk, coupon for ann, percent: from 5 to 9" in preview
    assert "Loosens: ann gets 9% off." in preview

    run("apply", "--prune", coupons=[ann])
    assert exported() == [ann]
    assert "--accept-changes" in run("apply", coupons=[ann, bob])
    run("apply", "--accept-changes", coupons=[ann, bob])

    run("apply", prefix="new")
    assert [each["capability"] for each in exported()] == ["new_order"] * 2

    owner = Principal.command_line(access.organization("shop"))
    customer_erasure.erase(owner, "ann")
    assert [each["customer"] for each in exported()] == ["bob"]

    desk = access.agent(owner, "desk")
    assert "1 coupon" in deletion.contents(desk)
    deletion.delete_agent(owner, desk)
    assert not coupon_model.objects.exists()
    print("All steps ran.")


@pytest.mark.once
def test_a_toy_part_is_validated_applied_exported_previewed_pruned_renamed_erased_and_deleted(new_site, upstreams):
    server, site = MCPServer("erp", log_level="CRITICAL"), new_site()
    server.tool(name="order")(lambda: "ordered")
    command = [sys.executable, "-m", "tests.marketplace.test_toy_part", site.folder, upstreams.mcp(server)]
    ran = subprocess.run(command, env=site.env, cwd=ROOT, capture_output=True, text=True)
    assert ran.stdout == "All steps ran.\n", ran.stderr


if __name__ == "__main__":
    with setup.site():
        use_coupons(*sys.argv[1:])
