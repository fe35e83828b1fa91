"""Points for the charts, timings, and NaN."""

import pytest

from gpuportal.doctor.progress import ProgressReader


def read(*starts):
    """The series as the store would keep them, the timings, and the progress."""
    reader, series, timings = ProgressReader(), {}, []
    for number, start in enumerate(starts):
        if number:
            reader = ProgressReader(reader.state())
            reader.new_start()
        for news in reader.feed(start.encode()), reader.finish():
            timings += news.timings
            for point in news.points:
                for name, value in point.metrics.items():
                    series[name] = {x: old for x, old in series.get(name, {}).items() if x < point.x} | {point.x: value}
    return series, timings, reader.progress


def keras(epochs, total, loss=0.5, pace="20s - 200ms/step"):
    return "".join(f"Epoch {epoch}/{total}\n100/100 - {pace} - loss: {loss}\n" for epoch in epochs)


def lines(template, *columns):
    return "".join(template.format(*row) + "\n" for row in zip(*columns, strict=True))


def bar(title, step, steps, rest="2.00s/it"):
    return f"\r{title}{100 * step // steps}%|###  | {step}/{steps} [00:{2 * step:02}<00:10, {rest}]"


def test_an_epochs_point_comes_with_its_last_line():
    (point,) = ProgressReader().feed(keras([1], 5).encode()).points
    assert (point.axis, point.x, point.metrics) == ("epoch", 1, {"loss": 0.5})


def test_replayed_epochs_replace_the_lost_ones():
    series, timings, _ = read(keras([1, 2, 3], 4), keras([3, 4], 4, loss=0.25))
    assert series["loss"] == {1: 0.5, 2: 0.5, 3: 0.25, 4: 0.25}
    assert [timing.run for timing in timings] == [1, 1, 1, 2, 2]


def test_a_replay_keeps_counting_from_zero():
    series, _, progress = read(*(lines("epoch {} loss 0.5", epochs) for epochs in ([0, 1, 2], [2, 3])))
    assert (list(series["loss"]), progress.epoch) == ([1, 2, 3, 4], 4)


def test_replayed_steps_replace_the_lost_ones():
    series, _, _ = read(*(lines("step {} loss 0.5", steps) for steps in ([10, 20, 30, 40], [30, 40, 50])))
    assert list(series["loss"]) == [10, 20, 30, 40, 50]


def test_a_second_fit_goes_on_along_the_axis_even_when_it_is_resumed():
    series, timings, progress = read(keras([1, 2], 2) + keras([1, 2], 3, 0.25), keras([2, 3], 3, 0.125))
    assert series["loss"] == {1: 0.5, 2: 0.5, 3: 0.25, 4: 0.125, 5: 0.125}
    assert [timing.run for timing in timings] == [1, 1, 2, 2, 3, 3]
    assert (progress.epoch, progress.epochs) == (3, 3)


def test_a_script_that_begins_again_replaces_both_its_fits():
    both = keras([1, 2], 2) + keras([1, 2, 3], 3)
    assert list(read(both, both)[0]["loss"]) == [1, 2, 3, 4, 5]


@pytest.mark.parametrize(
    ("log", "places"),
    [
        (lines("step {} loss 0.5", [10, 20, 30, 10, 20]), [10, 20, 30, 40, 50]),
        (keras([1, 1, 1], 1), [1, 2, 3]),
        (keras([1], 3) + keras([1, 2], 2), [1, 2, 3]),
        (lines("step {} loss 0.5", [10, 10, 20, 30, 20, 30, 40]), [10, 20, 30, 40]),
        (lines("[rank{}] epoch {} loss 0.5", [0, 0, 0, 1, 1, 1, 0], [1, 2, 3, 1, 2, 3, 4]), [1, 2, 3, 4]),
        (lines("epoch {} step {} loss 0.5", [1, 1, 2, 2, 3], [50, 100, 150, 200, 250]), [1, 1.5, 2, 2.5]),
        (lines("epoch {} step {}/100 loss 0.5", [1, 1, 2, 2], [50, 100, 50, 100]), [0.5, 1, 1.5, 2]),
        (lines("{{'loss': 0.5, 'epoch': {}}}", [0.5, 1.0, 1.5, 0.5, 1.0]), [0.5, 1, 1.5, 2.5, 3]),
        (lines("loss: {}", [0.5, 0.4, 0.3, 0.2]), [2, 3, 4]),
    ],
)
def test_points_find_their_places(log, places):
    assert list(read(log)[0]["loss"]) == places


def test_validation_is_charted_once_at_the_end_of_its_epoch():
    log = bar("Epoch 0: ", 10, 10, "2.00s/it, loss=0.5") + bar("Validation: ", 2, 4, "9.00s/it")
    log += "".join(bar(f"Epoch {e}: ", n, 10, "2.00s/it, loss=0.5, val_loss=0.7") for e, n in [(0, 10), (1, 0), (1, 5)])
    series, timings, _ = read(log)
    assert series == {"loss": {1: 0.5, 1.5: 0.5}, "val_loss": {1: 0.7}}
    assert {(timing.seconds, timing.run) for timing in timings} == {(2, 1)}


