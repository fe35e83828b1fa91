"""Lets a test evict a script at a chosen batch: that one waits for the warning, and the next for the end."""

import os
import signal
import time
from pathlib import Path


def reach(place):
    print(f"at {place}", flush=True)
    if os.environ.pop("HAS_WAITED", None):  # not a global, which the checkpoint would hold
        wait_for("stopping")
        signal.raise_signal(signal.SIGTERM)
    elif os.environ.get("WAIT_AT") == place:
        print("[waiting]", flush=True)
        wait_for("warned")
        time.sleep(0.06)  # the hook looks for the warning twenty times a second
        os.environ["HAS_WAITED"] = "yes"


def wait_for(name):
    news, deadline = Path(f"{os.getcwd()}.runner/{name}"), time.monotonic() + 120
    while not news.exists() and time.monotonic() < deadline:
        time.sleep(0.02)
