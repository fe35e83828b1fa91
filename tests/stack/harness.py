"""A real `gpuportal start`, used from outside as a person or a program would."""

import contextlib
import io
import json
import os
import re
import signal
import socket
import subprocess
import sys
import tarfile
import time
from pathlib import Path

import paramiko
import psutil
import requests

from gpuportal.practice.processes import wait_until

ROOT = Path(__file__).parents[2]
CLUSTERS = ["practice-htcondor", "practice-slurm"]
FINISHED = ("succeeded", "failed", "cancelled")
SLEEPER = "import time\nprint('awake')\ntime.sleep(600)\n"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def unpack(data):
    with tarfile.open(fileobj=io.BytesIO(data)) as archive:
        return {member.name: archive.extractfile(member).read() for member in archive if member.isfile()}


class Portal:
    def __init__(self, folder, program=None, **variables):
        self.folder = folder
        self.home = folder / "home"
        self.program = [str(word) for word in program or [Path(sys.executable).with_name("gpuportal")]]
        self.environment = {**os.environ, "GPUPORTAL_HOME": str(self.home), "GPUPORTAL_DATABASE_URL": "", **variables}
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.process = None

    def command(self, *words):
        options = {"env": self.environment, "cwd": self.folder, "capture_output": True, "text": True}
        return subprocess.run([*self.program, *words], timeout=60, check=False, **options)

    def launch(self, *options):
        with (self.folder / "output").open("w") as output:
            self.process = subprocess.Popen(
                [*self.program, "start", "--port", str(self.port), *options],
                env=self.environment,
                cwd=self.folder,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )

    def start(self, *options):
        self.launch(*options)
        wait_until(lambda: self.process.poll() is not None or "Ctrl-C stops" in self.output, 380, "the portal")
        assert self.process.poll() is None, self.output
        self.link = re.search(r"http://\S+", self.output)[0]
        return self

    def stop(self, number=signal.SIGINT):
        """Signal the process group, as a terminal does. Returns the processes that outlived the portal."""
        if self.process is None or self.process.poll() is not None:
            return []
        family = self.family()
        os.killpg(self.process.pid, number)
        self.process.wait(60)
        return [process for process in family if is_alive(process)]

    def family(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def part(self, *words):
        (found,) = [child for child in psutil.Process(self.process.pid).children() if {*words} <= {*child.cmdline()}]
        return found

    @property
    def output(self):
        return (self.folder / "output").read_text()

    def logs(self):
        files = [*self.folder.glob("output"), *self.home.glob("logs/*.log"), *self.home.glob("practice/*.log")]
        return "\n".join(f"== {file.name}\n{file.read_text(errors='replace')[-3000:]}" for file in files)

    def is_healthy(self):
        with contextlib.suppress(requests.ConnectionError):
            return requests.get(f"{self.url}/healthz", timeout=10).status_code == 200

    @property
    def data(self):
        """The practice clusters' own folder."""
        (found,) = self.home.glob("practice/*/data")
        return found

    def login(self, command):
        """Run a command on the practice login node, as docs/practice.md shows."""
        state = self.home / "practice"
        client = paramiko.Transport(("127.0.0.1", json.loads((state / "ports.json").read_text())["ssh"]))
        with client:
            client.connect(username="practice", pkey=paramiko.PKey.from_path(state / "client_key"))
            channel = client.open_session()
            channel.set_combine_stderr(True)
            channel.exec_command(command)
            said = channel.makefile().read().decode()
            assert channel.recv_exit_status() == 0, said
        return said

    def cancel_all(self):
        code = "from jobs import actions\nfor job in Job.objects.all():\n    job.can_cancel and actions.cancel(job.pk)"
        self.command("manage", "shell", "-c", code)

    def client(self, name, *options):
        made = self.command("token", name, *options)
        assert re.fullmatch(r"\w+\n", made.stdout), made.stderr
        return Api(self.url, made.stdout.strip())


def is_alive(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


class Api:
    def __init__(self, url, token):
        self.url = url
        self.token = token

    def call(self, method, route, **options):
        headers = {"Authorization": f"Bearer {self.token}"}
        response = requests.request(method, f"{self.url}/api/v1/{route}", headers=headers, timeout=30, **options)
        assert response.ok, response.text
        return response

    def get(self, route):
        return self.call("GET", route)

    def submit(self, cluster, script, filename="train.py", files=(), **fields):
        sent = [("script", (filename, script)), *(("files", file) for file in files)]
        return self.call("POST", "jobs", data={"cluster": cluster, **fields}, files=sent).json()["id"]

    def wait(self, job_id, condition, seconds=120):
        """Wait for a state, or for a function of the job to be true. A job that ends otherwise fails at once."""
        deadline = time.monotonic() + seconds
        while True:
            job = self.get(f"jobs/{job_id}").json()
            if condition(job) if callable(condition) else job["state"] == condition:
                return job
            assert job["state"] not in FINISHED and time.monotonic() < deadline, (job, self.log(job_id)[-3000:])
            time.sleep(0.2)

    def wait_for_output(self, job_id, text, times=1):
        return self.wait(job_id, lambda job: job["state"] == "running" and self.log(job_id).count(text) >= times)

    def pause(self, job_id):
        self.call("POST", f"jobs/{job_id}/pause")
        return self.wait(job_id, "paused")

    def resume(self, job_id, **changes):
        self.call("POST", f"jobs/{job_id}/resume", json=changes)

    def events(self, job_id, kind):
        return [event["text"] for event in self.get(f"jobs/{job_id}/events").json() if event["kind"] == kind]

    def cancel(self, job_id):
        self.call("POST", f"jobs/{job_id}/cancel")
        return self.wait(job_id, "cancelled")

    def log(self, job_id):
        return self.get(f"jobs/{job_id}/log").text

    def model(self, job_id):
        return unpack(self.get(f"jobs/{job_id}/artifacts/model.tar.gz").content)
