"""What a rerun takes over from its job."""

from jobs.intake import entries
from jobs.models import Job
from tests.people import upload


def rerun(person, job, **changes):
    return Job.objects.get(pk=person.api.post(f"/api/v1/jobs/{job.pk}/rerun", changes).json()["id"])


def test_minutes_that_a_pool_forced_stay_behind_in_it(alice):
    for asked, epochs in ((None, 1), (600, None)):
        job = alice.submit(pools="backfill", checkpoint_minutes=asked)
        assert (job.checkpoint_minutes, rerun(alice, job).checkpoint_minutes) == (216, 216)
        free = rerun(alice, job, pools="gpulab")
        assert (free.checkpoint_epochs, free.checkpoint_minutes) == (epochs, asked)


def test_a_new_script_replaces_the_old_one_in_whatever_order_the_files_are_stored(alice):
    job = alice.submit(script=upload("z.py"), files=[upload("a.py")], entry="python -u a.py")
    assert (job.is_shell, job.interpreter) == (False, "shell")
    script = job.inputs.get(name="z.py")
    script.delete()
    script.save()  # as the last row
    assert {file.name for file in rerun(alice, job, script=upload("y.py")).inputs.all()} == {"y.py", "a.py"}


def test_a_job_that_has_no_record_of_its_script_is_rerun(alice):
    job = alice.submit(script=upload("z.py"), files=[upload("a.py")])
    Job.objects.update(script_name="")
    assert rerun(alice, job).entry == "z.py"


def test_a_packages_only_module_is_run_as_one():
    assert entries.choose("", ["pkg/__init__.py", "pkg/fit.py"]).command == ("python", "-m", "pkg.fit")
    assert entries.choose("", ["pkg/__init__.py", "pkg/__main__.py"]).command == ("python", "-m", "pkg")
    assert entries.choose("", ["src/fit.py"]) == entries.Entry("src/fit.py")
