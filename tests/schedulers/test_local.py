import subprocess

import pytest

from gpuportal.schedulers import framing
from gpuportal.schedulers.errors import Unreachable
from gpuportal.schedulers.local import LocalTransport

pytestmark = pytest.mark.usefixtures("home")


def test_what_a_login_prints_around_the_script_is_cut_off():
    chatty = LocalTransport(["sh", "-c", 'printf Welcome; echo Quota >&2; "$@"; echo Bye; echo Bye >&2; exit 9', "sh"])

    reply = chatty.run("echo out; echo err >&2")

    assert (reply.code, reply.stdout, reply.stderr) == (0, b"out\n", b"err\n")


def test_a_login_that_runs_nothing_is_quoted():
    with pytest.raises(Unreachable, match="Your account has expired"):
        LocalTransport(["sh", "-c", "echo Your account has expired"]).run("true")


def test_a_missing_prefix_is_named():
    with pytest.raises(Unreachable, match="no-such-program"):
        LocalTransport(["no-such-program"]).run("true")


def test_the_portals_secrets_stay_out_of_the_environment(monkeypatch):
    monkeypatch.setenv("SECRET_KEY", "hidden")

    assert "hidden" not in LocalTransport().run("env").text


def test_a_script_that_is_cut_short_does_not_run(home):
    whole = framing.wrap("touch made-in-full", framing.new_marker(), 10)

    for length in range(len(whole) - 25, len(whole)):
        subprocess.run(["/bin/sh", "-c", framing.BOOTSTRAP], input=whole[:length], capture_output=True, timeout=10)

    assert list(home.iterdir()) == []


@pytest.mark.parametrize("size", [1, 2, 7, 31, 32, 33, 1000])
def test_markers_are_found_however_the_stream_is_cut(size):
    marker = framing.new_marker()
    stream = f"banner{marker}answer{marker[:-1]}!{marker}042farewell".encode()
    unwrapper = framing.Unwrapper(marker)

    answer = b"".join(unwrapper.feed(stream[start : start + size]) for start in range(0, len(stream), size))

    assert (unwrapper.noise, answer, unwrapper.code) == (b"banner", f"answer{marker[:-1]}!".encode(), 42)
