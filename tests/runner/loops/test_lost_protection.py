"""A job whose saving stops in mid-run no longer claims to be protected."""


def verdicts(start):
    assert start.status == 0, start.story
    return [(event["level"], event["reason"]) for event in start.events("protection")]


def test_training_in_a_thread_is_declared(toy_job):
    script = """
    import threading
    def train():
        for epoch in range(3):
            model.backward()
    thread = threading.Thread(target=train)
    thread.start(), thread.join()
    """
    assert verdicts(toy_job(script).run()) == [
        ("none", "Training in another thread or process is neither followed nor checkpointed.")
    ]


def test_the_loss_of_a_checkpoint_that_later_ones_need_is_declared(toy_job):
    script = """
    import pathlib, time
    for epoch in range(1):
        model.backward()
    def lose(folder):
        while not folder.exists():
            time.sleep(0.02)
        folder.rename("../../lost")
    lose(pathlib.Path("../../checkpoints/000001-0001"))
    for epoch in range(2):
        model.backward()
    """
    assert verdicts(toy_job(script).run())[-1] == (
        "none",
        "Checkpoint 000001-0001 could not be stored, and every later one of this start needs it.",
    )


def test_a_rank_that_leaves_is_declared_and_the_other_trains_on(toy_job):
    train = """
    import os, toy
    model = toy.Model()
    for epoch in range(5):
        model.backward()
        if epoch == 2 and os.environ["LOCAL_RANK"] == "1":
            os._exit(0)
    print("steps", model.steps)
    """
    launch = """
    import os, subprocess, sys
    ranks = [{**os.environ, "WORLD_SIZE": "2", "RANK": rank, "LOCAL_RANK": rank} for rank in "01"]
    for process in [subprocess.Popen([sys.executable, "rank.py"], env=rank) for rank in ranks]:
        process.wait()
    """
    start = toy_job(launch, files={"rank.py": train}).run()
    assert verdicts(start) == [("exact", ""), ("none", "One of the ranks has left the training, so no more is saved.")]
    assert "steps 5" in start.log
