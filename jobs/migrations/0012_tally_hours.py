from django.db import migrations

from jobs.hours import tallying


def tally(apps, schema_editor):
    tallying.catch_up(apps.get_model("jobs", "Start"), apps.get_model("jobs", "Tally"))


class Migration(migrations.Migration):
    atomic = False  # each batch commits, and one that is broken off is done again

    dependencies = [("jobs", "0011_speed")]
    operations = [migrations.RunPython(tally, migrations.RunPython.noop)]
