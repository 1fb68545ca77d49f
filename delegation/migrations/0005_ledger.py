from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("delegation", "0004_safe_defaults")]

    operations = [migrations.RemoveField(model_name="standingapproval", name="spent")]
