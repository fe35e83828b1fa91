"""A script whose loop is followed sees what plain Python gives it, however it is started."""

import signal
import textwrap

import pytest

from gpuportal import epochs
from tests.runner.keras_checks import lines

LOOKS_AROUND = """
    "The docstring."
    import inspect, multiprocessing, runpy, signal, traceback
    def square(n): return n * n
    if __name__ == "__main__":
        print(__name__, __file__, __spec__, __package__, __cached__, type(__loader__), sys.argv, sys.path, os.getcwd())
        print(list(globals()), runpy.__file__, sys.path_importer_cache.get(__file__), len(sys.path_hooks))
        for e in range(2):
            model.backward()
            traceback.print_stack()
            print(sorted(globals()), signal.getsignal(signal.SIGTERM), inspect.currentframe().f_lineno)
        for method in ("fork", "spawn"):
            with multiprocessing.get_context(method).Pool(1) as pool:
                print(pool.map(square, [2]))
    """

TRAINS = """
    import random, toy
    def main():
        random.seed(1)
        model = toy.Model()
        for e in range(4):
            print("epoch", e)
            model.backward()
        print("RESULT", model)
    if __name__ == "__main__":
        main()
    """


def test_the_script_sees_what_plain_python_gives_it(toy_job):
    job = toy_job(LOOKS_AROUND, arguments=["--rate", "0.1"])
    start = job.run()
    assert ((0, start.log), start.positions("checkpoint")) == (job.run_plainly(), [1, 2])


@pytest.mark.slow
def test_so_it_does_on_python_37(toy_job, python37):
    job = toy_job(LOOKS_AROUND, python=python37)
    start = job.run()
    assert ((0, start.log), start.positions("checkpoint")) == (job.run_plainly(), [1, 2])


@pytest.mark.parametrize(
    ("iterable", "body"),
    [
        ("range(3)", "1 / (1 - e)"),
        ("range(3)", "sys.exit(3)"),
        ("range(3)", "raise SystemExit('no data')"),
        ("range(3)", "raise KeyboardInterrupt"),
        ("(1 / n for n in (1, 0))", "pass"),
        ("3", "pass"),
        ("range(3)", "return"),
    ],
)
def test_a_failure_has_its_plain_words_and_exit_code(toy_job, iterable, body):
    job = toy_job(f"\nfor e in {iterable}:\n    model.backward()\n    {body}\n")
    start, (code, log) = job.run(), job.run_plainly()
    assert (start.result["exit_code"], start.log) == (code if code >= 0 else 128 - code, log)


@pytest.mark.parametrize("mark", ["\ufeff", "# -*- coding: utf-8 -*-\r\n"], ids=["bom", "coding line"])
def test_a_script_from_another_system_is_followed(toy_job, mark):
    job = toy_job("")
    job.write_input("train.py", (mark + "é = 1; import os" + textwrap.dedent(TRAINS).replace("\n", "\r\n")).encode())
    assert job.run().positions("epoch") == [1, 2, 3, 4]


@pytest.mark.parametrize(
    "command",
    [
        "python -m package.fit",
        "python -c 'import package.fit as f; f.main()'",
        "mkdir new && mv package/fit.py toy.py new && cd new && python fit.py",
        "python driver.py",
    ],
    ids=["module", "command", "unpacked", "driver"],
)
def test_protection_survives_the_way_it_is_started(toy_job, command):
    driver = "import subprocess, sys; subprocess.run([sys.executable, '-m', 'package.fit'], check=True)"
    files = {"package/__init__.py": "", "package/fit.py": TRAINS, "driver.py": driver}
    job = toy_job(command, entry="run.sh", interpreter="shell", files=files)
    job.evict("epoch", times=3, checkpoint=2, number=signal.SIGKILL)
    second = job.run()
    assert (second.status, lines(second.log, "epoch")) == (0, ["epoch 2", "epoch 3"]), second.story
    assert lines(second.log, "RESULT") == lines(toy_job(f"\n{textwrap.dedent(TRAINS)}").run_plainly()[1], "RESULT")


def test_a_fault_in_the_hook_is_reported_and_training_goes_on(toy_job):
    job = toy_job(
        """
        import tarfile
        tarfile.open = None
        for e in range(3):
            model.backward()
            open("out", "w").close()
        print("RESULT", model)
        """
    )
    start = job.run()
    assert (start.status, start.log) == job.run_plainly()
    assert "A checkpoint could not be saved (TypeError" in start.notices[0]
    assert start.events("protection")[-1]["level"] == "none"


def test_epochs_is_range_elsewhere():
    assert (epochs(3, model=object()), epochs(1, 9, 2)) == (range(3), range(1, 9, 2))
