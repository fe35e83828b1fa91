"""Put random faults into jobs on both practice schedulers, and count what is lost. See docs/soak.md."""

import argparse
import os
import secrets
import shutil
import signal
import sys
import tempfile
import time
from pathlib import Path

from gpuportal.practice import PracticeError, tools
from tests.soak import disks, plan
from tests.soak.report import report
from tests.soak.rig import PortalDown, Rig
from tests.soak.soak import Soak


def main():
    options = _options()
    # Slurm's records are in the machine's own time zone.
    os.environ.pop("TZ", None)
    time.tzset()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    tools.install_redis(print)
    tools.install_clusters(print, options.accounting)
    try:
        disks.enter_namespace()
    except OSError as error:
        sys.exit(f"The soak mounts its own disks ({error.strerror}). Allow user namespaces, or run it as root.")

    folder = Path(tempfile.mkdtemp(prefix="gpuportal-soak-", dir=options.under)).resolve()
    print(f"Seed {options.seed}. Starting a portal in {folder}", flush=True)
    rig, passed = Rig(folder, options.accounting), False
    try:
        rig.start()
        soak = Soak(rig, options)
        soak.run()
        passed = report(soak)
    finally:
        rig.portal.stop()
        if passed:
            rig.discard()
            shutil.rmtree(folder)
        else:
            rig.keep()
            print(f"\nThe portal's home is kept in {rig.portal.home}")
    return 0 if passed else 1


def _options():
    parser = argparse.ArgumentParser(prog="scripts/soak", description=__doc__)
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6), help="default: a new one")
    parser.add_argument("--jobs", type=_positive, default=40, help="at least this many (40)")
    parser.add_argument("--faults", type=_positive, default=200, help="how many must take effect (200)")
    parser.add_argument("--accounting", action="store_true", help="give Slurm a slurmdbd")
    parser.add_argument("--kinds", type=_kinds, default=plan.KINDS, help="only these, separated by commas")
    parser.add_argument("--deadline", type=_positive, default=300, help="seconds to end in, after the last fault (300)")
    parser.add_argument("--under", type=Path, help="an existing folder to make the home in")
    return parser.parse_args()


def _positive(text):
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number above 0")
    return int(text)


def _kinds(text):
    known, names = {kind.name: kind for kind in plan.KINDS}, dict.fromkeys(map(str.strip, text.split(",")))
    if unknown := [name for name in names if name not in known]:
        raise argparse.ArgumentTypeError(f"there is no {unknown[0]!r}. Choose from: {', '.join(known)}")
    return [known[name] for name in names]


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (PracticeError, PortalDown) as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(130)
