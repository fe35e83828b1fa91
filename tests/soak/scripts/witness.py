"""A job's line to the soak: a ledger of what really ran, and the soak's orders. Both lie outside the job folder."""

import errno
import json
import os
import re
import sys
import time
from pathlib import Path

ROOT = Path("/practice/data/soak")


def note(event, **fields):
    line = json.dumps({"event": event, "time": time.time(), **_place(), **fields})
    with (ROOT / f"{sys.argv[1]}.ledger").open("a") as ledger:
        ledger.write(line + "\n")


def order(name):
    """The text of an order, or None if it is not given."""
    try:
        return (ROOT / f"{sys.argv[1]}.{name}").read_text()
    except FileNotFoundError:
        return None


def work(seconds):
    """Sleep, unless told to finish. Told to hog, take that many MB and keep them."""
    deadline, hogged = time.monotonic() + seconds, b""
    while (megabytes := order("hog")) or (time.monotonic() < deadline and order("finish") is None):
        hogged = hogged or b"x" * (int(megabytes or 0) << 20)
        time.sleep(0.25)


def save(name, content):
    """Wait out a full disk, so that a job which fails on one is never the script's fault."""
    while True:
        try:
            Path(f"{name}.new").write_bytes(content)
            return Path(f"{name}.new").replace(name)
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise
            time.sleep(0.25)


def _place():
    if job_id := os.environ.get("SLURM_JOB_ID"):
        place = {"scheduler": "slurm", "id": job_id, "memory_mb": int(os.environ["SLURM_MEM_PER_NODE"])}
        return {**place, "start": f"slurm {job_id} {Path.cwd().name}", "node": os.environ["SLURMD_NODENAME"]}
    ad_file = Path(os.environ["_CONDOR_JOB_AD"])
    ad = dict(re.findall(r"(?m)^(\w+) = (.*)$", ad_file.read_text()))
    place = {"scheduler": "htcondor", "id": ad["ClusterId"], "memory_mb": int(ad["RequestMemory"])}
    chirp = ad_file.with_name(".chirp.config").exists()
    # The scratch folder is named after the starter, which lasts through any number of exits 85.
    return {**place, "start": f"htcondor {ad['ClusterId']} {ad_file.parent.name}", "chirp": chirp}
