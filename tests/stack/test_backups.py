"""A backup that is made while jobs run on a real scheduler, and restored after they have gone on."""

import shutil

import pytest

pytestmark = [pytest.mark.slow, pytest.mark.full]

SCRIPT = """
import pathlib, sys, time
print("began", flush=True)
while not any((folder / "go").exists() for folder in pathlib.Path(__file__).resolve().parents):
    time.sleep(0.2)
pathlib.Path("weights").write_text(sys.argv[-1])
print("ended")
"""


@pytest.mark.timeout(900)
def test_jobs_that_went_on_after_a_backup_catch_up_and_run_once(own_portal, tmp_path):
    portal = own_portal.start()
    api = portal.client("user")
    fields = {"cluster": "practice-slurm", "grid": "--lr 1 2", "at_once": 1}
    first, second = api.call("POST", "sweeps", data=fields, files={"script": ("train.py", SCRIPT)}).json()["jobs"]
    api.wait_for_output(first, "began")
    made = portal.command("backup", "backup.tar")
    assert made.returncode == 0, made.stderr
    assert api.get(f"jobs/{second}").json()["state"] == "waiting"
    assert "Stop it" in portal.command("restore", "backup.tar").stderr

    for job in (first, second):
        api.wait_for_output(job, "began")
        (folder,) = portal.data.glob(f"**/{job}-{'?' * 12}")
        (folder / "go").touch()
        api.wait(job, "succeeded")
    portal.stop()
    for entry in portal.home.iterdir():
        if entry.name != "practice":  # the clusters outlive the portal
            shutil.rmtree(entry) if entry.is_dir() else entry.unlink()

    restored = portal.command("restore", "backup.tar")
    assert restored.returncode == 0, restored.stderr
    portal.start()
    for job, weights in ((first, b"1"), (second, b"2")):
        assert api.wait(job, "succeeded")["starts"] == 1
        assert (api.log(job), api.model(job)["weights"]) == ("began\nended\n", weights)
    assert any(text.startswith("Found as Slurm job") for text in api.events(second, "state"))
    assert len(list(folder.glob("submits/*/attempt-*"))) == 1
    assert "Traceback" not in portal.logs()
