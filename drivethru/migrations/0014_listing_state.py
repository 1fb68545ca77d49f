from django.db import migrations, models


def set_states(apps, schema_editor):
    listings = apps.get_model("drivethru", "Listing").objects
    listings.filter(withdrawn=True).update(state="withdrawn")
    listings.filter(live=True).update(state="live")


class Migration(migrations.Migration):
    dependencies = [("drivethru", "0013_narrow_inheritance_and_chat_tools"), ("accounts", "0011_recorded_permissions")]

    operations = [
        migrations.AddField(
            model_name="listing",
            name="state",
            field=models.CharField(
                choices=[("draft", "Draft"), ("live", "Live"), ("withdrawn", "Withdrawn")],
                default="draft",
                max_length=16,
            ),
        ),
        migrations.RunPython(set_states),
        migrations.RemoveField(model_name="listing", name="live"),
        migrations.RemoveField(model_name="listing", name="withdrawn"),
    ]
