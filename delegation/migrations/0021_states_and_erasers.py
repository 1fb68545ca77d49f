from django.db import migrations, models

ERASABLE = ("call", "charge", "entry", "order", "orderupdate", "question")


def choices(*values):
    return [(each, each.replace("_", " ").title()) for each in values]


class Migration(migrations.Migration):
    dependencies = [("delegation", "0020_safer_defaults"), ("drivethru", "0014_listing_state")]

    operations = [
        migrations.RenameModel(old_name="Starter", new_name="Automation"),
        migrations.RenameField(model_name="receipt", old_name="order", new_name="digest"),
        migrations.AddField(
            model_name="call",
            name="send_state",
            field=models.CharField(
                choices=choices("unsent", "quoting", "in_flight", "sent"), default="unsent", max_length=16
            ),
        ),
        migrations.AlterField(
            model_name="call",
            name="waiting_on",
            field=models.CharField(blank=True, choices=choices("question", "approval"), max_length=16),
        ),
        migrations.AlterField(
            model_name="question",
            name="status",
            field=models.CharField(
                choices=choices("open", "answered", "declined", "expired", "canceled"), default="open", max_length=16
            ),
        ),
        migrations.AddField(
            model_name="standinganswer",
            name="customers",
            field=models.ManyToManyField(related_name="+", to="accounts.organization"),
        ),
        migrations.AddIndex(
            model_name="standingapproval",
            index=models.Index(
                condition=models.Q(("limit__isnull", False)), fields=["agent"], name="approval_with_limit"
            ),
        ),
        *(
            operation
            for model in ERASABLE
            for operation in (
                migrations.RenameField(model_name=model, old_name="erasers", new_name="eraser_ids"),
                migrations.AddField(model_name=model, name="was_erased", field=models.BooleanField(default=False)),
                migrations.AddField(
                    model_name=model,
                    name="erasers",
                    field=models.ManyToManyField(related_name="+", to="accounts.organization"),
                ),
            )
        ),
    ]
