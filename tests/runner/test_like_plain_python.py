"""A script cannot tell the runner from `python script.py ARGS`."""

import json

import pytest

AWKWARD = ["", "two words", "$(touch x)", "`id`", "a'b\"c", "one\ntwo", "%j", "*", "é,ü", "--", "-c", "\\", "<script>"]


def test_the_script_sees_what_plain_python_gives_it(make_job):
    job = make_job(
        """
        import os, signal, sys
        import sibling, tools.nested
        print(__name__, __file__, __spec__, __package__, sys.argv, sys.path, os.getcwd(), sep="\\n")
        print(sorted(globals()), sibling.__file__, tools.nested.VALUE, open("data.csv").read(), sys.stdin.read())
        print([name for name in os.environ if "GPUPORTAL_SEED" in name], os.environ.get("PYTHONPATH"))
        print([signal.getsignal(number) for number in (signal.SIGTERM, signal.SIGINT, signal.SIGUSR1, signal.SIGHUP)])
        print(sorted(os.listdir("/proc/self/fd")))
        """,
        files={"sibling.py": "", "tools/nested.py": "VALUE = 3", "data.csv": "1,2"},
        arguments=["--rate", "0.1"],
    )
    assert (0, job.run().log) == job.run_plainly()


def test_awkward_arguments_stay_text(make_job):
    start = make_job("import json, sys; print(json.dumps(sys.argv[1:]))", arguments=AWKWARD).run()
    assert json.loads(start.log) == AWKWARD
    assert start.model_files() == {}


@pytest.mark.parametrize("entry", ["my model, v2 é.py", "-train.py", "-c", "src/train.py", "$(x) 'a' %j.py"])
def test_an_awkward_name_runs_in_the_c_locale(make_job, entry):
    job = make_job("import sys; print(open(sys.argv[0]).read()[:6], sys.argv[1])", entry=entry, arguments=["é"])
    assert job.run(LC_ALL="C").log == "import é\n"


@pytest.mark.parametrize(
    "source",
    [
        "if True:\r\n    print('é')\r\n".encode(),
        "\ufeff#!/usr/bin/env python\r\nprint('é')\r\n".encode(),
        "# -*- coding: latin-1 -*-\nprint('é')\n".encode("latin-1"),
    ],
    ids=["crlf", "bom", "coding line"],
)
def test_a_script_from_another_system_runs(make_job, source):
    assert make_job(source).run().log == "é\n"


@pytest.mark.parametrize(
    "script",
    ["def train():\n    1 / 0\ntrain()", "print(", "import absent", "raise SystemExit('no data')", "exit(3)"],
    ids=["exception", "syntax", "import", "message", "code"],
)
def test_a_failure_has_its_plain_words_and_exit_code(make_job, script):
    job = make_job(script)
    start = job.run()
    assert (start.result["exit_code"], start.log) == job.run_plainly()
    assert (start.status, start.result["model"]) == (1, None)


def test_the_users_modules_may_have_the_names_of_standard_ones(make_job):
    names = ["random", "json", "signal", "tarfile", "typing", "hashlib", "pathlib", "inspect", "htchirp"]
    script = f"for name in {names}: print(getattr(__import__(name), 'MINE', False))"
    job = make_job(script, files={f"{name}.py": "MINE = True" for name in names})
    assert (0, job.run().log) == job.run_plainly()


def test_the_environments_own_sitecustomize_and_path_are_kept(make_job, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("print('site')")
    job = make_job("import os, sitecustomize, sys; print(sys.path, os.environ['PYTHONPATH'], sitecustomize.__file__)")
    assert (0, job.run(PYTHONPATH=str(tmp_path)).log) == job.run_plainly(PYTHONPATH=str(tmp_path))


def test_subprocesses_and_worker_pools_run(make_job):
    start = make_job(
        """
        import multiprocessing, os, subprocess, sys

        def square(number):
            return number * number

        if __name__ == "__main__":
            for method in ("fork", "spawn"):
                with multiprocessing.get_context(method).Pool(2) as pool:
                    print(pool.map(square, [2, 3]))
            subprocess.run([sys.executable, "-c", "print('python')"], check=True)
            os.system("echo shell >&2")
        """
    ).run()
    assert start.log == "[4, 9]\n[4, 9]\npython\nshell\n"


def test_half_a_line_arrives_while_the_script_runs(make_job):
    start = make_job("import signal; print('loading', end=''); signal.pause()").start()
    start.wait_for_log("loading")
    assert start.process.poll() is None


def test_the_log_is_kept_byte_for_byte(make_job):
    script = "import sys\nfor _ in range(40): sys.stdout.buffer.write(bytes(range(256)) * 4096)"
    assert make_job(script).run().raw_log == bytes(range(256)) * 4096 * 40


def test_unseeded_draws_differ_between_jobs_and_not_between_starts(make_job):
    script = """
        import random, signal, numpy
        print(random.random(), numpy.random.rand(), numpy.random.default_rng().random(), hash("cat"), "drawn")
        signal.pause()
        """

    def draws(job):
        start = job.start()
        start.wait_for_log("drawn")
        return start.stop().log.split()[:4]

    job = make_job(script, seed=1)
    first = draws(job)
    assert draws(job) == first
    assert not set(draws(make_job(script, seed=2))) & set(first)


def test_a_script_that_seeds_itself_draws_as_under_plain_python(make_job):
    job = make_job(
        """
        import random, numpy
        random.seed(1), numpy.random.seed(1)
        print(random.random(), numpy.random.rand(), numpy.random.default_rng(1).random())
        """
    )
    assert (0, job.run().log) == job.run_plainly()
