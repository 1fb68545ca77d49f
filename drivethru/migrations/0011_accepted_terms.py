import django.db.models.deletion
from django.db import migrations, models

import marketplace.lib.fields


class Migration(migrations.Migration):
    dependencies = [
        ("accounts", "0009_evidence"),
        ("drivethru", "0010_reports"),
    ]

    operations = [
        migrations.AddField(
            model_name="binding",
            name="listing_terms",
            field=marketplace.lib.fields.JSONText(default=dict),
        ),
        migrations.AddField(
            model_name="binding",
            name="tolerance_percent",
            field=models.FloatField(default=0),
        ),
        migrations.AddField(
            model_name="capability",
            name="quotes_for",
            field=marketplace.lib.fields.JSONText(default=list),
        ),
        migrations.AddField(
            model_name="capability",
            name="terms_digest",
            field=models.CharField(blank=True, max_length=64),
        ),
        migrations.CreateModel(
            name="AcceptedTerms",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("digest", models.CharField(max_length=64)),
                ("terms", marketplace.lib.fields.JSONText()),
                (
                    "target",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="accounts.agent",
                    ),
                ),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("target", "digest"), name="one_version_of_terms")],
            },
        ),
    ]
