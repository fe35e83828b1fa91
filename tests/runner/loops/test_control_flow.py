"""However a loop is written and left, a resumed script ends as an uninterrupted one does."""

import signal

import pytest

from tests.runner.keras_checks import correct, lines, told
from tests.runner.loops.conftest import PREAMBLE

FOR = """
    best = -1
    log = open("log.txt", "w")
    for e in range(1, 7):
        print("epoch", e)
        model.backward()
        best = max(best, model.weight)
        print(e, model, file=log)
    log.close()
    print("RESULT", model, best, e, open("log.txt").read().split())
    """

EXITS = """
    def returns():
        for i in range(5):
            model.backward()
            if i == 9:
                return "never"
            if i == 1:
                return "early", i, model.weight
        return "late"

    def breaks(at):
        for i in range(2):
            model.backward()
            if i == at:
                break
        else:
            model.steps += 100
        return i

    def counts():
        iter = 0
        while iter < 2:
            model.backward()
            iter += 1
        return iter

    results = [returns(), breaks(0), breaks(5), counts()]
    for n, rate in enumerate([3, 4, 5]):
        print("epoch", n)
        model.backward(rate)
    print("RESULT", results, model)
    """

UNWINDS = """
    import contextlib
    @contextlib.contextmanager
    def muted():
        model.steps += 1000
        yield
        model.weight += 1

    def leaves(how):
        for i in range(3):
            model.backward()
            try:
                with muted():
                    if (i, how) == (1, "plainly"):
                        return i, float(model.steps)
                    if (i, how) == (1, "drawing"):
                        return random.random()
                    if (i, how) == (1, "raising"):
                        raise StopIteration
            finally:
                model.weight *= 2

    results = [leaves("plainly"), leaves("drawing")]
    with contextlib.suppress(StopIteration):
        leaves("raising")
    for n in range(4):
        print("epoch", n)
        model.backward()
    print("RESULT", results, model)
    """

INDIRECT = """
    class Trainer:
        def __call__(self):
            for batch in [1, 2]:
                model.backward(batch)

    def fit(train_fn):
        for epoch in range(5):
            print("epoch", epoch)
            train_fn()

    fit(Trainer())
    print("RESULT", model)
    """

BAR = """
    from tqdm import tqdm
    with tqdm(total=6, file=open(os.devnull, "w")) as bar:
        while bar.n < 6:
            print("epoch", bar.n)
            inner = tqdm(total=1, disable=True)
            model.backward()
            bar.update()
    print("RESULT", model, bool(inner is bar))
    """

WHILE = """
    def main():
        step = 0
        while True:
            print("epoch", step)
            model.backward()
            step += 1
            if step == 6:
                break
        print("RESULT", model, step)
    main()
    """

ONE_PASS = """
    def batches():
        yield from random.sample(range(9), 6)
    for batch in batches():
        print("epoch")
        model.backward(batch)
    print("RESULT", model)
    """

NAMED = """
    from gpuportal import epochs
    best = 0
    for fold in range(2):
        for e in epochs(5, model=model, best=best):
            print("epoch", e)
            model.backward()
            best += model.weight
            if (fold, e) == (0, 1):
                break
    print("RESULT", model, best)
    """


@pytest.mark.parametrize(
    ("script", "times", "position"),
    [
        (FOR, 4, 3),
        (EXITS, 3, 10),
        (WHILE, 4, 3),
        (ONE_PASS, 4, 3),
        (NAMED, 5, 4),
        (UNWINDS, 3, 6),
        (INDIRECT, 4, 3),
        (BAR, 4, 3),
    ],
    ids=["for", "exits", "while", "one pass", "named", "unwinds", "indirect", "bar"],
)
def test_a_killed_loop_ends_as_under_plain_python(toy_job, script, times, position):
    job = toy_job(script)
    plain = job.run_plainly()[1]
    first = job.evict("epoch", times=times, checkpoint=position, number=signal.SIGKILL)
    second = job.run()
    assert lines(second.log, "RESULT") == lines(plain, "RESULT") != [], second.story
    assert lines(second.log, "epoch") == lines(plain, "epoch")[times - 1 :]
    assert second.positions("resumed") == [position]
    assert [event["level"] for event in first.events("protection")][-1] == "exact"


@pytest.mark.slow
@pytest.mark.parametrize("script", [EXITS, NAMED], ids=["exits", "named"])
def test_on_python_37_which_has_no_gpuportal(toy_job, python37, script):
    expected = toy_job(script).run_plainly()[1]
    job = toy_job(script, python=python37, checkpoint_epochs=100)
    first = job.start(hold_at=("epoch", 2))
    first.wait_for_log("[held]")
    first.stop()
    second = job.run()
    assert (lines(second.log, "RESULT"), len(second.events("resumed"))) == (lines(expected, "RESULT"), 1), second.story


def test_progress_metrics_and_what_a_checkpoint_holds_are_reported(toy_job):
    start = toy_job(FOR.replace("best", "val_loss"), checkpoint_epochs=4).run()
    assert [(event["epoch"], event["epochs"]) for event in start.events("epoch")] == [(n, 6) for n in range(1, 7)]
    assert start.events("epoch")[-1]["metrics"] == {"val_loss": float(lines(start.log, "RESULT")[0].split()[3])}
    assert [(event["kind"], event["epoch"]) for event in start.events("checkpoint")] == [("loop", 4), ("loop", 6)]
    holds = " ".join(start.events("checkpoint")[0]["holds"])
    assert [word for word in ("model", "val_loss", "random", "1 file") if word not in holds] == []


