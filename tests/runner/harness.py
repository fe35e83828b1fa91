"""A job folder and starts of the real bundle in it, with no scheduler."""

import contextlib
import hashlib
import json
import os
import shutil
import signal
import subprocess
import sys
import tarfile
import textwrap
import time
from pathlib import Path

import psutil

from gpuportal.runner import bundle

HERE = Path(__file__).parent
SCRIPTS = HERE / "scripts"
DEADLINE_SECONDS = 180
HELD = "[held]"
QUIET_TENSORFLOW = {"TF_CPP_MIN_LOG_LEVEL": "3", "TF_ENABLE_ONEDNN_OPTS": "0", "CUDA_VISIBLE_DEVICES": ""}


def wait_for(condition, what, seconds=DEADLINE_SECONDS):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"Gave up waiting for {what}"
        time.sleep(0.02)
    return value


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


class Job:
    def __init__(self, root, script, *, entry="train.py", files=None, python=sys.executable, **spec):
        self.folder = root / "job"
        self.python = str(python)
        self.entry = entry
        self.arguments = spec.get("arguments", [])
        self._root = root
        self._starts = []
        for name in ("inputs", "starts", "checkpoints", "incoming", "keep", "origin", "requests", "replies", "work"):
            (self.folder / name).mkdir(parents=True)
        if isinstance(script, Path) and script.parent == SCRIPTS:
            self.write_input("shared.py", SCRIPTS / "shared.py")
        for name, content in {entry: script, **(files or {})}.items():
            self.write_input(name, content)
        defaults = {"format": 1, "entry": entry, "arguments": [], "seed": 7, "access": "shared"}
        intervals = {"checkpoint_epochs": 1, "checkpoint_minutes": None}
        self.spec = {**defaults, **intervals}
        self.change_spec(**spec)
        (self.folder / "gpuportal-runner.pyz").write_bytes(bundle.build())

    def change_spec(self, **fields):
        self.spec.update(fields)
        (self.folder / "spec.json").write_text(json.dumps(self.spec))

    def write_input(self, name, content):
        if isinstance(content, Path):
            content = content.read_bytes()
        path = self.folder / "inputs" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else textwrap.dedent(content).encode())

    def start(self, *, cwd=None, hold_at=None, **environment):
        """`hold_at` is a text and a count: the script stands still once it has printed the text that many times."""
        if hold_at:
            environment.update(PYTHONPATH=str(HERE / "hold"), HOLD_AT=json.dumps(hold_at))
        start = Start(self, cwd or self.node(), {**os.environ, **QUIET_TENSORFLOW, **environment})
        self._starts.append(start)
        return start

    def run(self, **options):
        return self.start(**options).wait()

    def run_without_chirp(self, most_restarts=20, **options):
        """Run the runner again after each exit 85, as HTCondor does. The start counts its `restarts`."""
        self.change_spec(access="chirp")
        scratch = self.scratch()
        for restarts in range(most_restarts + 1):
            start = self.run(cwd=scratch, **options)
            start.folder, start.restarts = max((scratch / "outbox/starts").iterdir()), restarts
            if start.status != 85:
                return start
        raise AssertionError(f"The job does not end:\n{start.story}")

    def evict(self, text, *, checkpoint, number=signal.SIGTERM, times=1, **options):
        """Start, and signal the runner once the script has printed a text and a checkpoint's position is stored."""
        start = self.start(hold_at=(text, times), **options)
        start.wait_for_log(HELD)
        start.wait_until(lambda: checkpoint in start.positions("checkpoint"), f"checkpoint {checkpoint}")
        return start.stop(number)

    def node(self):
        """Where the next start runs."""
        return self.folder

    def scratch(self):
        """What HTCondor copies to the node."""
        scratch = self._root / f"scratch-{len(self._starts)}"
        shutil.copytree(self.folder, scratch, ignore=shutil.ignore_patterns("starts", "incoming", "work"))
        return scratch

    def run_plainly(self, **environment):
        """Run the script without the runner, in a copy of the inputs."""
        folder = shutil.copytree(self.folder / "inputs", self._root / "plain")
        done = subprocess.run(
            [self.python, "--", self.entry, *self.arguments],
            cwd=folder,
            env={**os.environ, **QUIET_TENSORFLOW, "PYTHONUNBUFFERED": "1", **environment},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            timeout=DEADLINE_SECONDS,
        )
        return done.returncode, done.stdout.decode(errors="replace").replace(str(folder), "WORK")

    def checkpoints(self):
        return sorted(path.name for path in (self.folder / "checkpoints").iterdir())

    def close(self):
        for start in self._starts:
            start.process.kill()
            start.process.wait()


