import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    # Earlier data migrations of the other apps use the fields that go here.
    dependencies = [("accounts", "0010_honours_tests"), ("delegation", "0020_safer_defaults")]

    operations = [
        migrations.RenameModel(old_name="Letter", new_name="QueuedEmail"),
        migrations.RemoveField(model_name="agent", name="has_limits"),
        migrations.RemoveField(model_name="organization", name="has_budgets"),
        migrations.CreateModel(
            name="RecordedPermission",
            fields=[
                ("digest", models.CharField(max_length=32, primary_key=True, serialize=False)),
                (
                    "organization",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="accounts.organization"
                    ),
                ),
            ],
        ),
    ]
