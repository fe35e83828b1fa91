"""`gpuportal explain`: read any log, with no server."""

import argparse
import contextlib
import json
import math
import sys
import textwrap
from collections.abc import Sequence
from pathlib import Path

from gpuportal.cli import EXPLAIN, saved_logs
from gpuportal.doctor import amounts
from gpuportal.doctor.findings import Finding
from gpuportal.doctor.progress import Progress
from gpuportal.doctor.reading import Reading


def main(words: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(prog="gpuportal explain", description=f"{EXPLAIN.capitalize()}.")
    parser.add_argument("log", metavar="LOG", help="a job's output, an event log or sbatch's errors; - for stdin")
    parser.add_argument("--exit-code", type=int, metavar="N", help="how the job ended; 128+N or -N for signal N")
    parser.add_argument("--json", action="store_true", help="print JSON")
    options = parser.parse_args(words)
    exit_code = options.exit_code if (options.exit_code or 0) >= 0 else 128 - options.exit_code
    reading = Reading()
    try:
        with contextlib.nullcontext(sys.stdin.buffer) if options.log == "-" else Path(options.log).open("rb") as file:
            for chunk in saved_logs.chunks(file):
                reading.feed(chunk)
    except saved_logs.UNREADABLE as error:
        parser.error(f"{options.log} cannot be read: {getattr(error, 'strerror', None) or error}")
    reading.finish()
    progress, findings = reading.progress, reading.findings(exit_code)
    text = _json(progress, findings) if options.json else _prose(progress, findings, exit_code)
    encoding = sys.stdout.encoding or "ascii"
    print(text.encode(encoding, "replace").decode(encoding))


def _json(progress: Progress, findings: list[Finding]) -> str:
    names = ("epoch", "epochs", "step", "steps", "step_seconds", "seconds_left")
    metrics = {name: value if math.isfinite(value) else None for name, value in progress.metrics.items()}
    return json.dumps(
        {
            "progress": {**{name: getattr(progress, name) for name in names}, "metrics": metrics},
            "findings": [
                {name: getattr(finding, name) for name in ("cause", "fatal", "title", "evidence", "advice")}
                for finding in findings
            ],
        },
        indent=2,
    )


def _prose(progress: Progress, findings: list[Finding], exit_code: int | None) -> str:
    parts = [
        f"{name} {done:,}" + (f" of {whole:,}" if whole else "")
        for name, done, whole in (("epoch", progress.epoch, progress.epochs), ("step", progress.step, progress.steps))
        if done is not None
    ]
    if progress.step_seconds:
        parts.append(f"{amounts.seconds(progress.step_seconds)} a step")
    if progress.seconds_left and exit_code is None:
        parts.append(f"about {amounts.span(progress.seconds_left)} left")
    lines = [f"Progress: {', '.join(parts) or 'none found'}"]
    if progress.metrics:
        lines.append("Metrics: " + ", ".join(f"{name} {value:.4g}" for name, value in progress.metrics.items()))
    for finding in findings:
        lines += ["", f"{finding.title} [{finding.cause}{', fatal' * finding.fatal}]"]
        lines += [textwrap.indent(finding.evidence, "  | "), textwrap.indent(textwrap.fill(finding.advice, 100), "  ")]
    if not findings:
        lines += ["", "No known cause was found. Read the log's last lines." if exit_code else "No problem was found."]
    return "\n".join(lines)
