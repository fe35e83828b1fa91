"""Save in one process, restore in a second and a third, each in a working folder of its own."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent


def names_in(file, prefix):
    return re.findall(rf"^def case_({prefix}\w*)", (HERE / "cases" / f"{file}.py").read_text(), re.MULTILINE)


def try_out(file, folder, python=sys.executable, processes=("plain,save", "resume", "again")):
    """The reports of each case, by its name and then by mode."""
    reports = {}
    environment = {**os.environ, "PYTHONPATH": f"{HERE}:{HERE.parents[2]}", "OMP_NUM_THREADS": "1"}
    for number, modes in enumerate(processes):
        work = folder / f"work{number}"
        shutil.copytree(HERE / "cases", work)
        if (folder / "work0" / "runs").exists() and number:
            shutil.copytree(folder / "work0" / "runs", work / "runs")
        command = [python, "-B", "-c", "import driver; driver.main()", file, modes, folder / "checkpoints"]
        subprocess.run(command, cwd=work, env={**environment, "PYTHONHASHSEED": str(number)}, check=True, timeout=300)
        for name, report in json.loads((work / "reports.json").read_text()).items():
            reports.setdefault(name, {}).update(report)
    return reports


def assert_exact(report):
    """Capturing changed nothing, and each resumed run ended as the uninterrupted one."""
    assert "result" in report["plain"], report["plain"]
    for mode in report:
        assert report[mode].get("result") == report["plain"]["result"], (mode, report[mode])
