from django.db import migrations


def record_earlier_decisions(apps, schema_editor):
    """Each approval that is still stored gets its line in the record, and on its call."""
    calls, decisions = (apps.get_model("delegation", name).objects for name in ("Call", "Decision"))
    decided = apps.get_model("delegation", "Question").objects.exclude(gate="").exclude(status__in=["open", "canceled"])
    for pk in list(decided.order_by("id").values_list("pk", flat=True)):
        approval = decided.select_related("call").get(pk=pk)
        call, is_calling, answerer = approval.call, approval.gate == "caller", approval.answered_by
        by = answerer and {"kind": answerer["kind"], "name": answerer["name"]}
        is_given = approval.answers == {"decision": {"selected": ["approve"]}}
        entry = {
            "side": "calling" if is_calling else "serving",
            "outcome": "approved" if is_given else "expired" if approval.status == "expired" else "rejected",
            "by": by | {"rule": answerer["words"]} if by and "words" in answerer else by,
            "note": approval.note or None,
        }
        is_named = is_calling or call.verified or call.caller_agent_id
        decisions.create(
            **entry,
            id=pk,
            at=approval.closed_at,
            organization_id=approval.organization_id,
            call_id=call.pk,
            caller=call.caller if is_named else call.caller.partition("/")[0],
            customer=(call.acting_for if is_calling else call.outsider).partition("/")[0],
            target=call.target_address,
            capability=call.capability,
            message=call.message,
            arguments=approval.asked["facts"],
            price=approval.price,
            test=call.test,
        )
        at = approval.closed_at.isoformat(timespec="microseconds").replace("+00:00", "Z")
        calls.filter(pk=call.pk).update(approvals=[*call.approvals, entry | {"at": at}])
    calls.exclude(acting_for="").update(indexed=False)  # They are now also found by whom they were made for.


class Migration(migrations.Migration):
    dependencies = [("delegation", "0014_evidence")]
    operations = [migrations.RunPython(record_earlier_decisions)]
