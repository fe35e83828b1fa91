import stat

import psutil
import pytest
import redis

from gpuportal.practice import PracticeError, tools
from gpuportal.practice.redis import Redis, socket_path


@pytest.fixture
def server(tmp_path, request):
    server = Redis(tmp_path / getattr(request, "param", "home"), tools.install_redis(print))
    server.start()
    yield server
    server.stop()


@pytest.mark.parametrize("server", ["home", "José's home #1", "long" * 50], indirect=True, ids=["plain", "odd", "long"])
def test_redis_listens_only_on_a_private_socket_which_goes_when_it_stops(server):
    with redis.Redis.from_url(f"unix://{server.socket}") as client:
        assert client.ping()
    assert psutil.Process(server.child.pid).net_connections("inet") == []
    assert stat.S_IMODE(server.socket.parent.stat().st_mode) == 0o700

    server.stop()
    assert not server.child.alive()
    assert not server.socket.parent.exists()


def test_homes_with_long_names_have_sockets_of_their_own(tmp_path):
    assert socket_path(tmp_path / ("long" * 50) / "a") != socket_path(tmp_path / ("long" * 50) / "b")


@pytest.mark.slow
def test_a_second_redis_does_not_take_the_socket(server, tmp_path):
    second = Redis(tmp_path / "home", tools.install_redis(print))
    with pytest.raises(PracticeError, match="already running"):
        second.start()
    second.stop()
    with redis.Redis(unix_socket_path=str(server.socket)) as client:
        assert client.info()["process_id"] == server.child.pid
