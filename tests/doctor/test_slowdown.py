import random

import pytest

from gpuportal.doctor.slowdown import Report, Watch


def watch(times, unit="step", runs=None):
    watching = Watch(unit)
    for number, seconds in enumerate(times, 1):
        watching.add(Report(seconds, max(seconds, 5), f"step {number}"), runs(number) if runs else "", 60)
    return watching


def test_it_tells_when_it_began_the_worst_and_a_partial_recovery():
    episode = watch([90, *[32] * 20, *[102] * 10, *[1200] * 4, *[60] * 6]).memorable()[0]
    assert episode.course() == (
        "It took 32 s a step until step 22, then 102 s, and 1,200 s at worst. It has partly recovered, to 60 s."
    )
    assert episode.finding("", "").title == "Training became 37.5 times slower."


def test_three_slow_epochs_are_enough_and_three_slow_steps_are_not():
    times = [*[100] * 6, *[300] * 3]
    assert (watch(times, "epoch").memorable()[0].first, watch(times).memorable()) == (300, [])


def test_a_creeping_loss_is_found():
    assert watch([1 + number / 300 for number in range(1200)]).memorable()[0].factor > 3


def test_one_that_is_over_stays_only_while_its_cost_matters():
    times = [*[10] * 20, *[40] * 10, *[10] * 20]
    assert watch(times).memorable()[0].course().endswith("That is over, and cost 5 min.")
    assert watch([*times, *[10] * 1000]).memorable() == []


@pytest.mark.parametrize(
    "times",
    [
        [300, *[1] * 200],
        [*[1] * 50, 900, *[1] * 50],
        [*[1] * 50, 900, 2, 2, 2, 2, *[1] * 50],
        [*[8] * 30, *[1] * 200],
        [20 if number % 5 == 0 else 1 for number in range(500)],
        [(1, 4)[number // 3 % 2] for number in range(500)],
    ],
    ids=["first step", "spike", "spike with a wake", "cold cache", "periodic saves", "two sizes of input"],
)
def test_what_is_no_slowdown(times):
    assert watch(times).episode is None


@pytest.mark.parametrize("seed", range(20))
def test_steps_of_very_different_lengths_are_no_slowdown(seed):
    draws = random.Random(seed)
    assert watch([draws.lognormvariate(0, 0.4) for _ in range(3000)]).episode is None


def test_another_training_call_is_not_compared_with_the_last():
    assert watch([*[1] * 50, *[9] * 50], runs=lambda number: str(number > 50)).episode is None
