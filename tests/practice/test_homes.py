import json
import socket

import pytest

from gpuportal.practice import PracticeError
from gpuportal.practice.clusters import PracticeClusters
from tests.practice.login import SCHEDULERS

pytestmark = pytest.mark.slow


def ports(home):
    return json.loads((home / "practice" / "ports.json").read_text())


def test_ports_and_keys_persist(start, tmp_path):
    clusters, first = start(tmp_path)
    ports_before, key_before = ports(tmp_path), first.access.key_file.read_bytes()
    clusters.stop()

    _, second = start(tmp_path)
    assert second.access == first.access
    assert (ports(tmp_path), second.access.key_file.read_bytes()) == (ports_before, key_before)


@pytest.mark.full
def test_ports_that_were_taken_meanwhile_are_replaced_and_jobs_go_on(start, tmp_path):
    clusters, first = start(tmp_path)
    jobs = [first.submit(scheduler, 'echo started >>"$FOLDER/starts"; exec sleep 600') for scheduler in SCHEDULERS]
    for job in jobs:
        first.wait_for_lines(job, "starts")
    clusters.stop()
    before = ports(tmp_path)

    squatters = [socket.create_server(("127.0.0.1", port)) for port in before.values()]
    try:
        _, second = start(tmp_path)
    finally:
        for squatter in squatters:
            squatter.close()
    assert set(ports(tmp_path).values()).isdisjoint(before.values())
    assert second.access.host_key == first.access.host_key
    assert [len(second.wait_for_lines(job, "starts", 2)) for job in jobs] == [2, 2]


def test_two_homes_run_at_once_whatever_they_are_called(start, tmp_path):
    homes = [tmp_path / "José's data, 100% $(mine) #1", tmp_path.joinpath(*["long" * 20] * 4)]
    logins = [start(home)[1] for home in homes]
    jobs = [(login, login.submit(name, 'echo ran >"$FOLDER/said"')) for login in logins for name in SCHEDULERS]

    assert [login.wait_for_lines(job, "said") for login, job in jobs] == [["ran"]] * 4
    assert [job.id for _, job in jobs] == ["1.0", "1"] * 2
    assert logins[0].access.host_key != logins[1].access.host_key


def test_a_home_runs_only_once(start, tmp_path):
    _, login = start(tmp_path)
    with pytest.raises(PracticeError, match="already running"):
        PracticeClusters(tmp_path / "practice").start()
    assert "UP" in login.run("scontrol ping")
