import json
import secrets
import time
from dataclasses import replace
from pathlib import Path

import pytest

from gpuportal.runner import bundle
from gpuportal.schedulers.folders import JobFolders
from gpuportal.schedulers.local import LocalTransport
from gpuportal.schedulers.registry import SCHEDULERS
from gpuportal.schedulers.ssh import SshTransport
from gpuportal.schedulers.values import Handle, Phase, Request

TRAINER = (Path(__file__).parent / "trainer.py").read_text()


def wait_for(condition, seconds=45):
    """Return the condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"not within {seconds} s"
        time.sleep(0.1)
    return value


class Site:
    """One scheduler through one transport, and the jobs that a test has staged there."""

    def __init__(self, kind, transport, access):
        self.kind = kind
        self.transport = transport
        self.scheduler = SCHEDULERS[kind](transport)
        self.folders = JobFolders(transport)
        self.access = access
        self.requests = []

    def with_setup(self, setup):
        return SCHEDULERS[self.kind](self.transport, setup)

    def sh(self, script):
        reply = self.transport.run(script)
        assert reply.code == 0, reply.complaint
        return reply.text

    def request(self, **changes):
        token = secrets.token_hex(8)
        fields = {
            "token": token,
            "folder": f"{self.access.work_root}/{token}",
            **{"gpus": 1, "cpus": 1, "memory_mb": 256, "disk_mb": 100, "minutes": 10},
            **{"flags": {"+WantGPULab": True}, "partitions": ("normal",), "python": self.access.python},
        }
        return Request(**fields | changes)

    def stage(self, script="", spec=None, **changes):
        request = self.request(**changes)
        entry = "my script, é.py"
        usual = {"format": 1, "entry": entry, "arguments": ["$(a) 'b'"], "seed": 1, "access": self.scheduler.access}
        spec = usual | (spec or {})
        request = replace(request, setup=f"export JOB_FOLDER={request.folder}\n{request.setup}")
        files = {"spec.json": json.dumps(spec).encode(), "gpuportal-runner.pyz": bundle.build()}
        self.scheduler.stage(request, files | {f"inputs/{entry}": script.encode()})
        self.requests.append(request)
        return request

    def stage_stuck(self):
        """A job that stays queued: no slot wants it, and no partition allows its time."""
        return self.stage(flags={}, minutes=100_000)

    def submit(self, request):
        (handle,) = self.scheduler.submit([request])
        assert isinstance(handle, Handle), handle
        return handle

    def status(self, handle):
        return self.scheduler.query([handle])[handle.token]

    def wait(self, handle, phase, seconds=45):
        return wait_for(lambda: (status := self.status(handle)).phase is phase and status, seconds)

    def text(self, handle, path):
        return (self.folders.read(handle.folder, path, 1 << 20) or b"").decode()

    def wait_for_log(self, handle, start, text="training"):
        wait_for(lambda: text in self.text(handle, f"starts/{start:04d}/log-0.txt"))

    def events(self, handle, start):
        journal = self.text(handle, f"starts/{start:04d}/journal-0.jsonl")
        return [json.loads(line)["event"] for line in journal.splitlines()]

    def names(self, handle, folder):
        return self.sh(f"ls {handle.folder}/{folder}").split()

    def allow(self, handle, word):
        """Open the gate of trainer.py."""
        self.sh(f"cd {handle.folder} && echo '{word}' > gate.new && mv gate.new gate")

    def withdraw(self, handle):
        def ended():
            self.scheduler.withdraw([handle])
            return (status := self.status(handle)).phase is Phase.ENDED and status

        return wait_for(ended)

    def count(self, request):
        """How many jobs in the queue carry the request's token."""
        listing = {"htcondor": "condor_q -af GpuportalToken", "slurm": "squeue -h -t all -o %j"}[self.kind]
        return self.sh(listing).count(request.token)

    def clear(self):
        handles = [found for request in self.requests if isinstance(found := self.scheduler.find(request), Handle)]
        self.scheduler.cancel(handles)
        gone = {Phase.ENDED, Phase.MISSING}
        wait_for(lambda: {status.phase for status in self.scheduler.query(handles).values()} <= gone)


@pytest.fixture(name="wait_for")
def wait_for_fixture():
    return wait_for


@pytest.fixture
def home(tmp_path, monkeypatch):
    """The home of the account that a plain LocalTransport runs under."""
    home = tmp_path / "a home"
    home.mkdir()
    monkeypatch.setenv("HOME", str(home))
    return home


@pytest.fixture
def connect(practice):
    """Make transports to the practice login node, and close them afterwards."""
    made = []

    def connect(way="ssh", **changes):
        settings = {
            name: getattr(practice.access, name) for name in ("host", "port", "username", "key_file", "host_key")
        }
        made.append(
            SshTransport(**settings | changes) if way == "ssh" else LocalTransport(practice.clusters.inside([]))
        )
        return made[-1]

    yield connect
    for transport in made:
        transport.close()


@pytest.fixture(params=["htcondor-local", "htcondor-ssh", "slurm-local", "slurm-ssh"])
def site(request, practice, connect):
    kind, way = request.param.split("-")
    site = Site(kind, connect(way), practice.access)
    yield site
    for staged in site.requests:  # shown if the test fails
        print(site.transport.run(f"cd {staged.folder} && tail -n 30 launcher.log submits/*/* starts/*/log*").text)
    site.clear()


@pytest.fixture
def chirp(site):
    """Switch chirp off for the starts to come, and give a function that switches it."""

    def switch(on):
        site.sh(f'echo "ENABLE_CHIRP = {on}" > "$(condor_config_val LOCAL_CONFIG_FILE)" && condor_reconfig')

    switch(False)
    yield switch
    switch(True)
