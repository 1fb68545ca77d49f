"""Erasing a customer's words. Ids, times, amounts and approvers stay.

Each step can be taken again, so an erasure that was cut off is finished by asking once more.
"""

import re
from collections import defaultdict
from typing import Any

from django.db import transaction
from django.db.models import QuerySet

from accounts import audit, notices
from accounts.models import AuditEntry, Organization, QueuedEmail
from accounts.principals import Principal
from delegation import access
from delegation.actions.erasure.call_erasure import UNFINISHED, CallEraser
from delegation.actions.erasure.customer_data import CustomerRecords
from delegation.models import (
    ERASED,
    Call,
    Charge,
    Decision,
    Delivery,
    OrderUpdate,
    Question,
    RefusedCall,
    Spend,
    StandingApproval,
)
from delegation.models.erasable import without_rule_words
from delegation.money import approval_ledger
from delegation.serializers.calls import call_json
from delegation.serializers.orders import update_json
from delegation.serializers.questions import question_json
from marketplace.lib.database import async_db, batches
from marketplace.lib.errors import Refusal
from marketplace.lib.validation import bounds

_ID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def open_calls(held: CustomerRecords) -> int:
    """A hook that is due but has not begun counts too, since it still needs the customer's words."""
    return held.calls.filter(UNFINISHED).count() + held.hook_runs.filter(outcome="", call=None).count()


def erase(actor: Principal, slug: str) -> int:
    """Erases the customer's words from all that the actor's organization holds. Returns the number of calls."""
    actor.must_own()
    held = CustomerRecords.of(actor, slug)
    if count := open_calls(held):
        are = "call by or for {} is" if count == 1 else "calls by or for {} are"
        words = f"{count:,} {are.format(held.customer)} still open, so nothing was erased. Let it end, or cancel it."
        raise Refusal("calls_open", words)
    ended, blanking = held.calls.exclude(UNFINISHED), CallEraser(held.holder)
    count, ids = ended.count(), set(map(str, blanking.calls(ended)))
    blanking.charges(Charge.objects.filter(seller=held.holder, buyer=held.customer))  # Their calls may be gone.
    _decisions(held.decisions)
    _ledger(held)
    _queued(held.holder, ids)
    with transaction.atomic():
        _set_up(actor, held)
        for notice in held.holder.notices.all():
            if notice.subject in ids or notice.subject == held.customer.slug:
                notices.clear(notice.agent or held.holder, notice.kind, notice.subject)
    _audit_log(held, ids)
    audit.record(actor, "customer.erased", held.customer, calls=count)
    async_db.empty_write_ahead_log()
    return count


def _decisions(decisions: QuerySet[Decision]) -> None:
    for batch in batches.of(decisions):
        batch.update(arguments=None, message=None, note=None)
    for each in batches.newest_first(decisions.filter(by__contains='"rule"')):
        decisions.filter(pk=each.pk).update(by=without_rule_words(each.by))


def _set_up(actor: Principal, held: CustomerRecords) -> None:
    for data, rows in held.in_parts():
        data.erase(actor, rows)
    RefusedCall.objects.filter(access.naming("caller", held.customer.slug), agent__organization=held.holder).delete()


def _ledger(held: CustomerRecords) -> None:
    """Blanks the approval ledger. Each line keeps the sums that limits count, so an erasure frees no allowance."""
    paths: dict[int, set[str]] = defaultdict(set)
    for rule in StandingApproval.objects.filter(agent__organization=held.holder, limit__isnull=False):
        paths[rule.agent_id] |= set(rule.limit.get("sum", {}))
    lines = Spend.objects.filter(access.naming("asked_by", held.customer.slug), agent__organization=held.holder)
    for line in batches.newest_first(lines):
        sums = {path: str(bounds.total(approval_ledger.as_recorded(line), path) or 0) for path in paths[line.agent_id]}
        totals: dict[str, Any] = (line.totals or {"calls": 1, "sum": sums}) | {"when": {}}
        lines.filter(pk=line.pk).update(facts={}, totals=totals)


def _queued(organization: Organization, ids: set[str]) -> None:
    """Blanks queued webhook deliveries, and drops queued pushes and emails, which would have nothing left to say."""
    for delivery in batches.newest_first(Delivery.objects.filter(webhook__organization=organization)):
        assert delivery.webhook is not None
        reader, body = Principal(organization, delivery.webhook.agent), delivery.body
        if (body.get("call") or {}).get("id") in ids:
            body["call"] = call_json(reader, Call.objects.get(pk=body["call"]["id"]))
        elif (body.get("question") or {}).get("id") in ids:
            body["question"] = question_json(reader, Question.objects.get(pk=body["question"]["id"]))
        elif "update" in body and body["call_id"] in ids:
            body["update"] = update_json(OrderUpdate.objects.get(pk=body["update"]["id"]))
        else:
            continue
        Delivery.objects.filter(pk=delivery.pk).update(body=body)
    people = organization.memberships.values("user")
    for push in Delivery.objects.filter(device__user__in=people):
        if push.body["id"] in ids and push.body.get("organization") == organization.slug:
            push.delete()
    for email in QueuedEmail.objects.filter(to__in=organization.memberships.values("user__email")):
        if ids.intersection(_ID.findall(email.body)):
            email.delete()


def _blanked(entry: AuditEntry, slug: str, ids: set[str]) -> dict[str, Any]:
    """The columns to change, if this entry can quote the customer."""
    detail, family = entry.detail, entry.action.partition(".")[0]
    if detail.get("question") in ids:
        return {"subject": ERASED}
    if family == "notice" and (detail.get("about") in ids or detail.get("about") == slug):
        return {"detail": detail | {"text": ERASED}}
    if slug in detail.get("customers", ()) or (family == "preference" and detail.get("customer") == slug):
        return {"detail": {"text": ERASED}}
    return {}


def _audit_log(held: CustomerRecords, ids: set[str]) -> None:
    for entry in batches.newest_first(held.holder.audit.all()):
        if values := _blanked(entry, held.customer.slug, ids):
            AuditEntry.objects.filter(pk=entry.pk).update(**values)
