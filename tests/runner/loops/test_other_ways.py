"""A script that comes to its calls by another way, or starts other Pythons, is never wrong in silence."""

import signal

from tests.runner.keras_checks import lines, told

CACHES = """
    def train(name, epochs):
        for e in range(epochs):
            print(name, e)
            model.backward()
    if not os.path.exists(f"{sys.argv[1]}/first"):
        train("first", 2)
        open(f"{sys.argv[1]}/first", "w").close()
    for fold in [0, 1]:
        if not os.path.exists(f"{sys.argv[1]}/{fold}"):
            train(f"fold{fold}", 3)
            open(f"{sys.argv[1]}/{fold}", "w").close()
    print("RESULT", model)
    """


def test_calls_that_the_script_skips_are_passed_over(toy_job, tmp_path):
    job = toy_job(CACHES, arguments=[str(tmp_path)])
    job.evict("fold1", times=2, checkpoint=6, number=signal.SIGKILL)
    second = job.run()
    assert lines(second.log, "f") == ["fold1 1", "fold1 2"], second.story
    for marker in tmp_path.iterdir():
        marker.unlink()
    assert lines(second.log, "RESULT") == lines(job.run_plainly()[1], "RESULT")


def test_a_call_without_a_checkpoint_never_gets_that_of_another(toy_job, tmp_path):
    job = toy_job(CACHES, arguments=[str(tmp_path)])
    job.evict("fold0", checkpoint=2, number=signal.SIGKILL)
    second = job.run()
    assert (second.status, len(lines(second.log, "fold"))) == (0, 6), second.story
    told(second, "resumed by itself")
    assert [event["level"] for event in second.events("protection")] == ["inexact"]


def test_repeated_commands_and_pool_workers_draw_numbers_of_their_own(toy_job):
    driver = """
        import multiprocessing, random, subprocess
        def draw(): print(random.random())
        if __name__ == "__main__":
            for _ in range(2):
                worker = multiprocessing.get_context("spawn").Process(target=draw)
                worker.start(), worker.join()
        """
    files = {"draw.py": "import random; print(random.random())", "driver.py": driver}
    script = "python draw.py; python draw.py; python driver.py"
    draws, again = (toy_job(script, entry="run.sh", interpreter="shell", files=files).run().log.split() for _ in "ab")
    assert len(set(draws)) == 4
    assert [one == other for one, other in zip(draws, again, strict=True)] == [True, True, False, False]


def test_without_chirp_a_loop_over_steps_is_not_restarted_at_each(toy_job):
    start = toy_job("\nfor step in range(2000):\n    model.backward()\n").run_without_chirp(most_restarts=1)
    assert (start.status, start.positions("epoch")[-1]) == (0, 2000)
