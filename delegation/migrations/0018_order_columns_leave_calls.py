from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("delegation", "0017_earlier_amounts")]
    operations = [
        migrations.RemoveField(
            model_name="call",
            name="latest_status",
        ),
        migrations.RemoveField(
            model_name="call",
            name="price",
        ),
        migrations.RemoveField(
            model_name="call",
            name="settlement",
        ),
        migrations.RemoveField(
            model_name="question",
            name="is_over_budget",
        ),
    ]
