"""Files are not kept, so a document that the earlier readers loaded can only be mended by uploading it again."""

from collections import defaultdict

from django.db import migrations

MISSED = "whatever an earlier version missed, if it was a Word, PDF, HTML or CSV file (upload it again to be sure)"
MOST_NAMED = 20


def tell_owners(apps, schema_editor):
    Document, Notice = apps.get_model("delegation", "Document"), apps.get_model("accounts", "Notice")
    from_files, names = Document.objects.exclude(file_digest=""), defaultdict(list)
    for document in from_files.filter(agent__deleted=False).select_related("agent").defer("text").order_by("name"):
        names[document.agent].append(document.name)
    for agent, all_named in names.items():
        named = ", ".join(all_named[:MOST_NAMED]) + (" and the others" if all_named[MOST_NAMED:] else "")
        text = (
            f"Word, PDF, HTML and CSV files are now read more faithfully. Of these documents of {agent.address}, "
            f"upload or apply again each that came from such a file: {named}."
        )
        about = {"organization_id": agent.organization_id, "agent": agent, "kind": "upgrade", "subject": "documents"}
        Notice.objects.update_or_create(**about, defaults={"text": text, "path": f"/agents/{agent.address}/editor/"})
    from_files.update(file_digest="", left_out=[MISSED])  # With no digest, the next apply reads the file afresh.


class Migration(migrations.Migration):
    dependencies = [("delegation", "0026_document_left_out"), ("accounts", "0011_recorded_permissions")]
    operations = [migrations.RunPython(tell_owners)]
