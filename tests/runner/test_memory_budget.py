"""Under a memory budget a fit needs less memory, by TensorFlow's own count, and gives the results of a plain one."""

import json
import math
import re
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pytest

from gpuportal.runner.hook.recompute import eager, host, variables
from gpuportal.runner.hook.recompute.allowance import MB
from gpuportal.runner.hook.recompute.budget import Budget
from tests.runner.keras_checks import lines, told

SCRIPTS = Path(__file__).with_name("memory_scripts")
REPORT_3 = SCRIPTS / "report3.py"
# The allocator that TensorFlow uses on a GPU: it counts its bytes, and can be given a limit.
COUNTING = {"TF_CPU_ALLOCATOR_USE_BFC": "true"}
LONG_SECONDS = 900


def run(make_job, script, budget, *arguments):
    files = {"models.py": SCRIPTS / "models.py"}
    start = make_job(SCRIPTS / script, files=files, arguments=list(arguments), memory_budget=budget).start(**COUNTING)
    assert start.process.wait(LONG_SECONDS) == 0, start.story
    return start


def compare(make_job, budget, mode, *names):
    start = run(make_job, "compare.py", budget, mode, *names)
    results = [json.loads(line.partition(" ")[2]) for line in lines(start.log, "RESULT")]
    assert [result["name"] for result in results] == list(names), start.story
    return start, results


def unsaved(results):
    return [result for result in results if result["peak"] > 0.8 * result["plain_peak"]]


def recomputed(start):
    return [int(count) for text in start.notices for count in re.findall(r"Recomputing (\d+) of \d+ layers", text)]


@pytest.mark.slow
def test_a_budget_that_nothing_fits_saves_what_it_can_and_changes_no_bit(make_job):
    start, results = compare(make_job, 1, "exact", "sequential")
    assert (results[0]["is_equal"], unsaved(results)) == (True, [])
    assert len(start.notices) == 1
    told(start, "Memory budget of 1 MB: a train step needs about", "Recomputing", "goes ahead over the budget")


@pytest.mark.parametrize(
    ("allowed", "weights", "ops", "expected"),
    [
        (4000, 600, 0, False),
        (1100, 600, 0, True),
        (4000, 600, 9, True),
        (math.inf, 600, 0, False),
        (math.inf, 1, 0, True),
    ],
)
def test_the_variables_of_a_model_that_fits_well_are_not_copied(allowed, weights, ops, expected):
    plan = SimpleNamespace(peak=1000 * MB, variables=weights * MB, ops=ops)
    assert Budget.is_worth_a_copy(SimpleNamespace(_allowed=(allowed * MB, "")), plan) == expected


def test_no_copy_is_made_that_the_host_has_no_room_for(monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorflow", mock.MagicMock())
    monkeypatch.setattr(variables.Variables, "size", lambda *_: 600)
    monkeypatch.setattr(host, "free_bytes", mock.Mock(side_effect=[1000, 2000]))
    assert [variables.Variables([]).copy() for _ in range(2)] == [None, []]


@pytest.mark.parametrize(
    ("group", "folder", "limit", "stat"),
    [
        ("0::/job/task", "job", "memory.max", "anon 200\nfile 900\nshmem 100\nanon_thp 50"),
        ("5:cpu:/\n4:memory:/job/task", "memory/job", "memory.limit_in_bytes", "rss 9\ntotal_rss 300\ntotal_cache 9"),
    ],
)
def test_the_hosts_room_is_the_least_that_any_limit_leaves(tmp_path, monkeypatch, group, folder, limit, stat):
    def write(name, text):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)

    write("proc/meminfo", "MemFree: 1 kB\nMemAvailable:   8 kB\n")
    assert host.free_bytes(tmp_path) == 8192
    write("proc/self/cgroup", group)
    write(f"sys/fs/cgroup/{folder}/task/{limit}", "max\n")
    write(f"sys/fs/cgroup/{folder}/{limit}", "1000\n")
    write(f"sys/fs/cgroup/{folder}/memory.stat", stat)
    assert host.free_bytes(tmp_path) == 700
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "1")
    assert host.free_bytes(tmp_path) == 0


