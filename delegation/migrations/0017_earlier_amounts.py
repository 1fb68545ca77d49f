"""Gives each order a row of its own, with as much of its history as the call and its updates still tell."""

import hashlib
import json
from datetime import datetime
from decimal import Decimal

from django.db import migrations

from drivethru.protocol.parts import whole_numbers

GATES = ("caller", "callee")


def digest(value):
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()


def order_digest(call):
    subject = digest([call.caller_key, call.target_id, call.capability, call.test])
    arguments = whole_numbers({name: each for name, each in (call.arguments or {}).items() if each is not None})
    return digest([subject, call.message, arguments, call.files])


def history(call):
    """Each line as its stage, amount, basis, who set it and when."""
    quoted, charged = call.price["quoted"], call.price["charged"]
    yield "agreed", quoted, "first_quote", call.caller, call.created_at
    corrections = list(call.updates.exclude(charged=None).order_by("id"))
    if charged and not corrections:
        at = datetime.fromisoformat(call.settlement["at"]) if call.settlement else call.finished_at
        yield "charged", charged, "as_agreed" if charged == quoted else "seller", call.target_address, at
    for update in corrections:
        yield "charged", update.charged, "seller", call.target_address, update.at


def make_orders(apps, schema_editor):
    Call, Charge, Order, AmountChange = (
        apps.get_model("delegation", name) for name in ("Call", "Charge", "Order", "AmountChange")
    )
    reserved = set(Charge.objects.filter(is_charged=False).values_list("pk", flat=True))
    for call in Call.objects.filter(is_order=True).defer("result").iterator(chunk_size=100):
        order = Order(call=call, settlement=call.settlement, latest_status=call.latest_status, erasers=call.erasers)
        if call.kept is not None:
            order.kept = {name: call.kept.pop(name) for name in ("settlement", "latest_status") if name in call.kept}
            Call.objects.filter(pk=call.pk).update(kept=call.kept)
        if price := call.price:
            order.currency, order.quoted, order.charged = price["currency"], price["quoted"], price["charged"]
            order.digest, order.is_reserved = order_digest(call), call.pk in reserved
            was_lowered = Decimal(order.charged or order.quoted) < Decimal(order.quoted)
            order.tolerance_base = None if was_lowered else order.quoted
            order.is_quote_in_doubt = (
                not call.finished_at and call.questions.filter(gate="").exclude(status="open").exists()
            )
            AmountChange.objects.bulk_create(
                AmountChange(call=call, stage=stage, amount=amount, currency=order.currency, basis=basis, by=by, at=at)
                for stage, amount, basis, by, at in history(call)
            )
        order.save(force_insert=True)


def move_budget_limits_to_approvals(apps, schema_editor):
    """The limits that a person was last asked about were kept among the call's gates."""
    Call, Question = (apps.get_model("delegation", name) for name in ("Call", "Question"))
    Question.objects.filter(is_over_budget=True).update(objections=["amount"])
    for pk, gates in list(Call.objects.filter(gates_passed__contains=":").values_list("pk", "gates_passed")):
        approvals = Question.objects.filter(call=pk, gate="caller", withholds=None)
        newest = approvals.order_by("id").values_list("pk", flat=True).last()
        approvals.filter(pk=newest).update(objections=[each for each in gates if each not in GATES])
        Call.objects.filter(pk=pk).update(gates_passed=[each for each in gates if each in GATES])


def tell_of_unbounded_answers(apps, schema_editor):
    Notice, StandingAnswer = apps.get_model("accounts", "Notice"), apps.get_model("delegation", "StandingAnswer")
    rules = StandingAnswer.objects.filter(wording__contains="{number}").select_related("agent")
    for agent in {rule.agent for rule in rules}:
        text = (
            f"A standing answer of {agent.address} accepts any number where its wording says {{number}}. "
            "If that is an amount or a quantity, give the rule a condition such as “$number1 is at most 20”."
        )
        about = {"organization_id": agent.organization_id, "agent": agent, "kind": "upgrade", "subject": "numbers"}
        Notice.objects.update_or_create(**about, defaults={"text": text, "path": f"/agents/{agent.address}/standing/"})


class Migration(migrations.Migration):
    dependencies = [("delegation", "0016_order_rows"), ("accounts", "0009_evidence")]
    operations = [
        migrations.RunPython(make_orders),
        migrations.RunPython(move_budget_limits_to_approvals),
        migrations.RunPython(tell_of_unbounded_answers),
    ]