class Start:
    def __init__(self, job, cwd, environment):
        number = max((int(path.name) for path in (job.folder / "starts").iterdir()), default=0) + 1
        number = max(number, job.spec.get("first_start", 1))
        self.folder = job.folder / "starts" / f"{number:04d}"
        self.working_folder = cwd / "work" / f"{number:04d}"
        self._printed = job.folder / "launcher.log"
        with self._printed.open("ab") as printed:
            command = [job.python, "gpuportal-runner.pyz", "spec.json"]
            self.process = subprocess.Popen(command, cwd=cwd, env=environment, stdout=printed, stderr=printed)

    def wait(self):
        self.status = self.process.wait(DEADLINE_SECONDS)
        return self

    def stop(self, number=signal.SIGTERM):
        """Signal the runner alone, and wait until all of its processes are gone."""
        family = [child.pid for child in psutil.Process(self.process.pid).children(recursive=True)]
        self.process.send_signal(number)
        self.wait()
        wait_for(lambda: all(map(is_gone, family)), "the script's processes to end", 20)
        return self

    def stop_everything(self, number=signal.SIGTERM):
        """Signal every process as Slurm does, the runner last."""
        for child in psutil.Process(self.process.pid).children(recursive=True):
            with contextlib.suppress(psutil.NoSuchProcess):
                child.send_signal(number)
        return self.stop()

    def wait_until(self, condition, what):
        wait_for(lambda: condition() or self.process.poll() is not None, what)
        assert condition(), f"The runner ended before {what}:\n{self.story}"

    def wait_for_log(self, text):
        self.wait_until(lambda: text in self.log, repr(text))

    @property
    def raw_log(self):
        return self._read("log-0.txt")

    @property
    def log(self):
        return self.raw_log.decode(errors="replace").replace(str(self.working_folder), "WORK")

    @property
    def result(self):
        return json.loads(self._read("result.json") or "null")

    @property
    def notices(self):
        return [event["text"] for event in self.events("notice")]

    @property
    def story(self):
        return "\n".join([self.log[-3000:], *self.notices, str(self.result), self._printed.read_text()])

    @property
    def files(self):
        return {file["path"]: file for file in json.loads(self._read("files.json") or '{"files": []}')["files"]}

    def names(self, kind):
        return [event["name"] for event in self.events(kind)]

    def events(self, kind=None):
        events = map(json.loads, self._read("journal-0.jsonl").split(b"\n")[:-1])
        return [event for event in events if kind in (None, event["event"])]

    def positions(self, kind):
        return [event["position"] for event in self.events(kind)]

    def model_files(self):
        """Check that the start succeeded as the portal would, and return what model.tar.gz holds."""
        assert self.status == 0, self.story
        packed = self._read("model.tar.gz")
        assert (self.result["exit_code"], self.result["error"]) == (0, None)
        assert self.result["model"] == {"size": len(packed), "sha256": hashlib.sha256(packed).hexdigest()}
        return self.unpack("model.tar.gz")

    def unpack(self, name):
        with tarfile.open(self.folder / name) as archive:
            return {member.name: archive.extractfile(member).read() for member in archive if member.isfile()}

    def _read(self, name):
        with contextlib.suppress(FileNotFoundError):
            return (self.folder / name).read_bytes()
        return b""
