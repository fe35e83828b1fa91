"""Keras models, optimizers and metrics in a loop of the script's own, and TensorFlow's variables and iterators."""

import sys

import pytest

from tests.runner.state.trials import assert_exact, names_in, try_out

pytestmark = [pytest.mark.slow, pytest.mark.full]


@pytest.fixture(scope="module", params=["current", "2.6"])
def reports(request, tmp_path_factory):
    python = sys.executable if request.param == "current" else request.getfixturevalue("old_tensorflow")
    return try_out("tape", tmp_path_factory.mktemp("state"), python)


@pytest.mark.parametrize("name", names_in("tape", "exact"))
def test_a_resumed_loop_ends_as_the_uninterrupted_one(reports, name):
    assert_exact(reports[name])
    assert reports[name]["save"]["inexact"] == []


def test_hidden_state_is_an_obstacle(reports):
    assert reports["obstacle_random_iterator"]["save"]["obstacles"][0].startswith("`batches` is an open tf.data")
    assert reports["obstacle_table"]["save"]["obstacles"][0].startswith("`table")


def test_a_value_that_a_trace_has_frozen_is_declared(reports):
    (reason,) = reports["inexact_traced_value"]["save"]["inexact"]
    assert reason.startswith("the tf.function `update` keeps the `rate`")


def test_a_corrected_script_must_fit_the_weights(reports):
    assert "was saved with the shape" in reports["corrected_width"]["resume"]["mismatch"]


def test_only_whole_models_are_listed(reports):
    assert reports["exact_eager_with_changes"]["save"]["models"] == ["model", "best"]
