"""Time the `gpuportal` command from launch to exit. With a login, `status` and `usage` include the portal's answers.

python -m benchmarks.startup
"""

import resource
import statistics
import subprocess
import sys
import time
from pathlib import Path

RUNS = 21
PROGRAM = str(Path(sys.executable).with_name("gpuportal"))
COMMANDS = {
    "python -c pass": [sys.executable, "-c", "pass"],
    **{f"gpuportal {words}": [PROGRAM, *words.split()] for words in ("--help", "submit --help", "status", "usage")},
}


def timed(command: list[str]) -> tuple[float, float]:
    """Seconds on the clock, and on the CPU."""
    began, before = time.perf_counter(), resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(command, check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.perf_counter() - began, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main() -> None:
    for name, command in COMMANDS.items():
        try:
            wall, cpu = zip(*(timed(command) for _ in range(RUNS)), strict=True)
        except subprocess.CalledProcessError as error:
            print(error.stderr.decode().strip())
        else:
            print(f"{name:<26}{statistics.median(wall):.3f} s, of which {statistics.median(cpu):.3f} s on the CPU")


if __name__ == "__main__":
    main()
