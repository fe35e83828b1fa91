"""A start on several nodes has one journal, one log and one end."""

import concurrent.futures
import json
import signal
import socket
import threading
from pathlib import Path

import pytest

from gpuportal.runner import meeting, wire
from gpuportal.runner.folder import LocalFolder
from gpuportal.runner.merging import Lines, MergedLog
from gpuportal.runner.streams import Stream
from tests.runner.nodes.starts import Nodes, results

SUMMING = Path(__file__).parent / "scripts/summing.py"
SHOW = "import json, os\nopen(f\"{os.environ['SLURM_PROCID']}.json\", 'w').write(json.dumps(dict(os.environ)))"
ROUNDS = """
    import os, signal, sys, time
    path = f"count-{os.environ['RANK']}"
    count = int(open(path).read()) + 1 if os.path.exists(path) else 1

    def save(*_):
        open(path, "w").write(str(count))
        sys.exit(85)

    print("count", count)
    if count == 2 and os.getcwd().endswith("0001"):
        if os.environ["RANK"] in sys.argv[1]:
            signal.signal(signal.SIGTERM, save)
        print("waiting")
        time.sleep(600)
    if count < 3:
        save()
    """


def stand_still(job, count=2):
    nodes = Nodes(job, count)
    nodes.first.wait_until(lambda: nodes.first.log.count("epoch 3") == count, "the fourth epoch")
    nodes.first.wait_until(lambda: 3 in nodes.first.positions("checkpoint"), "the third checkpoint")
    return nodes


def test_each_node_learns_its_place_and_the_users_variables_win(make_job):
    job = make_job(SHOW, variables={"MASTER_PORT": "12345"})

    nodes = Nodes(job, 3)
    seen = [json.loads(content) for _, content in sorted(nodes.wait().model_files().items())]

    assert nodes.statuses == [0, 0, 0]
    assert nodes.first.events("start")[0]["nodes"] == ["n1", "n2", "n3"]
    workers = json.loads(seen[0]["TF_CONFIG"])["cluster"]["worker"]
    assert len(set(workers)) == 3
    for index, variables in enumerate(seen):
        expected = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "12345", "NNODES": "3", "NODE_RANK": str(index)}
        expected |= {f"PET_{name}": value for name, value in expected.items()}
        expected |= {"RANK": str(index), "LOCAL_RANK": "0", "WORLD_SIZE": "3"}
        assert {name: variables[name] for name in expected} == expected
        task = {"type": "worker", "index": index}
        assert json.loads(variables["TF_CONFIG"]) == {"cluster": {"worker": workers}, "task": task}
    assert [path.name for path in (job.folder / "work").iterdir()] == ["0001"]
    assert list(job.folder.glob("submits/*/*")) == []


def test_a_job_for_two_nodes_that_is_tried_on_one_is_a_group_of_one(make_job):
    job = make_job("echo $NNODES $NODE_RANK $WORLD_SIZE $MASTER_ADDR", entry="run.sh", interpreter="shell", nodes=2)

    assert job.run().log == "1 0 1 127.0.0.1\n"


def test_a_dead_rank_ends_all_and_has_the_last_word(make_job):
    script = "import os, time\nif os.environ['RANK'] == '1':\n    raise ValueError('bad shard')\ntime.sleep(600)"

    nodes = Nodes(make_job(script), 3)
    start = nodes.wait()

    assert (nodes.statuses, start.result["exit_code"]) == ([1, 0, 0], 1), start.story
    assert "[n2] ValueError: bad shard\n" in start.log
    assert start.log.endswith("\nValueError: bad shard\n")
    assert start.notices == ["The script failed first on node n2, with exit code 1, so it was stopped on all nodes."]


@pytest.mark.full
@pytest.mark.parametrize(("victim", "statuses"), [(0, [-9, 75, 75]), (2, [75, 0, -9])])
def test_a_lost_node_is_an_interruption_and_all_resume(make_job, victim, statuses):
    job = make_job(SUMMING, arguments=["0001"])
    nodes = stand_still(job, 3)

    first = nodes.signal(nodes.family(victim)[::-1], signal.SIGKILL)
    second = Nodes(job, 3).wait()

    assert (nodes.statuses, first.result) == (statuses, None), first.story
    assert second.positions("resumed") == [3], second.story
    assert results(second.log) == results(Nodes(make_job(SUMMING), 3).wait().log)
    assert len(results(second.log)) == 3


