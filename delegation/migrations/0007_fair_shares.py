import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models

import marketplace.lib.fields


class Migration(migrations.Migration):
    dependencies = [
        ("accounts", "0006_fair_shares"),
        ("delegation", "0006_telling"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Process",
            fields=[
                ("id", models.UUIDField(primary_key=True, serialize=False)),
                ("role", models.CharField(max_length=8)),
                ("seen_at", models.DateTimeField()),
            ],
        ),
        migrations.CreateModel(
            name="Tally",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("day", models.DateField()),
                ("customer", marketplace.lib.fields.Text()),
                ("capability", marketplace.lib.fields.Text()),
                ("calls", models.BigIntegerField(default=0)),
                ("failed", models.BigIntegerField(default=0)),
                ("faults", models.BigIntegerField(default=0)),
                ("timed", models.BigIntegerField(default=0)),
                ("seconds", models.FloatField(default=0)),
            ],
        ),
        migrations.AddField(
            model_name="call",
            name="tallied",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="conversation",
            name="caller_org_id",
            field=models.BigIntegerField(default=0),
        ),
        # On PostgreSQL, Django drops this constraint along with the column's own index, so it is made again below.
        migrations.RemoveConstraint(model_name="call", name="one_call_at_a_time"),
        migrations.AlterField(
            model_name="call",
            name="conversation",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="calls",
                to="delegation.conversation",
            ),
        ),
        migrations.AddConstraint(
            model_name="call",
            constraint=models.UniqueConstraint(
                condition=models.Q(("busy", True)), fields=("conversation",), name="one_call_at_a_time"
            ),
        ),
        migrations.AlterField(
            model_name="conversation",
            name="target",
            field=models.ForeignKey(
                db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name="+", to="accounts.agent"
            ),
        ),
        migrations.AddIndex(
            model_name="call",
            index=models.Index(fields=["conversation", "id"], name="call_by_conversation"),
        ),
        migrations.AddIndex(
            model_name="conversation",
            index=models.Index(fields=["target", "id"], name="conversation_by_target"),
        ),
        migrations.AddIndex(
            model_name="conversation",
            index=models.Index(fields=["target", "caller_org_id", "id"], name="conversation_by_customer"),
        ),
        migrations.AddIndex(
            model_name="conversation",
            index=models.Index(
                condition=models.Q(("channel", "web")),
                fields=["caller_key", "target", "id"],
                name="conversation_on_web",
            ),
        ),
        migrations.AddField(
            model_name="tally",
            name="agent",
            field=models.ForeignKey(
                db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name="+", to="accounts.agent"
            ),
        ),
        migrations.AddConstraint(
            model_name="tally",
            constraint=models.UniqueConstraint(fields=("agent", "day", "customer", "capability"), name="one_tally"),
        ),
        migrations.AddIndex(
            model_name="call",
            index=models.Index(
                condition=models.Q(
                    models.Q(("finished_at__isnull", True), _negated=True),
                    models.Q(("status", "completed"), _negated=True),
                ),
                fields=["caller_org", "status", "id"],
                name="ended_badly_by_caller",
            ),
        ),
        migrations.AddIndex(
            model_name="call",
            index=models.Index(
                condition=models.Q(
                    models.Q(("finished_at__isnull", True), _negated=True),
                    models.Q(("status", "completed"), _negated=True),
                ),
                fields=["target_org", "status", "id"],
                name="ended_badly_by_target",
            ),
        ),
        migrations.RunSQL(
            "UPDATE delegation_conversation SET caller_org_id = COALESCE("
            "(SELECT MIN(caller_org_id) FROM delegation_call WHERE conversation_id = delegation_conversation.id), 0)",
            migrations.RunSQL.noop,
        ),
    ]
