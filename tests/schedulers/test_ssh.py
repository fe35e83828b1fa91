import contextlib
import random
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import paramiko
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
from paramiko import common

from gpuportal.practice.processes import wait_until
from gpuportal.schedulers.errors import LoginRefused, Unreachable
from gpuportal.schedulers.folders import JobFolders
from gpuportal.schedulers.session import _Outlet
from gpuportal.schedulers.ssh import parse_host_key


def public_line(key):
    return key.public_key().public_bytes(serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH).decode()


ED25519 = public_line(ed25519.Ed25519PrivateKey.generate())


class Relay:
    """A network between the transport and the practice sshd, which can lose its connections."""

    def __init__(self, port):
        self.connections = 0
        self._allowance = None
        self._links, self._frozen = [], set()
        self._closed = threading.Event()
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, args=[port], daemon=True).start()

    def cut(self):
        """The present connections, and not the one that the transport may make in their place meanwhile."""
        for link in self._links.copy():
            with contextlib.suppress(OSError):
                link.shutdown(socket.SHUT_RDWR)

    def cut_after(self, size):
        """Once the server has sent this many more bytes."""
        self._allowance = size

    def freeze(self):
        """The present connections pass nothing more, and stay open."""
        self._frozen.update(self._links)

    def close(self):
        self._closed.set()
        self._links.append(self._listener)
        self.cut()
        for link in self._links:
            link.close()

    def _accept(self, port):
        with contextlib.suppress(OSError):
            while True:
                pair = self._listener.accept()[0], socket.create_connection(("127.0.0.1", port))
                self.connections += 1
                self._links += pair
                for way in ((*pair, False), (*pair[::-1], True)):
                    threading.Thread(target=self._pass, args=way, daemon=True).start()

    def _pass(self, source, target, counts):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                if source in self._frozen:
                    self._closed.wait()
                target.sendall(data)
                if counts and self._allowance is not None:
                    self._allowance -= len(data)
                    if self._allowance < 0:
                        self._allowance = None
                        self.cut()
                        return
            target.shutdown(socket.SHUT_WR)


@pytest.fixture
def relay(practice):
    with contextlib.closing(Relay(practice.access.port)) as relay:
        yield relay


@pytest.mark.slow
def test_one_connection_is_made_lazily_and_shared(connect, relay):
    transport = connect(port=relay.port)
    assert relay.connections == 0

    with ThreadPoolExecutor(12) as pool:
        replies = list(pool.map(transport.run, [f"echo {number}" for number in range(100)]))

    assert [int(reply.text) for reply in replies] == list(range(100))
    assert relay.connections == 1


@pytest.mark.slow
@pytest.mark.parametrize("fault", [Relay.cut, Relay.freeze])
def test_a_connection_that_died_while_idle_is_replaced(connect, relay, fault):
    transport = connect(port=relay.port)
    transport.run("true")

    fault(relay)

    assert transport.run("echo again", seconds=3).text == "again\n"
    assert relay.connections == 2


@pytest.mark.slow
def test_a_fetch_that_is_cut_goes_on_where_it_stopped(practice, connect, relay, tmp_path):
    data, folder, target = random.Random(2).randbytes(8 << 20), practice.access.work_root, tmp_path / "fetched"
    transport = connect(port=relay.port)
    transport.upload(f"cat > {folder}/large.bin", [data], len(data))
    relay.cut_after(5 << 20)

    with pytest.raises(Unreachable, match="lost"):
        JobFolders(transport).fetch(folder, "large.bin", target, len(data))
    assert 0 < target.stat().st_size < len(data)
    relay.cut_after(7 << 20)  # too little for a second try from the beginning
    JobFolders(transport).fetch(folder, "large.bin", target, len(data))

    assert target.read_bytes() == data


@pytest.mark.slow
def test_the_connection_outlasts_changes_of_its_keys_while_channels_close(connect, relay, monkeypatch):
    monkeypatch.setattr(paramiko.Packetizer, "REKEY_BYTES", 1 << 16)
    transport = connect(port=relay.port)

    with ThreadPoolExecutor(6) as pool:
        replies = list(pool.map(transport.run, ["head -c 70000 /dev/zero"] * 60))

    assert {len(reply.stdout) for reply in replies} == {70000}
    assert relay.connections == 1


