from types import SimpleNamespace

from workers import pacing


def test_costly_work_is_done_less_often(monkeypatch):
    clock, runs = SimpleNamespace(now=0, spent=0), []
    monkeypatch.setattr(pacing, "time", SimpleNamespace(monotonic=lambda: clock.now, thread_time=lambda: clock.spent))

    def work():
        runs.append(clock.now)
        clock.spent += 0.5 if len(runs) == 2 else 0.01

    sparingly = pacing.Sparingly()
    for clock.now in range(8):
        sparingly.run(work)
    assert runs == [0, 1, 6, 7]
