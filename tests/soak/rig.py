"""The soak's own portal, with its disks, its processes and a shell on its login node."""

import contextlib
import subprocess
import time

import psutil
import requests

from gpuportal.practice import sandbox, tools
from gpuportal.practice.plan import Plan
from tests.soak import disks
from tests.stack.harness import Portal, is_alive

# SUBMIT_SETTLE must outlast the longest stop of a scheduler, as it must at a real site.
_WAITS = {
    **{"FOLLOW": 2, "LEASE": 6, "RETRY": 1, "LOGIN_RETRY": 5},
    **{"SUBMIT_SETTLE": 30, "RESULT_SETTLE": 10, "MISSING": 30, "KEEP_FOLDER": 5},
}
_HTCONDOR = "JOB_DEFAULT_LEASE_DURATION = 40\nMASTER_BACKOFF_CONSTANT = 2\nENABLE_CHIRP = {}\n"
OUTAGE_SECONDS = 180


class PortalDown(Exception):
    pass


def until(condition, seconds, pause=0.2):
    """The condition's first true value, or None."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            return None
        time.sleep(pause)
    return value


class Rig:
    def __init__(self, folder, accounting):
        variables = {f"GPUPORTAL_{name}_SECONDS": str(seconds) for name, seconds in _WAITS.items()}
        self.portal = Portal(folder, GPUPORTAL_PRACTICE_ACCOUNTING=str(int(accounting)), **variables)
        self.portal_disk = disks.Disk(self.portal.home)
        self._practice = folder / "practice"
        disks.bind(self._practice, self.portal.home / "practice")
        self._sandbox = self.portal.home / "practice" / "sandbox"
        self.data = self._sandbox / "data"
        self.cluster_disk = disks.Disk(self.data / "jobs")
        self.witness = self.data / "soak"
        for made in (self.witness, self.data / "htcondor"):
            made.mkdir()
        self.configure_chirp(True)

    def start(self):
        self.portal.start()
        if not (plan_file := self._sandbox / "etc" / "plan.json").exists():
            raise PortalDown(f"The soak needs the practice clusters in their sandbox.\n{self.portal.output}")
        self._token = self.portal.client("soak").token
        # Not through sshd, so that cutting every SSH session cuts only the portal's.
        self._plan = Plan.from_json(plan_file.read_text())
        found = tools.cluster_tools()
        self._enter = sandbox.command(found.access / "bin/bwrap", self._plan, self._sandbox, vars(found).values(), ())
        # So that a finished job can vanish from squeue while the portal is away.
        self.sh("echo MinJobAge=10 >> /practice/tmp/slurm/extra.conf && scontrol reconfigure")

    def keep(self):
        """Leave the home as an ordinary one. Call once the portal has stopped."""
        self.cluster_disk.keep()
        disks.unmount(self.portal.home / "practice")
        self.portal_disk.keep()
        self._practice.replace(self.portal.home / "practice")

    def discard(self):
        disks.unmount(self.portal.home)

    def configure_chirp(self, on):
        self.chirp = on
        draft = self.data / "htcondor" / "extra.new"
        draft.write_text(_HTCONDOR.format(on))
        draft.replace(draft.with_suffix(".conf"))

    def sh(self, script):
        """What a script prints on the login node, or None if it fails."""
        argv = [*self._enter, "--die-with-parent", "/bin/sh", "-c", script]
        with contextlib.suppress(subprocess.TimeoutExpired):
            done = subprocess.run(argv, env=self._plan.environment(), capture_output=True, text=True, timeout=60)
            return done.stdout if done.returncode == 0 else None
        return None

    def processes(self, *words):
        """The portal's descendants that have all these words as their name or among their arguments."""
        found = []
        self._check_alive()
        for process in self.portal.family():
            with contextlib.suppress(psutil.Error):
                if {*words} <= {process.name(), *process.cmdline()} and is_alive(process):
                    found.append(process)
        return found

    def attempt(self, method, route, **options):
        """The answer to one request. None if the portal is away or cannot serve it."""
        self._check_alive()
        url, headers = f"{self.portal.url}/api/v1/{route}", {"Authorization": f"Bearer {self._token}"}
        with contextlib.suppress(requests.RequestException):
            response = requests.request(method, url, headers=headers, timeout=90, **options)
            return response if response.status_code < 500 and response.status_code != 429 else None
        return None

    def call(self, method, route, **options):
        """Repeat a request until it is answered."""
        deadline = time.monotonic() + OUTAGE_SECONDS
        while (response := self.attempt(method, route, **options)) is None:
            if time.monotonic() > deadline:
                raise PortalDown(f"The portal did not answer {method} {route} for {OUTAGE_SECONDS} s.")
            time.sleep(0.5)
        return response

    def _check_alive(self):
        if self.portal.process.poll() is not None:
            raise PortalDown(f"The portal exited:\n{self.portal.output[-2000:]}")


def send(processes, number):
    """Signal processes that Rig.processes found, or their kin in the sandbox. Returns how many were still there."""
    reached = 0
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.send_signal(number)
            reached += 1
    return reached
