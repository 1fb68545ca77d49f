from django.db import migrations, models

import marketplace.lib.fields


class Migration(migrations.Migration):
    dependencies = [
        ("drivethru", "0006_orders"),
    ]

    operations = [
        migrations.AddField(
            model_name="capability",
            name="output_text",
            field=marketplace.lib.fields.Text(null=True),
        ),
        migrations.AddField(
            model_name="customer",
            name="mode",
            field=models.CharField(choices=[("live", "Live"), ("test", "Test")], default="live", max_length=8),
        ),
    ]
