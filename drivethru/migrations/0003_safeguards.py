import django.db.models.deletion
from django.db import migrations, models

import marketplace.lib.fields


class Migration(migrations.Migration):
    dependencies = [
        ("accounts", "0004_safeguards"),
        ("drivethru", "0002_orders_once"),
    ]

    operations = [
        migrations.AddField(
            model_name="capability",
            name="least_approval",
            field=models.CharField(blank=True, max_length=16),
        ),
        migrations.AddField(
            model_name="capability",
            name="least_effect",
            field=models.CharField(blank=True, max_length=16),
        ),
        migrations.AddField(
            model_name="capability",
            name="offered_effect",
            field=models.CharField(blank=True, max_length=16),
        ),
        migrations.AddField(
            model_name="capability",
            name="pinned",
            field=marketplace.lib.fields.JSONText(default=list),
        ),
        migrations.AddField(
            model_name="capability",
            name="source_states_effect",
            field=models.BooleanField(default=True),
        ),
        migrations.AddField(
            model_name="customer",
            name="was_accepted",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="customerinvitation",
            name="sent_by",
            field=models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.CASCADE, related_name="+", to="accounts.membership"
            ),
        ),
        migrations.AddField(
            model_name="listing",
            name="withdrawn",
            field=models.BooleanField(default=False),
        ),
        migrations.AlterField(
            model_name="formerupstream",
            name="config",
            field=marketplace.lib.fields.SealedJSON(),
        ),
        migrations.AlterField(
            model_name="formerupstream",
            name="facts",
            field=marketplace.lib.fields.SealedJSON(),
        ),
        migrations.AlterField(
            model_name="upstream",
            name="config",
            field=marketplace.lib.fields.SealedJSON(default=dict),
        ),
        migrations.AlterField(
            model_name="upstream",
            name="facts",
            field=marketplace.lib.fields.SealedJSON(default=dict),
        ),
    ]
