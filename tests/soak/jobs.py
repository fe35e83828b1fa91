"""One job, as its user handles it through the API and as the machine shows it."""

import contextlib
import json
import threading
import time
from dataclasses import dataclass

import psutil

from tests.soak import judge
from tests.soak.rig import OUTAGE_SECONDS, PortalDown, until
from tests.stack.harness import FINISHED, is_alive

# For the portal to act on a request, with other faults in its way.
PATIENCE_SECONDS = 180


@dataclass(frozen=True)
class Running:
    """A start's processes. `keeper` is its condor_starter or slurmstepd, and `line` its last in the ledger."""

    script: psutil.Process
    keeper: psutil.Process
    line: dict

    def ends(self, seconds=45):
        return bool(until(lambda: not is_alive(self.keeper), seconds))


class Job:
    def __init__(self, rig, workload, fields):
        self.rig = rig
        self.workload = workload
        self.name = workload.name
        self.fields = {**workload.fields, **fields}
        self.story = judge.Story(workload)
        self.reserved = threading.Lock()  # by the one fault or user that acts on it
        self.retired = False
        self.revision = 0
        self._audited = set()

    @property
    def scheduler(self):
        return self.fields["cluster"].removeprefix("practice-")

    def submit(self):
        """A request that got no answer may have been heard, so look for the job before repeating it."""
        deadline = time.monotonic() + OUTAGE_SECONDS
        while (made := self.rig.attempt("POST", "jobs", data=self.fields, files=self.workload.uploads())) is None:
            time.sleep(1)
            listed = self.rig.call("GET", "jobs?limit=1000").json()["items"]
            if found := [job["id"] for job in listed if job["name"] == self.name]:
                self.story.id = found[0]
                return
            if time.monotonic() > deadline:
                raise PortalDown(f"The portal did not take {self.name} for {OUTAGE_SECONDS} s.")
        assert made.ok, made.text
        self.story.id = made.json()["id"]

    def get(self, route=""):
        return self.rig.call("GET", f"jobs/{self.story.id}{route}")

    def post(self, action, **options):
        """Whether it was taken. A 409 may also mean that an earlier try, whose answer was lost, was."""
        response = self.rig.call("POST", f"jobs/{self.story.id}/{action}", **options)
        assert response.ok or response.status_code == 409, f"{action} of job {self.story.id}: {response.text}"
        return response.ok

    def reaches(self, state, stale=None):
        """The job as shown, once in that state. None if it ends otherwise, or never gets there.

        A reason that contains `stale` is left from an earlier fault, and is waited out.
        """

        def settled():
            shown = self.get().json()
            is_there = shown["state"] == state and not (stale and stale in shown["reason"])
            return shown if is_there or shown["state"] in FINISHED else None

        if (shown := until(settled, PATIENCE_SECONDS, 0.5)) is None:
            self.complain(judge.WRONG, f"It did not become {state} within {PATIENCE_SECONDS} s.")
        return shown if shown and shown["state"] == state else None

    def resume(self, state, uploads=None, shows=None, **changes):
        """`shows` is what the ledger must say of every later start."""
        self.story.changes.append((time.time(), shows or {}))
        before = len(self.get("/events").json())
        self.post("resume", **({"data": changes, "files": uploads} if uploads else {"json": changes}))
        self.fields |= changes
        # Not the job's state, which may be the same again by the time it is read.
        if not until(lambda: any(event["state"] for event in self.get("/events").json()[before:]), PATIENCE_SECONDS):
            self.complain(judge.WRONG, f"It stayed {state} after a resume.")

    def complain(self, count, text):
        if (count, text) not in self.story.seen:
            self.story.seen.append((count, text))

    def order(self, name, text=""):
        """Tell the script something. None takes the order back."""
        path = self.rig.witness / f"{self.name}.{name}"
        if text is None:
            path.unlink(missing_ok=True)
        else:
            path.write_text(str(text))

    def retire(self):
        self.retired = True
        self.order("finish")

    def ledger(self):
        with contextlib.suppress(FileNotFoundError):
            return list(map(json.loads, (self.rig.witness / f"{self.name}.ledger").read_text().split("\n")[:-1]))
        return []

    def last_step(self):
        return next((line for line in reversed(self.ledger()) if line["event"] == "step"), None)

    def next_start(self, running, seconds=90):
        """The first ledger line of the start after this one."""
        known = {line["start"] for line in self.ledger() if line["time"] <= running.line["time"]}
        return until(lambda: next((line for line in self.ledger() if line["start"] not in known), None), seconds)

    def running(self):
        """None unless its script runs now, in one start only."""
        if (line := self.last_step()) is None or time.time() - line["time"] > 10:
            return None
        found = {}
        for script in self.rig.processes(self.name):
            with contextlib.suppress(psutil.Error):
                keepers = [above for above in script.parents() if above.name() in ("condor_starter", "slurmstepd")]
                # One that has not written to the ledger yet may belong to a later start than the last line does.
                if keepers and not script.children() and script.create_time() < line["time"]:
                    found[keepers[0].pid] = Running(script, keepers[0], line)
        return next(iter(found.values())) if len(found) == 1 else None

    def audit(self, final=False):
        """Download and check the newest artifact that has not been, or finally all of them again."""
        listed = self.get("/artifacts").json()
        unseen = [artifact for artifact in listed if artifact["sha256"] not in self._audited]
        for artifact in listed if final else unseen[:1]:
            name = artifact["name"]
            download = self.rig.attempt("GET", f"jobs/{self.story.id}/artifacts/{name}")
            if download is None or not download.ok:
                # Before the end, it may just have been pruned or the web process killed.
                if final and artifact in self.get("/artifacts").json():
                    self.complain(judge.CORRUPT, f"{name} is listed, but cannot be downloaded.")
                continue
            self._audited.add(artifact["sha256"])
            if fault := judge.artifact_fault(artifact, download.content):
                self.complain(judge.CORRUPT, f"{name} {fault}.")
            if artifact["kind"] == "model" and final:
                self.story.model = download.content

    @property
    def downloads(self):
        return len(self._audited)

    def gather(self):
        """Complete its story with the portal's last word."""
        if self.story.id and (shown := self.get()).ok:
            self.story.shown = shown.json()
            self.story.events = self.get("/events").json()
            self.story.log = self.get("/log").text
            self.audit(final=True)