@pytest.mark.full
def test_a_silent_node_counts_as_lost(make_job):
    nodes = stand_still(make_job(SUMMING, arguments=["0001"]))

    for process in nodes.family(1):
        process.suspend()
    first = nodes.first.wait()
    for process in nodes.family(1):
        process.resume()

    assert (first.status, first.result, nodes.runners[1].wait().status in (0, 75)) == (75, None, True)
    assert "Node n2 was lost, so the start ends on all nodes." in first.notices
    assert first.events("interrupted")[0]["cause"] == "node"


@pytest.mark.full
def test_a_signal_to_one_node_stops_all(make_job):
    nodes = stand_still(make_job(SUMMING, arguments=["0001"]))

    first = nodes.signal(nodes.family(1)[-1:])

    assert (nodes.statuses, first.result) == ([75, 0], None)
    assert any("every node repeats it" in text for text in first.notices)


@pytest.mark.full
@pytest.mark.parametrize(("savers", "counts"), [("01", ["3"]), ("0", ["2", "3"])])
def test_exit_85_counts_only_from_all_nodes(make_job, savers, counts):
    job = make_job(ROUNDS, arguments=[savers])
    nodes = Nodes(job)
    nodes.first.wait_until(lambda: nodes.first.log.count("waiting") == 2, "the second round")

    nodes.evict()
    second = Nodes(job).wait()

    assert second.model_files() == {"count-0": b"2", "count-1": b"2"}
    for prefix in ("count ", "[n2] count "):
        assert [line.removeprefix(prefix) for line in second.log.splitlines() if line.startswith(prefix)] == counts


def test_no_node_waits_for_a_job_that_has_ended(make_job):
    job = make_job("print('trained')")
    job.run()

    nodes = Nodes(job)
    nodes.wait()

    assert (nodes.statuses, len(list((job.folder / "starts").iterdir()))) == ([0, 0], 1)


def test_other_nodes_lines_wait_for_the_end_of_a_progress_bar(tmp_path):
    stream = Stream(LocalFolder(tmp_path), "log")
    log, lines = MergedLog(stream), Lines()

    log.write(b"\r1/3")
    log.add("n2", lines.take(b"\r1/3\r2/3") + lines.take(b"\r3/3\r") + lines.take(b"\nhalf a "))
    log.write(b"\r3/3\n\r1/3")
    log.add("n2", lines.take(b"line") + lines.finish())
    log.flush()
    stream.close()

    assert (tmp_path / "log").read_bytes() == b"\r1/3\r3/3\n[n2] 3/3\n\r1/3\n[n2] half a line\n"


def test_only_a_caller_with_the_key_is_heard():
    accepted = []
    with wire.listen(wire.LOOPBACK) as server:
        host = threading.Thread(target=lambda: accepted.extend(wire.accept(server, "key") for _ in range(3)))
        host.start()
        socket.create_connection(server.getsockname()).close()
        with pytest.raises(ConnectionError):
            wire.dial(*server.getsockname(), "an earlier start's key")
        wire.dial(*server.getsockname(), "key").send("hello")
        host.join()

    assert [link and link.receive() for link in accepted] == [None, None, "hello"]


def test_the_first_node_learns_that_another_cannot_reach_it(tmp_path, monkeypatch):
    def blocked(*_):
        raise ConnectionRefusedError("blocked")

    monkeypatch.setattr(meeting.wire, "dial", blocked)
    monkeypatch.setattr(meeting, "DIALLING_SECONDS", 0)
    with concurrent.futures.ThreadPoolExecutor() as threads:
        visit = threads.submit(meeting.visit, meeting.Seat(1, 2, tmp_path), lambda: False)
        with pytest.raises(meeting.Unmet, match=r"cannot reach port \d+ of 127.0.0.1 \(blocked\)"):
            meeting.host(meeting.Seat(0, 2, tmp_path))
        assert isinstance(visit.exception(), meeting.Unmet)