def test_a_loop_over_many_steps_is_not_saved_at_each_but_at_a_warning(toy_job):
    job = toy_job(
        """
        for step in range(10**9):
            model.backward()
            if step == 20_000:
                print("far", model)
            if "END" in os.environ and step > 20_000:
                break
        """
    )
    first = job.start()
    first.wait_for_log("far")
    first.stop_everything()
    assert first.positions("checkpoint")[-1] > 20_000
    assert len(first.events("checkpoint")) < 200
    assert job.run(END="1").positions("resumed") == first.positions("checkpoint")[-1:]


def test_a_script_that_resumes_by_itself_is_not_resumed_twice(toy_job, tmp_path):
    job = toy_job(
        """
        first = model.steps = int(open(sys.argv[1]).read()) if os.path.exists(sys.argv[1]) else 0
        for e in range(first, 6):
            print("epoch", e)
            model.backward()
            with open(sys.argv[1], "w") as own: own.write(str(e + 1))
        print("RESULT", model.steps)
        """,
        arguments=[str(tmp_path / "own")],
        checkpoint_epochs=2,
    )
    job.evict("epoch", times=4, checkpoint=2, number=signal.SIGKILL)
    second = job.run()
    assert (second.status, second.log) == (0, "epoch 3\nepoch 4\nepoch 5\nRESULT 6\n"), second.story
    told(second, "resumed by itself")


def test_a_stage_that_the_script_leaves_out_does_not_finish_the_next(toy_job, tmp_path):
    job = toy_job(
        """
        def train(name):
            for e in range(3):
                print(name, e)
                model.backward()
        if not os.path.exists(sys.argv[1]):
            train("first")
            open(sys.argv[1], "w").close()
        train("second")
        """,
        arguments=[str(tmp_path / "pretrained")],
    )
    job.evict("second", checkpoint=3, number=signal.SIGKILL)
    second = job.run()
    assert (second.status, second.log) == (0, "second 0\nsecond 1\nsecond 2\n"), second.story
    told(second, "resumed by itself")
    assert second.events("protection")[-1]["method"] == "own"


def test_a_loop_that_exits_85_goes_on_after_a_kill_between_two_exits(toy_job):
    job = toy_job(
        """
        import pickle
        first = 0
        if os.path.exists("own"):
            first, model, state = pickle.load(open("own", "rb"))
            random.setstate(state)
        for e in range(first, 9):
            print(f"epoch {e}")
            model.backward()
            if e in (2, 5):
                with open("own", "wb") as own: pickle.dump((e + 1, model, random.getstate()), own)
                sys.exit(85)
        print("RESULT", model)
        """
    )
    expected = lines(toy_job(job.script.replace(PREAMBLE, "").replace("(2, 5)", "()")).run_plainly()[1], "RESULT")
    first = job.start(hold_at=("epoch 4", 1))
    first.wait_for_log("[held]")
    first.stop()
    second = job.run()
    assert lines(second.log, "RESULT") == expected != [], second.story
    assert lines(second.log, "epoch")[0] == "epoch 4"


def test_what_a_scripts_own_handler_has_cut_short_is_not_saved(toy_job):
    job = toy_job(
        """
        import signal, time
        stop = []
        signal.signal(signal.SIGTERM, lambda *_: stop.append(1))
        for e in range(5):
            if stop: break
            for batch in range(3):
                model.backward()
                if (e, batch) == (2, 1) and "PAUSE" in os.environ:
                    print("paused")
                    while not stop: time.sleep(0.01)
                if stop: break
        print("RESULT", model)
        """
    )
    first = job.start(PAUSE="1")
    first.wait_for_log("paused")
    assert (first.stop_everything().positions("checkpoint"), first.result) == ([1, 2], None)
    assert lines(job.run().log, "RESULT") == lines(job.run_plainly()[1], "RESULT")


def test_a_corrected_script_skips_its_finished_loop_or_trains_more_epochs(toy_job):
    job = toy_job(FOR + "1 / 0", code="a")
    assert job.run().result["exit_code"] == 1
    correct(job, "b", job.script, ("1 / 0", "2 / 0"))
    second = job.run()
    assert (lines(second.log, "epoch"), len(lines(second.log, "RESULT"))) == ([], 1), second.story
    correct(job, "c", job.script, ("1 / 0", ""), ("(1, 7)", "(1, 9)"))
    third = job.run()
    assert (third.status, lines(third.log, "epoch")) == (0, ["epoch 7", "epoch 8"]), third.story
    assert lines(third.log, "RESULT") == lines(job.run_plainly()[1], "RESULT")


def test_state_that_cannot_be_saved_is_declared_at_the_first_epoch_with_the_way_out(toy_job):
    job = toy_job(
        """
        def endless():
            while True: yield random.random(); yield 1
        feed, count = endless(), 4
        for i in range(count):
            print("epoch", i)
            model.backward(next(feed))
        print("RESULT", model)
        """,
        checkpoint_epochs=3,
    )
    first = job.start(hold_at=("epoch", 2))
    first.wait_until(lambda: "none" in [event["level"] for event in first.events("protection")], "the verdict")
    verdict = first.stop().events("protection")[-1]
    assert ("feed" in verdict["reason"], verdict["place"]) == (True, "train.py:5")
    assert verdict["advice"][0] == "from gpuportal import epochs"
    assert verdict["advice"][1].startswith("for i in epochs(count, model=model")
    assert (job.checkpoints(), job.run().log) == ([], job.run_plainly()[1])
