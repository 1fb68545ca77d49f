import django.db.models.deletion
from django.db import migrations, models

import marketplace.lib.fields
import marketplace.lib.ids


class Migration(migrations.Migration):
    dependencies = [
        ("drivethru", "0007_test_mode"),
    ]

    operations = [
        migrations.CreateModel(
            name="Searchable",
            fields=[
                (
                    "id",
                    models.BigIntegerField(default=marketplace.lib.ids.random_id, primary_key=True, serialize=False),
                ),
                (
                    "listing",
                    models.OneToOneField(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="searchable",
                        to="drivethru.listing",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Passage",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("place", marketplace.lib.fields.Text(blank=True)),
                ("text", marketplace.lib.fields.Text()),
                ("terms", marketplace.lib.fields.JSONText()),
                ("vector", models.BinaryField(null=True)),
                ("embedded_with", marketplace.lib.fields.Text(blank=True)),
                (
                    "searchable",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="passages", to="drivethru.searchable"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Tag",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", marketplace.lib.fields.Text(db_index=True)),
                (
                    "listing",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="drivethru.listing"
                    ),
                ),
            ],
        ),
    ]
