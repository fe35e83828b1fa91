import contextlib
import json
import shlex
import subprocess
import tempfile
import venv
from pathlib import Path

import psutil
import pytest

from gpuportal.practice import tools
from gpuportal.practice.redis import Redis
from tests.practice.family import family
from tests.practice.login import SCHEDULERS

pytestmark = pytest.mark.slow

VISIBLE = "import json, os, sys; print(json.dumps([path for path in sys.argv[1:] if os.path.exists(path)]))"

LOOK_TWICE = """
import subprocess, sys
from pathlib import Path
from gpuportal.practice.clusters import PracticeClusters
clusters = PracticeClusters(Path(sys.argv[1]) / "practice")
for _ in range(2):
    python = clusters.start().python
    subprocess.run(clusters.inside([python, "-c", *sys.argv[2:]]))
    clusters.stop()
"""


@pytest.fixture
def redis(home):
    server = Redis(home, tools.install_redis(print))
    server.start()
    yield server
    server.stop()


def python_job(login, scheduler, code, *arguments):
    command = shlex.join([login.access.python, "-c", code, *map(str, arguments)])
    return login.submit(scheduler, f'{command} >"$FOLDER/draft" 2>&1; mv "$FOLDER/draft" "$FOLDER/said"')


def test_jobs_see_nothing_of_the_portal(login, home, redis):
    database = home / "db.sqlite3"
    database.write_text("private")
    hidden = [home, database, redis.socket, login.access.key_file, tools.__file__]
    assert all(path.exists() for path in hidden[:4])

    jobs = [python_job(login, scheduler, VISIBLE, *hidden, login.access.python) for scheduler in SCHEDULERS]
    assert login.access.sandboxed
    for job in jobs:
        assert json.loads(login.wait_for_lines(job, "said")[0]) == [login.access.python]


def test_the_private_key_is_in_none_of_the_folders_that_jobs_share(login):
    secret = login.access.key_file.read_text().splitlines()[4]
    assert login.run("grep -rlsF -D skip -f - /practice /tmp /etc || true", secret) == ""


def test_jobs_import_keras_from_the_portals_python(login):
    code = "import keras; print(int(keras.ops.sum(keras.ops.ones(3))))"
    jobs = [python_job(login, scheduler, code) for scheduler in SCHEDULERS]
    assert [login.wait_for_lines(job, "said", seconds=180)[-1] for job in jobs] == ["3", "3"]


def test_a_login_cannot_change_the_python_the_tools_or_the_configuration(login):
    folders = [
        login.access.python.rpartition("/")[0],
        tools.cluster_tools().slurm,
        "/practice/etc",
        "/usr",
        "/etc",
        "/",
    ]
    check = 'for folder; do [ -d "$folder" ] && [ ! -w "$folder" ] || echo "$folder"; done'
    assert login.run(shlex.join(["sh", "-c", check, "sh", *map(str, folders), "/tmp"])) == "/tmp"


def test_a_login_sees_neither_the_portals_processes_nor_its_environment(start, tmp_path, monkeypatch):
    monkeypatch.setenv("GPUPORTAL_SECRET_KEY", "kept-from-jobs")
    clusters, login = start(tmp_path)
    assert "pytest" not in login.run("cat /proc/[0-9]*/comm 2>/dev/null || true")
    assert "kept-from-jobs" not in login.run("env; cat /proc/1/environ")
    assert b"kept-from-jobs" not in subprocess.check_output(clusters.inside(["env"]))


def test_a_login_shell_and_a_command_inside_both_reach_the_schedulers(clusters, login):
    command = "condor_status -af PoolName | sort -u; sinfo --noheader --format=%R"
    pools = ["backfill", "campus", "gpulab", "ospool", "normal", "preempt"]
    assert login.run(shlex.join(["bash", "-lc", command])).split() == pools
    assert subprocess.check_output(clusters.inside(["sh", "-c", command]), text=True).split() == pools


def test_everything_listens_on_loopback_while_jobs_run(clusters, login):
    script = 'echo started >"$FOLDER/starts"; exec sleep 600'
    # The I/O proxy and srun open ports of their own.
    jobs = [login.submit("htcondor", script, ["+WantGPULab = true", "want_io_proxy = true"])]
    jobs.append(login.submit("slurm", script))
    for job in jobs:
        login.wait_for_lines(job, "starts")

    listeners = set()
    for process in family(clusters.child.pid):
        with contextlib.suppress(psutil.NoSuchProcess):
            listeners |= {(process.name(), found.laddr.ip) for found in process.net_connections() if not found.raddr}
    assert {"sshd", "slurmctld", "slurmd", "srun", "condor_starter"} <= {name for name, _ in listeners}
    assert {(name, address) for name, address in listeners if address != "127.0.0.1"} == set()


def test_a_python_in_tmp_works_and_does_not_reveal_a_home_within_it():
    tools.install_clusters(print)
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        prefix = Path(folder) / "my venv"
        venv.create(prefix, symlinks=True)
        home, shown = prefix / "lib" / "home", prefix / "pyvenv.cfg"
        argv = [prefix / "bin/python", "-c", LOOK_TWICE, home, VISIBLE, home / "practice", shown]
        said = subprocess.check_output(argv, cwd=Path(tools.__file__).parents[2], text=True)
    assert [json.loads(line) for line in said.splitlines()] == [[str(shown)]] * 2