@pytest.mark.parametrize("title", ["Validating: ", "Predicting: ", "Downloading: ", "Tokenizing: ", "Map: ", ""])
def test_other_bars_give_no_timings(title):
    assert read("".join(bar(title, step, 10) for step in range(11)))[1] == []


def test_a_timing_says_where_and_when():
    line = "04/17 14:10:05 - INFO - Epoch(train) [2][{}/612] time: 4.0 data_time: 3.5 loss: 1.2"
    timing = read(lines(line, [100, 150]))[1][-1]
    assert (timing.seconds, timing.unit, timing.data_seconds, timing.covers) == (4, "step", 3.5, 200)
    assert (timing.place, timing.clock) == ("epoch 2, step 150", "04/17 14:10:05")


@pytest.mark.parametrize(
    ("log", "unit", "seconds"),
    [
        (lines("2026-01-01 {} step {} loss 0.5", ["23:59:30", "23:59:50", "00:00:10"], [10, 20, 30]), "step", [2, 2]),
        (lines("[{}] epoch {} loss 0.5", ["10:00:00", "10:01:00", "10:04:00"], [1, 2, 3]), "epoch", [60, 180]),
        (lines("step {} loss 0.5 time {}s", range(1, 7), [5, 10, 15, 20, 40, 60]), "step", [5, 5, 5, 20, 20]),
        (lines("step {} loss 0.5 time {}s", range(1, 5), [5, 5.1, 4.9, 20]), "step", [5, 5.1, 4.9, 20]),
        (lines("step {} loss 0.5 ({} sec)", [100, 200, 300], [20, 20, 60]), "step", [0.2, 0.2, 0.6]),
        (lines("Epoch {} loss 0.5 elapsed {}", range(1, 5), ["01:00", "02:00", "03:00", "04:00"]), "epoch", [60] * 3),
        (lines("Epoch {} took {} s", [1, 2], [30, 90]), "epoch", [30, 90]),
        (keras([1], 2, pace="148s - 1s/step") + keras([2], 2, pace="152s - 2s/step"), "step", [1.48, 1.52]),
    ],
)
def test_timings_are_of_one_step_or_epoch(log, unit, seconds):
    timings = read(log)[1]
    assert [timing.seconds for timing in timings] == pytest.approx(seconds)
    assert {(timing.unit, timing.run) for timing in timings} == {(unit, 1)}


def test_a_total_that_starts_again_each_epoch_is_no_slowdown():
    steps = [10, 20, 30, 40, 50] * 2
    log = lines("epoch {} step {}/50 loss 0.5 time {}s", [1] * 5 + [2] * 5, steps, [3 * step for step in steps])
    assert {timing.seconds for timing in read(log)[1]} == {3}


def test_one_slow_step_does_not_stand_for_its_neighbours():
    timings = read(lines("iter {}: loss 0.5, time {}ms", range(0, 50, 10), [200, 200, 200, 5000, 200]))[1]
    assert max(timing.covers for timing in timings) < 7


def test_a_smoothed_rate_yields_to_the_bars_clock():
    line = "Training: 50%|##  | {}/900 [{}<10:00, {}s/it, loss=0.5]"
    resumed = lines(line, [501, 502, 503], ["00:10", "00:20", "00:30"], [0.02, 0.05, 0.09])
    validated = lines(line, [504, 505, 506], ["05:40", "05:50", "06:00"], [99.0, 70.0, 50.0])
    assert [timing.seconds for timing in read(resumed + "{'eval_loss': 0.7}\n" + validated)[1]] == [10] * 4


def test_timings_are_thinned_to_one_a_second():
    assert len(read(lines("step {} loss 0.5 (125 ms/step)", range(800)))[1]) == 100


def test_another_number_of_steps_is_another_run():
    log = lines("Epoch {} step 5/{} loss 0.5 (2.0 s/it)", [1, 2, 3], [10, 10, 40])
    assert [timing.run for timing in read(log)[1]] == [1, 1, 2]


def test_nan_is_counted_once_a_step_until_the_loss_recovers():
    log = lines("\x1b[1mstep {} loss {} grad_norm nan", [1, 2, 2, 3, 4], [0.5, "nan", "nan", "inf", "NaN"])
    progress = read(log + "step 4 val loss 0.5\n")[2]
    assert (progress.nan_reports, progress.nan_since) == (3, "step 2")
    assert progress.nan_line == "step 2 loss nan grad_norm nan"
    assert read(log + "step 5 loss 0.5 val_loss nan\n")[2].nan_reports == 0


def test_nan_in_any_of_several_losses_counts():
    assert read(lines("[1/5][{}/90] Loss_D: 0.5 Loss_G: nan", [1, 2, 3]))[2].nan_reports == 3
