"""Add one link to a hash chain, save, and exit 85. Arguments: NAME SECONDS CHECKPOINT_MB MODEL_MB EXIT_CODE."""

import hashlib
import random
import sys
from pathlib import Path

import witness

STEPS = 1000


def main(revision):
    name, seconds, checkpoint_mb, model_mb, exit_code = sys.argv[1], *map(int, sys.argv[2:])
    step, link = _restore(name, checkpoint_mb)
    witness.note("step", step=step, revision=revision)
    print("step", step)
    witness.work(seconds)
    if revision < int(witness.order("revision") or 0):
        raise RuntimeError(f"revision {revision} has a bug")

    last = STEPS if witness.order("finish") is not None else step + 1
    for _ in range(step, last):
        link = hashlib.sha256(link).digest()
    if last < STEPS:
        witness.save("ballast", _ballast(link, last, checkpoint_mb))
        witness.save("state", b"%d %s" % (last, link.hex().encode()))
        sys.exit(85)
    witness.save("weights", random.Random(link).randbytes(model_mb << 20))
    witness.save("answer", link.hex().encode())
    print("answer", link.hex())
    sys.exit(exit_code)


def _restore(name, checkpoint_mb):
    if not Path("state").exists():
        return 0, name.encode()
    try:
        count, text = Path("state").read_text().split()
        step, link = int(count), bytes.fromhex(text)
        if Path("ballast").read_bytes() != _ballast(link, step, checkpoint_mb):
            raise ValueError(f"the ballast is not that of step {step}")
    except (OSError, ValueError) as error:
        witness.note("garbled", error=str(error))
        raise
    return step, link


def _ballast(link, step, megabytes):
    """Large at every other step only, which halves the memory that the soak's disks take."""
    return random.Random(link).randbytes(megabytes << 20 if megabytes and step % 2 else 4096)
