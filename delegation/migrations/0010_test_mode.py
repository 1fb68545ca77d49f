import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models

import marketplace.lib.fields


class Migration(migrations.Migration):
    dependencies = [
        ("accounts", "0008_test_mode"),
        ("delegation", "0009_earlier_orders"),
    ]

    operations = [
        migrations.RenameField(
            model_name="call",
            old_name="rehearsal",
            new_name="test",
        ),
        migrations.AddField(
            model_name="call",
            name="covered_by",
            field=models.UUIDField(null=True),
        ),
        migrations.AddField(
            model_name="connection",
            name="covered_by",
            field=marketplace.lib.fields.JSONText(default=list),
        ),
        migrations.AddField(
            model_name="conversation",
            name="test",
            field=models.BooleanField(default=False),
        ),
        migrations.CreateModel(
            name="RefusedCall",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("caller", marketplace.lib.fields.Text()),
                ("capability", marketplace.lib.fields.Text(blank=True)),
                ("test", models.BooleanField(default=False)),
                ("code", models.CharField(max_length=32)),
                ("reason", marketplace.lib.fields.Text()),
                ("times", models.BigIntegerField(default=1)),
                ("at", models.DateTimeField(db_index=True, default=django.utils.timezone.now)),
                (
                    "agent",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="accounts.agent"
                    ),
                ),
            ],
        ),
    ]
