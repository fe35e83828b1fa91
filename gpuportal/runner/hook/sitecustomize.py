"""Copied onto the script's PYTHONPATH: installs the hook, removes its own traces, then makes way for the real one.

A shell script may start a Python of any age, so this file keeps to what all of them can parse.
"""

import os
import sys


def _install():  # type: () -> None
    site = os.path.dirname(__file__)  # noqa: PTH120 (pathlib would load a dozen modules)
    sys.path[:] = [entry for entry in sys.path if entry != site]
    inherited = [entry for entry in os.environ.pop("PYTHONPATH", site).split(os.pathsep) if entry != site]
    if inherited:
        os.environ["PYTHONPATH"] = os.pathsep.join(inherited)
    seed = os.environ.pop("GPUPORTAL_SEED", None)
    if seed is None or tuple(sys.version_info) < (3, 7):
        return

    sys.path.insert(0, site + "/runner.pyz")
    try:
        imports = __import__("_gpuportal_runner.hook.imports", fromlist=["install"])
    finally:
        del sys.path[0]
    imports.install(site.rpartition("/")[0], int(seed))


if __name__ == "sitecustomize":
    try:
        _install()
    finally:
        # Where the environment has none, this raises the ImportError that `site` expects and ignores.
        _this = sys.modules.pop("sitecustomize")  # Python 2 empties a module that nothing holds
        __import__("sitecustomize")
