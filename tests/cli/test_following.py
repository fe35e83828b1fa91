import json
import signal

from gpuportal.practice.processes import wait_until
from tests.cli.serving import answer, change, launch, on_a_terminal, print_to_log


def test_a_followed_log_loses_and_repeats_nothing_through_a_restart(server, alice):
    job = alice.submit()
    print_to_log(job, b"one\n")
    with launch("logs", job.pk, "-f", "--timeout", 60) as process:
        assert process.stdout.readline() == b"one\n"
        server.stop()
        wait_until(lambda: b"Trying again" in process.stderr.readline(), 30, "word of the outage")
        print_to_log(job, b"tw\xc3\xb6 \xff\r\x1b]0;raw\x07\n")
        change(job, state="failed", reason="It exited with code 1.")
        server.faults["/log"] = [server.cut_off(3), answer("503 Starting")]
        server.start()
        assert process.stdout.read() == b"tw\xc3\xb6 \xff\r\x1b]0;raw\x07\n"
        assert (process.wait(30), b"failed. It exited with code 1." in process.stderr.read()) == (10, True)


def test_lines_that_come_with_the_ending_are_printed_as_json_in_whole_characters(server, alice, run):
    job = alice.submit()
    print_to_log(job, b"caf\xc3")

    def end():
        print_to_log(job, b"\xa9\n")
        change(job, state="succeeded")

    server.faults["/log"] = [server.after(end)]
    *pieces, last = map(json.loads, run("logs", job.pk, "-f", "--json").out.splitlines())
    assert [(piece["log"], piece["offset"]) for piece in pieces] == [("caf", 3), ("é\n", 6)]
    assert last["job"]["state"] == "succeeded"
    assert json.loads(run("logs", job.pk, "--json", "--offset", 1).out) == {"id": job.pk, "log": "afé\n", "offset": 6}


def test_the_exit_code_says_how_the_job_came_to_rest(server, alice, run):
    job = alice.submit()
    for state, code in {"succeeded": 0, "failed": 10, "cancelled": 11, "held": 12, "paused": 13}.items():
        change(job, state=state)
        run("status", job.pk)
        assert json.loads(run("status", job.pk, "--wait", "--json", code=code).out)["state"] == state
    for fields in ({"state": "from-a-later-release"}, {"state": "held", "cancel_requested": True}):
        change(job, **fields)
        assert "Nothing was cancelled" in run("logs", job.pk, "-f", "--timeout", 0.01, code=14).err
    server.faults[f"/jobs/{job.pk}"] = [None, *[answer("503 Starting")] * 50]
    assert "503" in run("status", job.pk, "--wait", "--timeout", 0.3, code=14).err
    run("logs", job.pk + 1, "-f", code=4)


def test_a_terminal_gets_the_colours_of_a_log_and_none_of_its_commands(server, alice):
    job = alice.submit()
    print_to_log(job, "\x1b[32mgreen\x1b[0m\r\x1b[K\x1b]0;title\x07\x1b[6n\x9b2J\x1b]0;x\x07\n".encode())
    server.faults["/log"] = [server.cut_off(3)]
    code, shown = on_a_terminal("logs", job.pk)
    assert code == 0 and "\x1b[32mgreen\x1b[0m\r\x1b[K" + r"\x1b]0;title\x07\x1b[6n\x9b2J" in shown


def test_a_closed_pipe_and_ctrl_c_end_quietly(server, alice):
    job = alice.submit()
    print_to_log(job, b"a line\n" * 100_000)
    with launch("logs", job.pk) as head, launch("status", job.pk, "--wait") as waiter:
        head.stdout.readline()
        head.stdout.close()
        assert (head.wait(30), head.stderr.read()) == (141, b"")
        assert b"submitting" in waiter.stderr.readline()
        waiter.send_signal(signal.SIGINT)
        assert (waiter.wait(30), waiter.stderr.read()) == (130, b"")
    job.refresh_from_db()
    assert not job.cancel_requested
