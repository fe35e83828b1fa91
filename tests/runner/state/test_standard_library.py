"""State that needs no framework: variables, objects, closures, modules, iterators and handles."""

import datetime
import time
from pathlib import Path

import pytest

from gpuportal.runner.hook.state.place import Move, Place
from tests.runner.state.trials import assert_exact, names_in, try_out


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    return try_out("standard", tmp_path_factory.mktemp("state"))


@pytest.mark.parametrize("name", names_in("standard", "exact"))
def test_a_resumed_loop_ends_as_the_uninterrupted_one(reports, name):
    assert_exact(reports[name])


@pytest.mark.parametrize(
    ("name", "phrase"),
    [
        ("generator", "`batches` is a generator that advances"),
        ("c_object", "`state['digest']` is a HASH, whose state cannot be read"),
        ("queue", "`inbox` is a Queue"),
        ("class", "`Local` is a type that was made inside the loop"),
        ("named_number", "`best` is a plain value"),
    ],
)
def test_what_cannot_be_restored_is_found_at_the_capture(reports, name, phrase):
    (obstacle,) = reports[f"obstacle_{name}"]["save"]["obstacles"]
    assert obstacle.startswith(phrase)


@pytest.mark.parametrize(
    ("name", "phrase"),
    [
        ("split", "`split` holds other data"),
        ("damaged_data", "the saved values of `weights` are damaged"),
        ("damaged_graph", "variables.pickle is damaged"),
        ("value_not_restored", "`stopper.best` differs"),
        ("alias_not_restored", "`pair[0]` was one object, and is two"),
    ],
)
def test_a_wrong_restore_is_refused(reports, name, phrase):
    assert reports[f"mismatch_{name}"]["resume"]["mismatch"].startswith(phrase)


def test_unchanged_data_is_not_copied(reports):
    assert reports["exact_large_data"]["save"]["size"] < 50_000
    assert reports["exact_places"]["save"]["size"] < 50_000


def test_a_corrected_script_keeps_its_own_settings(reports):
    resumed = reports["corrected"]["resume"]
    assert resumed["result"] == "[[1, 2, 12, 22, 32, 42], [('rate', 10), ('steps', 6)], 'new', [0, 1, 2, 3, 4, 5]]"
    assert resumed["notes"] == ["`removed` does not fit the changed script and was left out."]


def test_a_snapshot_says_what_it_holds(reports):
    assert reports["exact_variables"]["save"]["holds"] == ["best", "losses", "epoch", "late", "random state"]
    assert reports["obstacle_generator"]["save"]["names"] == ["total"]


def test_clock_readings_skip_the_downtime_and_other_numbers_stay():
    place = Place(Path("/now"))
    then = {"spellings": ["/then"], "wall": time.time() - 9000, "counter": 7e6 + 0.123456, "elapsed": 60}
    move = Move(then, place)
    assert time.time() - move.without_downtime("stamp", then["wall"] - 5) == pytest.approx(5, abs=2)
    assert time.perf_counter() - move.without_downtime("t0", then["counter"] - 5) == pytest.approx(5, abs=2)
    moved = move.without_downtime("began", datetime.datetime.fromtimestamp(then["wall"] - 5))
    assert time.time() - moved.timestamp() == pytest.approx(5, abs=2)
    assert move.without_downtime("last_loss", then["counter"] - 5) == then["counter"] - 5
    assert move.without_downtime("sim_time", 7e6 - 0.25) == 7e6 - 0.25
    assert move.translate(("/then/a", "/then2/a", Path("/then"))) == ("/now/a", "/then2/a", Path("/now"))


@pytest.mark.slow
@pytest.mark.full
def test_python_37_restores_the_same(python37, tmp_path):
    reports = try_out("standard", tmp_path, python37)
    for name in names_in("standard", "exact"):
        assert_exact(reports[name])
