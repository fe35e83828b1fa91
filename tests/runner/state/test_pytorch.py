"""Models, optimizers, tensors, arrays and loaders."""

import ast

import pytest

from tests.runner.state.trials import assert_exact, names_in, try_out

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    return try_out("pytorch", tmp_path_factory.mktemp("state"), processes=("plain,save", "resume"))


@pytest.fixture(scope="module")
def libraries(tmp_path_factory):
    return try_out("libraries", tmp_path_factory.mktemp("state"), processes=("plain,save", "resume"))


@pytest.mark.parametrize("name", names_in("pytorch", "exact"))
def test_a_resumed_loop_ends_as_the_uninterrupted_one(reports, name):
    assert_exact(reports[name])
    assert reports[name]["save"]["inexact"] == []


@pytest.mark.full
@pytest.mark.parametrize("name", names_in("libraries", "exact"))
def test_so_does_one_with_the_usual_libraries(libraries, name):
    assert_exact(libraries[name])


def test_unchanged_data_is_not_copied(reports):
    assert reports["exact_large_data"]["save"]["size"] < 1_000_000  # of 8.6 MB, with the split's indices stored


def test_another_order_of_large_data_is_refused(reports):
    assert reports["mismatch_split"]["resume"]["mismatch"].startswith("`x` holds other data")


def test_a_gradient_through_an_earlier_epoch_stops_the_resumed_run(reports):
    assert "from before the checkpoint" in reports["mismatch_graph_across_epochs"]["resume"]["mismatch"]


def test_workers_that_keep_a_count_of_their_own_are_declared(reports):
    (reason,) = reports["inexact_persistent_workers"]["save"]["inexact"]
    assert "persistent workers of `loader` have their own `dataset.served`" in reason


def test_an_open_iterator_with_workers_is_an_obstacle(reports):
    saved = reports["obstacle_prefetching"]["save"]
    assert "`batches[0]` is an iterator over a DataLoader" in saved["obstacles"][0]
    assert saved["names"] == ["model", "optimizer"]


def test_a_snapshot_names_the_model_first(reports):
    saved = reports["exact_usual"]["save"]
    assert saved["holds"][:2] == ["model (Net): weights", "optimizer (Adam)"]
    assert saved["models"] == ["model"]


def test_a_corrected_script_gets_its_own_rate_and_longer_arrays(reports):
    before, after = (ast.literal_eval(reports["corrected"][mode]["result"]) for mode in ("save", "resume"))
    assert after[0] == before[0]  # the new rate is 0
    assert after[1] == after[2] == [1, 2, 3, 4, 5, 6]
    assert after[3] == [0.5**6]  # the scheduler had moved this one


def test_a_corrected_script_must_fit_the_weights(reports):
    assert reports["corrected_width"]["resume"]["mismatch"].startswith("`model.")
    assert "is now (" in reports["corrected_width"]["resume"]["mismatch"]
