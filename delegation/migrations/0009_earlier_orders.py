from django.db import migrations


def mark_orders(apps, schema_editor):
    calls = apps.get_model("delegation", "Call").objects.using(schema_editor.connection.alias)
    calls.filter(effect="irreversible", verified=False).update(is_order=True)


class Migration(migrations.Migration):
    dependencies = [("delegation", "0008_orders")]
    operations = [migrations.RunPython(mark_orders, migrations.RunPython.noop)]