def test_an_eager_model_is_walked_again_only_after_a_change(monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorflow", mock.Mock())
    monkeypatch.setattr(eager, "_parts", mock.Mock(wraps=eager._parts))
    layer = type("Layer", (), {"__module__": "keras"})
    model, dropout = layer(), layer()
    model.layers, dropout.rate = [dropout], 0.1
    trace = eager._Trace(print, model)
    assert (trace.renew(), trace.renew(), eager._parts.call_count) == (False, False, 1)
    dropout.rate = 0.5
    assert (trace.renew(), trace.renew(), eager._parts.call_count) == (True, False, 2)


def test_a_script_without_a_fit_is_told_that_its_budget_did_nothing(make_job):
    told(make_job("print(1)", memory_budget="auto").run(), "The memory budget did nothing in train.py")
    start = make_job("import sys; print([name for name in sys.modules if 'recompute' in name])").run()
    assert (start.log, [text for text in start.notices if "budget" in text]) == ("[]\n", [])


@pytest.mark.slow
@pytest.mark.full
@pytest.mark.timeout(LONG_SECONDS)
@pytest.mark.parametrize(
    "names",
    [
        ("subclassed", "shared_skips_and_two_outputs", "two_tapes", "recurrent", "mixed_precision"),
        ("transformer", "backbone"),
        ("eager", "eager_with_a_changing_rate", "several_steps", "mirrored"),
    ],
    ids=["structures", "large", "modes"],
)
def test_without_graph_optimisation_every_variable_is_equal_to_the_bit(make_job, names):
    start, results = compare(make_job, 1, "exact", *names)
    assert ([result for result in results if not result["is_equal"]], unsaved(results)) == ([], []), start.story


@pytest.mark.slow
@pytest.mark.full
@pytest.mark.timeout(LONG_SECONDS)
def test_neither_grappler_nor_xla_undoes_the_recomputation(make_job):
    start, results = compare(make_job, 1, "default", "sequential", "xla", "subclassed")
    assert ([result for result in results if result["difference"] > 1e-5], unsaved(results)) == ([], []), start.story


@pytest.mark.slow
@pytest.mark.full
@pytest.mark.timeout(LONG_SECONDS)
def test_what_fits_or_cannot_be_recomputed_trains_as_it_would_anyway(make_job):
    start, results = compare(make_job, 500, "default", "sequential", "eager", "eager_with_own_code")
    assert all(result["is_equal"] for result in results)
    assert (unsaved(results), recomputed(start)) == (results, [])
    told(start, "It fits, so nothing is recomputed", "not applied, since the model is compiled with run_eagerly")


@pytest.mark.slow
@pytest.mark.full
def test_a_larger_batch_has_more_recomputed_and_no_more_than_it_needs(make_job):
    start = run(make_job, "batches.py", 7)
    assert len(start.notices) == 3 and "It fits" in start.notices[0], start.story
    few, more = recomputed(start)
    assert 0 < few < more < 13  # which is what a budget of 1 MB takes
    assert all(6 <= float(re.search(r"that to about ([\d.]+) MB", text)[1]) <= 7 for text in start.notices[1:])


@pytest.mark.slow
@pytest.mark.full
def test_a_fault_of_the_runner_costs_only_the_budget_and_one_of_the_data_keeps_its_words(make_job):
    start = run(make_job, "faults.py", "auto")
    assert lines(start.log, ("SAME", "LABELS")) == ["SAME True", "SAME True", "LABELS True False"], start.story
    told(start, "could not be rewritten (KeyError: 'planning')", "could not be rewritten (NotFoundError")
    told(start, "Automatic memory budget of 4 MB (80% of the GPU's free 5 MB)")


@pytest.mark.slow
@pytest.mark.full
def test_a_step_that_runs_out_of_memory_is_undone_and_run_again_with_more_recomputed(make_job):
    exact = "tf.config.optimizer.set_experimental_options({'disable_meta_optimizer': True})\nrandom.seed(3)"
    script = REPORT_3.read_text().replace("\nrandom.seed(3)", f"\n{exact}")
    scarce = "14"  # a step sometimes fits in 16 MB
    status, plain = make_job(script).run_plainly()
    assert status == 0
    failed = make_job(script).run(**COUNTING, TF_CPU_BFC_MEM_LIMIT_IN_MB=scarce)
    assert "ResourceExhaustedError" in failed.log
    start = make_job(script, memory_budget="auto").run(**COUNTING, TF_CPU_BFC_MEM_LIMIT_IN_MB=scarce)
    assert lines(start.log, "WEIGHTS") == lines(plain, "WEIGHTS"), start.story
    told(start, "no limit since TensorFlow sees no GPU", "ran out of memory. It was undone, and is run again")


@pytest.mark.slow
@pytest.mark.full
@pytest.mark.parametrize("version", ["Keras 3", "TensorFlow 2.6"])
def test_an_evicted_job_resumes_to_the_bits_of_a_plain_run(make_job, request, version):
    options = {} if version == "Keras 3" else {"python": request.getfixturevalue("old_tensorflow")}
    exact = "tf.config.optimizer.set_experimental_options({'disable_meta_optimizer': True})"
    job = make_job(REPORT_3.read_text().replace("\ninputs =", f"\n{exact}\ninputs ="), memory_budget=8, **options)
    first = job.evict("Epoch 3/4", checkpoint=2)
    second = job.run()
    assert "Epoch 1/4" not in second.log
    assert lines(second.log, "WEIGHTS") == lines(job.run_plainly()[1], "WEIGHTS") != [], second.story
    assert len(recomputed(first)) == len(recomputed(second)) == 1, second.story  # the two plans may differ


@pytest.mark.slow
@pytest.mark.full
def test_keras_on_pytorch_is_told_that_the_budget_was_not_applied(make_job):
    script = """
        import keras, numpy
        model = keras.Sequential([keras.layers.Dense(1)])
        model.compile("sgd", "mse")
        model.fit(numpy.ones((4, 2)), numpy.ones(4))
    """
    start = make_job(script, memory_budget=1).run(KERAS_BACKEND="torch")
    assert start.status == 0, start.story
    told(start, "not applied, since it needs Keras on TensorFlow, and this Keras runs on torch")
