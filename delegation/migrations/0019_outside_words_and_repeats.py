from django.conf import settings
from django.db import migrations, models

import marketplace.lib.fields


class Migration(migrations.Migration):
    dependencies = [
        ("accounts", "0010_honours_tests"),
        ("delegation", "0018_order_columns_leave_calls"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.AddField(
            model_name="call",
            name="expires_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="call",
            name="gone_through",
            field=marketplace.lib.fields.Text(blank=True),
        ),
        migrations.AddField(
            model_name="call",
            name="outside_source",
            field=marketplace.lib.fields.Text(blank=True),
        ),
        migrations.AddField(
            model_name="call",
            name="unsettled_order_id",
            field=models.UUIDField(null=True),
        ),
        migrations.AddField(
            model_name="conversation",
            name="outside_source",
            field=marketplace.lib.fields.Text(blank=True),
        ),
        migrations.AddField(
            model_name="memory",
            name="outside_source",
            field=marketplace.lib.fields.Text(blank=True),
        ),
        migrations.AddField(
            model_name="receipt",
            name="named_session",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="receipt",
            name="was_slow",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="starter",
            name="chat_tools",
            field=marketplace.lib.fields.JSONText(default=list),
        ),
        migrations.AddIndex(
            model_name="call",
            index=models.Index(
                condition=models.Q(("error_code", "outcome_unknown")), fields=["request_digest"], name="call_unknown"
            ),
        ),
    ]
