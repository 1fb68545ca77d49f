from django.db import migrations, models
from django.db.models import Q

ERASABLE = ("call", "charge", "entry", "order", "orderupdate", "question")


class Migration(migrations.Migration):
    dependencies = [("delegation", "0022_fill_states_and_erasers")]

    operations = [
        *(migrations.RemoveField(model_name=model, name="eraser_ids") for model in ERASABLE),
        migrations.RemoveField(model_name="call", name="sent"),
        migrations.RemoveField(model_name="call", name="in_flight"),
        migrations.AddConstraint(
            model_name="call",
            constraint=models.CheckConstraint(
                condition=Q(finished_at__isnull=True, status__in=["running", "input_required"])
                | Q(finished_at__isnull=False, status__in=["completed", "failed", "canceled"]),
                name="call_finishes_when_it_ends",
            ),
        ),
        migrations.AddConstraint(
            model_name="call",
            constraint=models.CheckConstraint(
                condition=Q(phase="idle", lease__isnull=True, due_at__isnull=True)
                | Q(phase="ready", lease__isnull=True, due_at__isnull=False)
                | Q(phase="leased", due_at__isnull=False),
                name="call_lease_fits_phase",
            ),
        ),
    ]
