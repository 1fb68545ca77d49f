from django.db import migrations, models

import marketplace.lib.fields


class Migration(migrations.Migration):
    dependencies = [
        ("drivethru", "0016_untold_buyers"),
    ]

    operations = [
        migrations.AddField(
            model_name="account",
            name="further_scopes",
            field=marketplace.lib.fields.Text(blank=True),
        ),
        migrations.AddField(
            model_name="upstream",
            name="failed_in_call",
            field=models.BooleanField(default=False),
        ),
    ]
