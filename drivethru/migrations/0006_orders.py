from django.db import migrations

import marketplace.lib.fields


class Migration(migrations.Migration):
    dependencies = [
        ("drivethru", "0005_apis_and_accounts"),
    ]

    operations = [
        migrations.AddField(
            model_name="customer",
            name="quota",
            field=marketplace.lib.fields.JSONText(default=dict),
        ),
        migrations.AddField(
            model_name="listing",
            name="quota",
            field=marketplace.lib.fields.JSONText(default=dict),
        ),
    ]
