"""Lets a test evict a script at a chosen batch, and for that the script waits until the runner is warned."""

import os
import time
from pathlib import Path


def reach(place):
    print(f"at {place}", flush=True)
    if os.environ.get("WAIT_AT") == place:
        print("[waiting]", flush=True)
        warned, deadline = Path(f"{os.getcwd()}.runner/warned"), time.monotonic() + 120
        while not warned.exists() and time.monotonic() < deadline:
            time.sleep(0.02)
        time.sleep(0.06)  # the hook looks for the warning twenty times a second
