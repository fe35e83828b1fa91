"""Shell wrappers and self-checkpointing scripts, in the shapes that HTCondor's users write."""

import sys

import pytest

from tests.runner.counting import COUNTS, counts
from tests.runner.test_rounds import looked_at

SHELL = {"entry": "run.sh", "interpreter": "shell"}

# Each save has the same size, and lies in a subfolder.
STEPS = """\
    #!/usr/bin/env python3
    import os, pathlib, sys
    os.makedirs("state", exist_ok=True)
    state = pathlib.Path("state/step")
    step = int(state.read_text()) + 1 if state.exists() else 1
    state.write_text(str(step))
    print("count", step)
    sys.exit(85 if step < 3 else 0)
    """
TARS = """\
    #!/bin/bash
    [ -f state.tar.gz ] && tar xzf state.tar.gz && rm state.tar.gz
    python3 train.py
    status=$?
    [ $status = 85 ] && tar czf state.tar.gz state && rm -r state && exit 85
    tar czf model.tar.gz state
    """


@pytest.mark.parametrize(
    "wrapper",
    [
        TARS,
        pytest.param("exec ./train.py", marks=pytest.mark.full),
        pytest.param("#!/bin/sh -e\ntimeout 600 python train.py\necho done", marks=pytest.mark.full),
    ],
    ids=["tar", "exec", "set -e"],
)
@pytest.mark.parametrize("run", [pytest.param("run", marks=pytest.mark.full), "run_without_chirp"])
@pytest.mark.parametrize("old", [False, pytest.param(True, marks=[pytest.mark.slow, pytest.mark.full])])
def test_a_wrapper_goes_through_its_rounds(make_job, request, wrapper, run, old):
    python = request.getfixturevalue("python37") if old else sys.executable
    start = getattr(make_job(wrapper, files={"train.py": STEPS}, python=python, **SHELL), run)()
    assert (start.model_files(), counts(start)) == ({"state/step": b"3"}, [1, 2, 3])


def test_uploaded_programs_can_be_run_and_stay_inputs(make_job):
    files = {
        "helper.sh": "echo helper",
        "bin/train": "#!/usr/bin/env python\nimport sys; print(sys.prefix)",
        "data.csv": "1,2",
    }
    start = make_job("set -e\n./helper.sh\nbin/train\n[ ! -x data.csv ]", files=files, **SHELL).run()
    assert (start.model_files(), start.log) == ({}, f"helper\n{sys.prefix}\n")


def test_a_python_is_followed_though_the_wrapper_replaces_its_path(make_job):
    files = {"train.py": "import os, random; print(random.random(), os.environ.get('PYTHONPATH'))"}
    wrapper = "unset PYTHONPATH\npython train.py\nexport PYTHONPATH=packages\npython train.py again"
    draw, unset, seeded_alike, replaced = make_job(wrapper, files=files, **SHELL).run().log.split()
    assert (seeded_alike, unset, replaced) == (draw, "None", "packages")


@pytest.mark.full
def test_each_round_draws_other_numbers_and_the_same_in_every_start(make_job):
    job = make_job(COUNTS.replace("count)\n", 'count, __import__("random").random())\n', 1), arguments=["2"])
    first = job.run().log.splitlines()
    job.change_spec(first_start=2)
    assert job.run().log.splitlines() == first[1:]
    assert first[0].split()[2] != first[1].split()[2]


@pytest.mark.parametrize(
    ("work", "kept"),
    [
        ("echo 2 > epoch", b"1\n1\n"),
        pytest.param("echo 2 > epoch; rm weights-1", b"1\n1\n", marks=pytest.mark.full),
        pytest.param("echo 2 > epoch; echo 2 > weights-2; rm weights-1", b"2\n2\n", marks=pytest.mark.full),
    ],
    ids=["only the counter", "its checkpoint removed", "all of it"],
)
def test_a_warning_keeps_only_a_save_as_complete_as_the_last(make_job, work, kept):
    wrapper = f"""
        [ -e epoch ] || {{ echo 1 > epoch; echo 1 > weights-1; touch -r epoch weights-1; exit 85; }}
        [[ $PWD = *0001 ]] && {{ {work}; echo ready; sleep 600; }}
        cat epoch weights-*
        """
    job = make_job(wrapper, **SHELL)
    first = job.start()
    first.wait_for_log("ready")
    looked_at(first, 4)
    first.stop()
    assert job.run().raw_log == kept
