"""Jobs of the scripts beside this file, and ways to interrupt them."""

import itertools
import signal
from pathlib import Path

SCRIPTS = Path(__file__).parent / "scripts"
SHARED = {name: SCRIPTS / name for name in ("bits.py", "cue.py")}


def job_of(make_job, script, *arguments, files=None, **spec):
    source = SCRIPTS / script if script.endswith(".py") else script
    return make_job(source, files={**SHARED, **(files or {})}, arguments=list(arguments), **spec)


def results(log):
    return [line for line in log.splitlines() if line.startswith("RESULT")]


def plain_results(job, **environment):
    status, log = job.run_plainly(**environment)
    assert status == 0, log[-3000:]
    assert results(log)
    return results(log)


def warn(job, place, everything=False, **environment):
    """Evict a start while it trains that batch. `everything`: as Slurm does."""
    start = job.start(WAIT_AT=place, **environment)
    start.wait_for_log("[waiting]")
    return start.stop_everything() if everything else start.stop()


def kill(job, place, position, **environment):
    """Kill a start at that batch, once the checkpoint of that position is stored."""
    start = job.start(WAIT_AT=place, **environment)
    start.wait_for_log("[waiting]")
    start.wait_until(lambda: position in start.positions("checkpoint"), f"checkpoint {position}")
    return start.stop(signal.SIGKILL)


def resumed(start):
    return [(event["epoch"], event["step"]) for event in start.events("resumed")]


def levels(start):
    return [level for level, _ in itertools.groupby(event["level"] for event in start.events("protection"))]
