"""What both transports promise."""

import hashlib
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from gpuportal.schedulers.errors import Unreachable
from gpuportal.schedulers.local import LocalTransport
from gpuportal.schedulers.transport import CHANNELS, TRANSFER_CHANNELS


@pytest.fixture(params=["local", pytest.param("ssh", marks=pytest.mark.slow)])
def transport(request):
    if request.param == "ssh":
        return request.getfixturevalue("connect")()
    request.getfixturevalue("home")
    return LocalTransport()


def test_a_reply_holds_the_status_and_both_streams_exactly(transport):
    reply = transport.run("""printf 'é\\0"$x"'; echo warning >&2; exit 3""")

    assert (reply.code, reply.stdout, reply.stderr) == (3, 'é\0"$x"'.encode(), b"warning\n")


def test_a_script_runs_in_the_home_and_may_be_longer_than_a_command_line(transport):
    reply = transport.run(f'text={"x" * 500_000}; [ "$PWD" = "$HOME" ] && echo ${{#text}}')

    assert reply.text == "500000\n"


def test_each_script_of_a_round_trip_has_its_own_reply(transport):
    replies = transport.run_each(["echo $word; word=changed", "echo 007 >&2; exit 5", "printf $word"], before="word=hi")

    assert [(reply.code, reply.text) for reply in replies] == [(0, "hi\n"), (5, "007\n"), (0, "hi")]


def test_a_flood_on_stderr_is_drained_and_only_its_end_kept(transport):
    reply = transport.run("head -c 8000000 /dev/zero >&2; echo last >&2; echo done")

    assert reply.text == "done\n"
    assert reply.stderr.endswith(b"last\n")
    assert len(reply.stderr) < 100_000


def test_an_endless_answer_is_cut_off(transport):
    with pytest.raises(Unreachable, match="longer than"):
        transport.run("yes", limit=1000)
    assert transport.run("printf 12345", limit=5).text == "12345"


def test_a_call_ends_at_its_deadline_and_leaves_no_process(transport, wait_for):
    began = time.monotonic()
    with pytest.raises(Unreachable, match="had not answered"):
        transport.run("echo $$ > overdue.pid; exec sleep 300", seconds=1)

    assert time.monotonic() - began < 5
    wait_for(lambda: transport.run("grep -qs sleep /proc/$(cat overdue.pid)/cmdline").code != 0, 10)


def test_bytes_go_up_and_come_down_unchanged(transport):
    data, received = random.Random(1).randbytes(6 << 20), bytearray()

    sent = transport.upload("cat > random.bin", [data[:1], data[1:]], len(data))
    transport.download("cat random.bin; rm random.bin", received.extend, len(data))

    assert sent.code == 0
    assert hashlib.sha256(received).digest() == hashlib.sha256(data).digest()


def test_a_script_may_refuse_its_upload(transport):
    reply = transport.upload("echo full >&2; exit 1", [bytes(1 << 20)] * 50, 50 << 20)

    assert (reply.code, reply.complaint) == (1, "full")


def test_a_failure_of_the_source_is_not_blamed_on_the_cluster(transport):
    def source():
        yield b"begun"
        raise OSError("the portal's disk failed")

    with pytest.raises(OSError, match="portal's disk"):
        transport.upload("cat > /dev/null", source(), 100)


def test_calls_share_a_bounded_number_of_channels(transport):
    script = "mkdir -p busy; : > busy/$$; sleep 0.3; ls busy | wc -l; rm busy/$$"

    with ThreadPoolExecutor(24) as pool:
        counts = [int(reply.text) for reply in pool.map(transport.run, [script] * 24)]

    assert 1 < max(counts) <= CHANNELS


def test_stuck_transfers_leave_room_for_watching(transport, wait_for):
    begun, release = set(), threading.Event()

    def sink(_):
        begun.add(threading.get_ident())
        release.wait(30)

    with ThreadPoolExecutor(12) as pool:
        transfers = [pool.submit(transport.download, "head -c 4000000 /dev/zero", sink, 4_000_000) for _ in range(12)]
        wait_for(lambda: len(begun) == TRANSFER_CHANNELS)
        watched = transport.run("echo watching", seconds=10)
        finished = [transfer for transfer in transfers if transfer.done()]
        release.set()

    assert (watched.text, finished) == ("watching\n", [])
    assert [transfer.result().code for transfer in transfers] == [0] * 12


def test_closing_ends_the_calls_under_way_and_refuses_more(transport):
    begun = threading.Event()

    with ThreadPoolExecutor() as pool:
        call = pool.submit(transport.download, "while echo more; do sleep 0.1; done", lambda _: begun.set(), 1000)
        assert begun.wait(10)
        transport.close()

        assert isinstance(call.exception(5), Unreachable)
    with pytest.raises(Unreachable, match="closed"):
        transport.run("true")
