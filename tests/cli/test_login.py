import io
import json
import subprocess
import sys

import pytest

from gpuportal.cli import CLIENT_COMMANDS
from gpuportal.cli.client import credentials
from gpuportal.cli.client.exits import Failure
from tests.cli.serving import Server, answer, on_a_terminal


@pytest.fixture
def logged_out(server, monkeypatch):
    monkeypatch.delenv("GPUPORTAL_URL")
    monkeypatch.delenv("GPUPORTAL_TOKEN")
    return server


def test_a_login_is_checked_kept_private_and_forgotten(logged_out, run, monkeypatch):
    url, token = logged_out.url, logged_out.token
    assert "gpuportal login URL" in run("status", code=3).err
    assert "does not know this token" in run("login", url, "--token", "wrong", code=3).err
    assert not credentials.path().exists()
    for encoding in ("ascii", "utf-8-sig", "utf-16"):
        piped = io.BufferedReader(io.BytesIO(f"{token}\r\n".encode(encoding)))
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(piped))
        said = run("login", f"{url}/tokens", "--json")
        assert (json.loads(said.out)["username"], token in said.out + said.err) == ("alice", False)
    assert [path.stat().st_mode & 0o777 for path in (credentials.path(), credentials.path().parent)] == [0o600, 0o700]
    assert "no jobs" in run("status").err
    run("logout")
    assert token not in credentials.path().read_text()
    run("status", code=3)
    credentials.path().write_text("[")
    assert "is damaged" in run("status", code=1).err


def test_the_prompt_does_not_show_the_token(logged_out):
    code, shown = on_a_terminal("login", logged_out.url, typed=f"{logged_out.token}\n".encode(), after=b"/tokens: ")
    assert (code, "as alice" in shown, logged_out.token in shown) == (0, True, False)


def test_a_token_goes_only_to_its_own_portal(logged_out, run, monkeypatch):
    run("login", logged_out.url, "--token", logged_out.token)
    with Server() as other:
        logged_out.faults["/jobs"] = [answer("307 Moved", Location=f"{other.url}/api/v1/jobs")]
        assert f"redirects to {other.url}" in run("status", code=6).err
        monkeypatch.setenv("http_proxy", other.url)
        monkeypatch.setenv("no_proxy", "")
        run("status")
        monkeypatch.setenv("GPUPORTAL_URL", other.url)
        run("status", code=3)
        assert other.seen == []
        monkeypatch.setenv("GPUPORTAL_TOKEN", logged_out.token)
        run("status")
        assert len(other.seen) == 1


def test_what_is_not_a_portal_is_named(server, run):
    server.faults["/me"] = [answer("200 OK", b"<html>"), answer("404 Not Found", b"<html>")]
    for _ in range(2):
        assert "Check that it is the portal's address" in run("login", "--token", "abc", code=6).err
    server.stop()
    assert "cannot be reached: Connection refused" in run("logs", 1, "-f", code=6).err


def test_addresses_are_read_as_people_give_them():
    assert credentials.address("GPU.example.org/jobs/7") == "https://gpu.example.org"
    assert credentials.address(" https://gpu.example.org:443/api/v1/ ") == "https://gpu.example.org"
    assert credentials.address("localhost:8000") == "http://localhost:8000"
    assert credentials.address("http://[::1]:8000/sign-in/secret") == "http://[::1]:8000"
    for text in ("", "ftp://example.org", "https://me:secret@example.org", "example.org:port", "http://[", "a b"):
        with pytest.raises(Failure, match="portal's address"):
            credentials.address(text)


def test_the_commands_import_only_the_standard_library():
    code = f"""
import contextlib, sys
before = set(sys.modules)
from gpuportal.cli import main
for command in {list(CLIENT_COMMANDS)}:
    with contextlib.suppress(SystemExit):
        main([command, "--help"])
print({{name.partition(".")[0] for name in sys.modules.keys() - before}} - sys.stdlib_module_names, file=sys.stderr)
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert (done.stderr, done.stdout.count("\n  --json ")) == ("{'gpuportal'}\n", len(CLIENT_COMMANDS))
