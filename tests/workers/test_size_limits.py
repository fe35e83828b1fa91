from jobs import series


def points(job):
    return {name: len(line) for name, line in series.read(job).items()}


def test_metrics_within_the_limits_bring_no_notice(run, settings):
    settings.MAX_METRICS, settings.MAX_METRIC_POINTS = 2, 2
    run.say("epoch", epoch=1, metrics={"loss": 1, "a": 1})
    assert (points(run.follow()), run.events("notice")) == ({"loss": 1, "a": 1}, [])


def test_too_many_names_in_one_report_are_said_once(run, settings):
    settings.MAX_METRICS = 2
    for epoch in (1, 2):
        run.say("epoch", epoch=epoch, metrics={"loss": 1, "a": 1, "b": 1})
        run.follow()
    assert points(run.job) == {"loss": 2, "a": 2}
    assert run.events("notice") == ["The portal keeps up to 2 of a job's metrics, and leaves out any others."]
    assert "keeps up to 2 of" in run.page()


def test_too_many_names_over_time_are_said(run, settings):
    settings.MAX_METRICS = 2
    for epoch, name in enumerate("abc", 1):
        run.say("epoch", epoch=epoch, metrics={"loss": 1, name: 1})
    assert points(run.follow()) == {"loss": 3, "a": 1}
    assert len(run.events("notice")) == 1


def test_too_many_printed_names_are_said(run):
    run.say("start")
    for epoch, first in enumerate("abcdefghijklmnopqrstuvwxyz", 1):
        run.print(f"Epoch {epoch}: loss=0.5 {' '.join(f'acc_{first}{last}=0.5' for last in 'abcde')}\n".encode())
    assert 90 < len(points(run.follow())) <= 100
    assert run.events("notice") == ["The portal keeps up to 100 of a job's metrics, and leaves out any others."]


def test_points_stop_at_their_limit_and_the_job_goes_on(run, settings):
    settings.MAX_METRIC_POINTS = 5
    for epoch in range(1, 5):
        run.say("epoch", epoch=epoch, metrics={"loss": epoch, "a": 1})
        job = run.follow()
    assert (points(job), job.metrics["loss"]) == ({"loss": 3, "a": 2}, 4)
    (notice,) = run.events("notice")
    assert "keeps 5 points" in notice
    run.finish()
    assert run.sync().state == "succeeded"


def test_printed_points_have_the_same_limit(run, settings):
    settings.MAX_METRIC_POINTS = 3
    run.say("start")
    run.print("".join(f"Epoch {epoch}/9 loss=0.5\n" for epoch in range(1, 10)).encode())
    assert points(run.follow()) == {"loss": 3}
    assert "keeps 3 points" in run.page()


def test_an_artifact_past_its_limit_is_not_fetched_and_says_so(run, settings):
    settings.MAX_ARTIFACT_BYTES = 2
    run.checkpoint(3)
    run.sync()
    (notice,) = run.events("notice")
    assert "was not synced. It is larger than the 2 bytes that the portal keeps." in notice
    assert run.offered() == []
