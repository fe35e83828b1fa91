"""Trains as far as the file `gate` in its job folder allows. It speaks as the Keras hook does, and starts faster.

Even epochs are checkpoints and odd ones standbys. The gate's `end` finishes it.
"""

import json
import os
import sys
import time
from pathlib import Path

gate = Path(os.environ["JOB_FOLDER"]) / "gate"
exchange = Path(f"{Path.cwd()}.runner")
plan = json.loads((exchange / "plan.json").read_text())


def send(event, **fields):
    with (exchange / "events.jsonl").open("a") as events:
        events.write(json.dumps({"event": event, "time": time.time(), **fields}) + "\n")


epoch = 0
if plan["resume"]:
    resumed = Path(plan["resume"][-1])
    epoch = int((resumed / "weights").read_text())
    send("resumed", name=resumed.name, epoch=epoch, position=epoch, size=1)
(gate.parent / "runner").write_text(str(os.getppid()))
print(f"from {epoch}")
while (allowed := gate.read_text().strip() if gate.exists() else "") != "end":
    if allowed.startswith("say "):
        gate.write_text("")
        sys.stdout.write("".join(f"line {number}\n" for number in range(int(allowed[4:]))))
    elif allowed.isdecimal() and epoch < int(allowed):
        epoch += 1
        name, is_due = f"{epoch:06d}-{plan['start']:04d}", epoch % 2 == 0
        folder = exchange / ("staging" if is_due else "standby") / name
        folder.mkdir(parents=True)
        (folder / "weights").write_text(str(epoch))
        if is_due:
            print(f"epoch {epoch}")
            send("staged", name=name, epoch=epoch, position=epoch, needs=[], kind="keras", holds=[])
            # Without chirp the runner now ends this process, and an epoch that got in first would make the log vary.
            while folder.exists() or Path("../../outbox/starts").exists():
                time.sleep(0.05)
        else:
            send("standby", name=name, epoch=epoch, position=epoch, needs=[], kind="keras", holds=[])
            print(f"epoch {epoch}")
    time.sleep(0.05)
Path("trained").write_text(str(epoch))