@pytest.mark.slow
@pytest.mark.parametrize("say", [paramiko.Channel.shutdown_write, lambda late: late.send(b"x")], ids=["end", "data"])
def test_a_message_that_its_channels_close_overtakes_costs_no_connection(practice, connect, relay, monkeypatch, say):
    transport, gate = connect(port=relay.port), f"{practice.access.work_root}/gate-{relay.port}"
    transport.run("true")
    session = transport._connection.session
    channel = session.open_streaming(30)
    channel.exec_command(f"until rm {gate}; do sleep 0.1; done")

    def send_late(message):
        monkeypatch.undo()
        transport.run(f"touch {gate}")
        wait_until(lambda: channel.closed, 30, "the channel to close")
        assert transport._connection.answers(30)  # so the close has been confirmed
        session._send_user_message(message)

    monkeypatch.setattr(session, "_send_user_message", send_late)
    say(channel)

    assert channel.closed and transport._connection.answers(30)


def test_a_channel_sends_no_data_after_its_end_and_nothing_after_its_close():
    outlet = _Outlet(None)
    kinds = ["DATA", "EOF", "DATA", "WINDOW_ADJUST", "CLOSE", "WINDOW_ADJUST", "EOF"]

    sent = [kind for kind in kinds if outlet.lets_out(paramiko.Message(getattr(common, f"cMSG_CHANNEL_{kind}")))]

    assert sent == ["DATA", "EOF", "WINDOW_ADJUST", "CLOSE"]


@pytest.mark.slow
def test_an_upload_into_a_silent_network_gives_up(connect, relay, monkeypatch):
    monkeypatch.setattr("gpuportal.schedulers.exchange.STALL_SECONDS", 1)

    def source():
        relay.freeze()
        yield from [bytes(1 << 20)] * 100

    began = time.monotonic()
    with pytest.raises(Unreachable, match="had not answered"):
        connect(port=relay.port).upload("cat > /dev/null", source(), 100 << 20)

    assert time.monotonic() - began < 10


@pytest.mark.slow
@pytest.mark.parametrize(
    "pinned", [ED25519, public_line(ec.generate_private_key(ec.SECP256R1()))], ids=["same", "other"]
)
def test_a_host_is_refused_unless_it_shows_the_pinned_key_of_whatever_type(connect, pinned):
    with pytest.raises(LoginRefused, match="not the pinned SHA256:"):
        connect(host_key=pinned).run("true")


@pytest.mark.slow
def test_a_key_that_is_unknown_or_unreadable_is_a_refused_login(connect, tmp_path):
    key, key_file = ed25519.Ed25519PrivateKey.generate(), tmp_path / "key"
    transport = connect(key_file=key_file)
    with pytest.raises(LoginRefused, match="Could not read the private key"):
        transport.run("true")

    form = serialization.Encoding.PEM, serialization.PrivateFormat.OpenSSH, serialization.NoEncryption()
    key_file.write_bytes(key.private_bytes(*form))

    with pytest.raises(LoginRefused, match="refused the key"):
        transport.run("true")


@pytest.mark.slow
def test_a_refused_login_is_not_tried_again_until_the_rest_is_over(connect, practice, tmp_path):
    key_file = tmp_path / "key"
    transport = connect(key_file=key_file, rest_seconds=3)
    with pytest.raises(LoginRefused):
        transport.run("true")

    key_file.write_bytes(practice.access.key_file.read_bytes())
    with pytest.raises(LoginRefused, match="Could not read the private key"):
        transport.run("true")

    wait_until(lambda: not transport.refusal, 30, "the rest to end")
    assert transport.run("echo in").stdout == b"in\n"


@pytest.mark.slow
@pytest.mark.parametrize("listening", [False, True])
def test_a_host_that_does_not_answer_is_unreachable_but_not_a_refusal(connect, listening):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        if listening:
            silent.listen()
        began = time.monotonic()

        with pytest.raises(Unreachable) as caught:
            connect(port=silent.getsockname()[1]).run("true", seconds=1)

    assert not isinstance(caught.value, LoginRefused)
    assert time.monotonic() - began < 5


def test_host_keys_of_each_type_are_read():
    keys = (
        ed25519.Ed25519PrivateKey.generate(),
        ec.generate_private_key(ec.SECP384R1()),
        rsa.generate_private_key(3, 2048),
    )

    for line in map(public_line, keys):
        assert parse_host_key(f" {line} root@login\n").get_base64() == line.split()[1]


@pytest.mark.parametrize(
    "line",
    [
        *("", "ssh-ed25519", "ssh-ed25519 !!!!", "ssh-ed25519 é"),
        *(ED25519[:-4], f"@revoked login {ED25519}", f"{ED25519}\n{ED25519}", ED25519.replace("ed25519", "rsa")),
    ],
    ids=range(8),
)
def test_a_bad_host_key_is_refused_with_an_example(line):
    with pytest.raises(ValueError, match="ssh-ed25519 AAAA"):
        parse_host_key(line)
