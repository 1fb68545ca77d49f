from django.db import migrations, models

import marketplace.lib.fields


class Migration(migrations.Migration):
    dependencies = [
        ("drivethru", "0012_accept_what_stands"),
    ]

    operations = [
        migrations.AddField(
            model_name="binding",
            name="chat_tools",
            field=marketplace.lib.fields.JSONText(default=list),
        ),
        migrations.AddField(
            model_name="capability",
            name="inherited",
            field=marketplace.lib.fields.JSONText(default=dict),
        ),
        migrations.AddField(
            model_name="capability",
            name="is_at_another_site",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="capability",
            name="lost_arguments",
            field=marketplace.lib.fields.JSONText(default=list),
        ),
        migrations.AddField(
            model_name="preference",
            name="outside_source",
            field=marketplace.lib.fields.Text(blank=True),
        ),
    ]
