"""Jobs and sweeps in words."""

import shlex

from gpuportal.cli.client import screen
from gpuportal.cli.client.portal import Json
from gpuportal.doctor import amounts

FINISHED = ("succeeded", "failed", "cancelled")


def state(job: Json) -> str:
    if job["state"] in FINISHED or not (job["cancel_requested"] or job["pause_requested"]):
        return str(job["state"])
    return "cancelling" if job["cancel_requested"] else "pausing"


def progress(job: Json) -> str:
    parts = [
        f"{unit} {job[unit]:,}" + (f"/{job[f'{unit}s']:,}" if job[f"{unit}s"] else "")
        for unit in ("epoch", "step")
        if job[unit] is not None
    ]
    return ", ".join(parts + ([f"{amounts.span(job['seconds_left'])} left"] if job["seconds_left"] else []))


def headline(job: Json) -> str:
    why = job["connection_problem"] or job["reason"]
    return screen.plain(f"Job {job['id']}: {state(job)}. {why}".strip())


def tally(sweep: Json) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in sweep["states"].items() if count) or "no jobs"


def is_blocked(sweep: Json) -> bool:
    """Held jobs fill its cap, so those that wait cannot go on without a person."""
    return bool(sweep["states"].get("waiting") and sweep["states"].get("held", 0) >= sweep["at_once"])


def sweep_headline(sweep: Json) -> str:
    advice = f" Held jobs fill its cap. See “gpuportal status --sweep {sweep['id']} --state held”."
    return screen.plain(f"Sweep {sweep['id']}: {tally(sweep)}.{advice * is_blocked(sweep)}")


def findings(job: Json) -> str:
    """Each with its advice."""
    return "\n".join(
        f"{screen.plain(finding.get('title') or finding['cause'])}\n  {screen.plain(finding['advice'])}"
        for finding in job["findings"]
    )


def show_job(job: Json, url: str) -> None:
    metrics = (f"{name} {'not finite' if value is None else f'{value:.4g}'}" for name, value in job["metrics"].items())
    saved = job["checkpoint_epoch"] is not None and f"after epoch {job['checkpoint_epoch']}"
    rows = {
        "Job": f"{job['id']} {job['name']}",
        "State": state(job),
        "Reason": job["reason"],
        "Connection": job["connection_problem"],
        "Exit code": "" if job["exit_code"] is None else str(job["exit_code"]),
        "Trial": job["trial"] and job["trial"]["summary"],
        "Progress": progress(job),
        "Metrics": ", ".join(metrics),
        "Checkpoint": saved
        and saved + (f", batch {job['checkpoint_step']} of the next" * bool(job["checkpoint_step"])),
        "Runs": shlex.join([*(job["command"] or [job["entry"]]), *job["arguments"]]),
        "Cluster": f"{job['cluster']} ({', '.join(job['pools'])})" + (f", on {job['node']}" * bool(job["node"])),
        "Asks for": f"{amounts.counted(job['gpus'], 'GPU')}, {amounts.counted(job['cpus'], 'CPU')}, "
        + amounts.megabytes(job["memory_mb"])
        + (f", on each of {job['nodes']} nodes" * (job["nodes"] > 1)),
        "Owner": job["owner"],
        "Group": job["group"],
        "Sweep": job["sweep"],
        "Starts": job["starts"],
        "Created": screen.moment(job["created"]),
        "Finished": screen.moment(job["finished"]),
        "Page": f"{url}/jobs/{job['id']}",
    }
    screen.table((label, value) for label, value in rows.items() if value)
    if job["findings"]:
        screen.show(f"\n{findings(job)}")


def show_jobs(jobs: list[Json]) -> None:
    columns = {
        "ID": [job["id"] for job in jobs],
        "STATE": [state(job) for job in jobs],
        "OWNER": [job["owner"] for job in jobs],
        "SWEEP": [job["sweep"] for job in jobs],
        "CLUSTER": [job["cluster"] for job in jobs],
        "PROGRESS": [progress(job) or None for job in jobs],
        "CREATED": [screen.moment(job["created"]) for job in jobs],
        "NAME": [job["name"] for job in jobs],
    }
    for name in ("OWNER", "SWEEP"):
        if len(set(columns[name])) == 1:
            del columns[name]
    screen.table([list(columns), *zip(*columns.values(), strict=True)], right=[0])


def show_sweep(sweep: Json, url: str) -> None:
    screen.table(
        [
            ("Sweep", f"{sweep['id']} {sweep['name']}"),
            ("Owner", sweep["owner"]),
            ("Jobs", tally(sweep)),
            ("At once", sweep["at_once"]),
            ("Page", f"{url}/sweeps/{sweep['id']}"),
        ]
    )
