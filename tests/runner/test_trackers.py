"""Weights & Biases keeps its run, and TensorBoard its events, from start to start."""

import re
import signal
import struct

import pytest

pytestmark = [pytest.mark.slow, pytest.mark.full]

OFFLINE = {"WANDB_MODE": "offline", "WANDB_SILENT": "true", "WANDB_ERROR_REPORTING": "false"}
RUNS = """
    import os, sys, wandb

    for options in ({}, {"resume": "allow"}, {"id": "mine"}, {"resume": "never"})[: int(sys.argv[1])]:
        wandb.init(project="p", **options)
        print("run", wandb.run.id)
        wandb.finish()
    if not os.path.exists("again"):
        open("again", "w").close()
        sys.exit(85)
"""
LOGGED = """
    import wandb
    from gpuportal import epochs

    wandb.init(project="p")
    print("run", wandb.run.id)
    seen = []
    for epoch in epochs(4, seen=seen):
        print("epoch", epoch)
        seen.append(epoch)
        wandb.log({"loss": epoch})
"""
TORCH_BOARD = """
    import torch
    from torch.utils.tensorboard import SummaryWriter

    model, writer = torch.nn.Linear(1, 1), SummaryWriter("board", max_queue=1000)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for epoch in range(4):
        print("begin", epoch)
        model(torch.ones(1)).backward()
        optimizer.step()
        writer.add_scalar("epoch_loss", 1.0, epoch)
    writer.close()
"""
KERAS_BOARD = """
    import keras, numpy

    model = keras.Sequential([keras.Input([1]), keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    note = keras.callbacks.LambdaCallback(on_epoch_begin=lambda epoch, logs: print("begin", epoch))
    ones = numpy.ones((4, 1))
    model.fit(ones, ones, epochs=4, verbose=0, callbacks=[note, keras.callbacks.TensorBoard("board")])
"""


def run_ids(start):
    assert start.status == 0, start.story
    return re.findall(r"^run (\w+)$", start.log, re.MULTILINE)


def test_each_init_has_its_own_id_in_all_rounds_unless_the_script_chooses(make_job):
    ids = run_ids(make_job(RUNS, arguments=["4"], identity="1").run(**OFFLINE))
    other = run_ids(make_job(RUNS, arguments=["1"], identity="2").run(**OFFLINE))

    assert ids[:3] == ids[4:7] and ids[2] == "mine"
    assert len({ids[0], ids[1], ids[3], ids[7], other[0]}) == 5


def test_a_run_keeps_its_id_after_a_kill_and_its_folder_harms_nothing(make_job):
    job = make_job(LOGGED)

    first = job.evict("epoch", times=3, checkpoint=2, number=signal.SIGKILL, **OFFLINE)
    last = job.run(**OFFLINE)

    (run,) = run_ids(last)
    assert f"run {run}" in first.log
    assert (last.positions("resumed"), first.notices, last.notices) == ([2], [], [])
    assert len([name for name in last.model_files() if name.endswith(f"run-{run}.wandb")]) == 2


@pytest.mark.parametrize("script", [TORCH_BOARD, KERAS_BOARD], ids=["torch", "keras"])
def test_events_from_before_a_kill_come_back(make_job, script):
    from tensorboard.compat.proto.event_pb2 import Event

    job = make_job(script)
    job.evict("begin", times=3, checkpoint=2, number=signal.SIGKILL)

    files = job.run().model_files()

    events = [Event.FromString(each) for name in files if "tfevents" in name for each in records(files[name])]
    steps = [event.step for event in events for value in event.summary.value if value.tag == "epoch_loss"]
    assert sorted(steps) == [0, 1, 2, 3]


def records(content):
    """Each is its length, a checksum, the event and another checksum."""
    while content:
        (length,) = struct.unpack_from("<Q", content)
        assert len(content) >= length + 16
        yield content[12 : 12 + length]
        content = content[length + 16 :]
