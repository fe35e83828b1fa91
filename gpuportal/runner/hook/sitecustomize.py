"""Copied onto the script's PYTHONPATH: installs the hook, removes its own traces, then makes way for the real one."""

from __future__ import annotations

import os
import sys


def _install() -> None:
    site = os.path.dirname(__file__)  # noqa: PTH120 (pathlib would load a dozen modules)
    sys.path[:] = [entry for entry in sys.path if entry != site]
    inherited = os.environ.pop("PYTHONPATH").partition(os.pathsep)[2]
    if inherited:
        os.environ["PYTHONPATH"] = inherited

    sys.path.insert(0, f"{site}/runner.pyz")
    try:
        imports = __import__("_gpuportal_runner.hook.imports", fromlist=["install"])
    finally:
        del sys.path[0]
    imports.install(site.rpartition("/")[0], int(os.environ.pop("GPUPORTAL_SEED")))


if __name__ == "sitecustomize":
    try:
        _install()
    finally:
        # Where the environment has none, this raises the ImportError that `site` expects and ignores.
        del sys.modules["sitecustomize"]
        __import__("sitecustomize")
