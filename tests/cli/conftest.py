import signal
from types import SimpleNamespace

import pytest

from gpuportal.cli import client
from portal.models import ApiToken
from tests.cli.serving import Server


@pytest.fixture(autouse=True)
def surroundings(monkeypatch, tmp_path):
    """A folder to work in, and none of the developer's logins."""
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    monkeypatch.setenv("TERM", "xterm")
    for name in ("GPUPORTAL_URL", "GPUPORTAL_TOKEN", "PYTHONUNBUFFERED"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def server(transactional_db, alice, monkeypatch):
    """The portal's web application, with no worker, and alice's token for it in the environment."""
    with Server() as server:
        server.token = ApiToken.issue(alice.user)
        monkeypatch.setenv("GPUPORTAL_URL", server.url)
        monkeypatch.setenv("GPUPORTAL_TOKEN", server.token)
        yield server


@pytest.fixture
def run(capfdbinary):
    """The command, in this process. It must end with `code`."""

    def run(command, *words, code=0):
        handlers = {number: signal.getsignal(number) for number in (signal.SIGTERM, signal.SIGHUP)}
        capfdbinary.readouterr()
        try:
            ended = client.main(command, [str(word) for word in words])
        except SystemExit as error:
            ended = error.code
        finally:
            for number, handler in handlers.items():
                signal.signal(number, handler)
        out, err = capfdbinary.readouterr()
        assert ended == code, err.decode()
        return SimpleNamespace(raw=out, out=out.decode(errors="replace"), err=err.decode())

    return run
