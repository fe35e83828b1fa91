"""The compose file's services as plain processes: its commands, environments, mounts and health checks.

What Docker would give is stood in for: folders for mounts, loopback ports for the networks, a name server that gives
`web` an address for each replica, and the first steps of the PostgreSQL image's entry point.
"""

import contextlib
import os
import re
import shutil
import socket
import socketserver
import struct
import subprocess
import sys
import tempfile
import threading
import time
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

import psycopg
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from gpuportal.practice import tools
from gpuportal.practice.processes import Child, wait_until_ready
from tests import programs
from tests.deployment import compose
from tests.stack.harness import ROOT, free_port

WEB_ADDRESSES = ("127.0.0.2", "127.0.0.3")
# PostgreSQL refuses root. In a user namespace, root's files are those of an ordinary user.
_NOT_ROOT = [] if os.getuid() else ["bwrap", "--unshare-user", "--uid", "65534", "--dev-bind", "/", "/"]


@dataclass
class Container:
    service: str
    child: Child
    environment: dict
    check: list

    def is_healthy(self):
        return subprocess.run(self.check, env=self.environment, capture_output=True, check=False).returncode == 0

    def wait_until_healthy(self):
        """A check may start a Python, so it is not repeated at once."""
        wait_until_ready(self.child, lambda: self.is_healthy() or time.sleep(0.5), 120)


class Deployment:
    def __init__(self, **variables):
        self.folder = Path(tempfile.mkdtemp(prefix="compose-", dir="/tmp"))  # short enough for a socket
        self.ports = {inside: free_port() for inside in (80, 443, 2020, 5432, 6379, 8000)}
        self.url = f"https://localhost:{self.ports[443]}"
        domain = {"GPUPORTAL_DOMAIN": f"localhost:{self.ports[443]}", "GPUPORTAL_CERTIFICATE": "files"}
        variables["GPUPORTAL_HOSTS"] = ",".join(WEB_ADDRESSES)  # each stands for a container's 127.0.0.1
        self.services = compose.config(self.folder, compose.filled(**domain, **variables))["services"]
        self.certificate = _self_signed(self.folder / "deploy/certs")
        self.containers = []
        self._cleanup = contextlib.ExitStack()
        self._cleanup.callback(shutil.rmtree, self.folder, ignore_errors=True)

    def up(self):
        """Each service starts once those that it depends on are healthy, together with all others that can."""
        self._keep_caddy_on_loopback(self._serve_names())
        waiting = dict(self.services)
        while waiting:
            ready = [name for name, service in waiting.items() if not waiting.keys() & service.get("depends_on", {})]
            replicas = {name: waiting.pop(name).get("deploy", {}).get("replicas", 1) for name in ready}
            for container in [self.start(name) for name in ready for _ in range(replicas[name])]:
                container.wait_until_healthy()

    def down(self):
        self._cleanup.close()

    def of(self, service):
        return [each for each in self.containers if each.service == service and each.child.alive()]

    def start(self, name):
        service, number = self.services[name], sum(each.service == name for each in self.containers)
        local = self._localizer(name, number)
        environment = self._environment(name, local)
        command = [local(word) for word in service["command"]]
        if name == "postgres":
            command = self._set_up_postgresql(command, environment, local)
        kind, *check = map(local, service["healthcheck"]["test"])
        child = Child(f"{name}-{number}", command, self.folder / "logs" / f"{name}-{number}.log", environment)
        self._cleanup.callback(child.stop, grace=3)
        if name == "postgres":
            self._cleanup.callback(subprocess.call, [*_NOT_ROOT, "pg_ctl", "stop", "-m", "immediate"], env=environment)
        self.containers.append(Container(name, child, environment, check if kind == "CMD" else ["sh", "-c", *check]))
        return self.containers[-1]

    def execute(self, *command):
        """As `docker compose exec web` would."""
        options = {"env": self.of("web")[0].environment, "cwd": self.folder, "capture_output": True, "text": True}
        ran = subprocess.run(command, timeout=120, check=False, **options)
        assert ran.returncode == 0, ran.stderr
        return ran.stdout.strip()

    def query(self, sql):
        with psycopg.connect(self.of("web")[0].environment["GPUPORTAL_DATABASE_URL"]) as database:
            return database.execute(sql).fetchall()

    def logs(self):
        return "\n".join(f"== {file.name}\n{file.read_text()}" for file in sorted(self.folder.glob("logs/*")))

    def _localizer(self, name, number):
        mounts = {"/tmp": self.folder / f"{name}-{number}"}
        for volume in self.services[name].get("volumes", ()):
            mounts[volume["target"]] = self.folder / volume["source"]
        for source in mounts.values():
            source.exists() or source.mkdir()
        address = WEB_ADDRESSES[number] if name == "web" else "127.0.0.1"

        def local(word):
            word = re.sub(rf"(?<![\w/])({'|'.join(mounts)})\b", lambda found: str(mounts[found[0]]), word)
            word = re.sub(r"0\.0\.0\.0|127\.0\.0\.1(?=:8000)", address, word)
            word = re.sub(r"@(postgres|redis):", "@127.0.0.1:", word)
            return re.sub(r"\b(2020|5432|6379|8000)\b", lambda found: str(self.ports[int(found[0])]), word)

        return local

    def _environment(self, name, local):
        found = [Path(sys.executable).parent, programs.postgresql(), programs.deployment()]
        path = os.pathsep.join(map(str, [*found, tools.install_redis(print).parent, os.environ["PATH"]]))
        image = {"PATH": path, "PYTHONPATH": str(ROOT), "HOME": local("/tmp"), "LANG": "C.UTF-8"}
        return image | {key: local(value) for key, value in self.services[name]["environment"].items()}

    def _set_up_postgresql(self, command, environment, local):
        environment["PGDATA"] = local("/var/lib/postgresql/data")
        options = {"env": environment, "check": True, "stdout": subprocess.DEVNULL, "text": True}
        login = ["-U", environment["POSTGRES_USER"], "--auth=scram-sha-256", f"--pwfile={local('/tmp/password')}"]
        Path(local("/tmp/password")).write_text(environment["POSTGRES_PASSWORD"])
        subprocess.run([*_NOT_ROOT, "initdb", *login, "--no-sync"], **options)
        creation = f"CREATE DATABASE {environment['POSTGRES_DB']}"
        subprocess.run([*_NOT_ROOT, "postgres", "--single", "-F", "postgres"], input=creation, **options)
        return [*_NOT_ROOT, *command, "-k", local("/tmp"), "-F"]

    def _serve_names(self):
        server = self._cleanup.enter_context(socketserver.UDPServer(("127.0.0.1", 0), _Names))
        threading.Thread(target=server.serve_forever, daemon=True).start()
        self._cleanup.callback(server.shutdown)
        return server.server_address[1]

    def _keep_caddy_on_loopback(self, names_port):
        file = self.folder / "deploy/Caddyfile"
        text = file.read_text()
        for old, new in {
            "admin off": f"admin off\ndefault_bind 127.0.0.1\nhttp_port {self.ports[80]}\nhttps_port {self.ports[443]}",
            "web 8000 {": f"web {self.ports[8000]} {{\nresolvers 127.0.0.1:{names_port}",
            ":2020": f":{self.ports[2020]}",
            "/certs/": f"{self.certificate.parent}/",
        }.items():
            assert old in text
            text = text.replace(old, new)
        file.write_text(text)


class _Names(socketserver.BaseRequestHandler):
    """Answers a DNS question about `web` with the replicas' addresses, and any other with none."""

    def handle(self):
        asked, connection = self.request
        question = asked[12 : asked.index(b"\0", 12) + 5]
        addresses = WEB_ADDRESSES if question == b"\x03web\0\0\x01\0\x01" else ()
        records = [struct.pack("!HHHIH", 0xC00C, 1, 1, 60, 4) + socket.inet_aton(each) for each in addresses]
        head = asked[:2] + struct.pack("!HHHHH", 0x8580, 1, len(records), 0, 0)
        connection.sendto(head + question + b"".join(records), self.client_address)


def _self_signed(folder):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "localhost")])
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(30))
    builder = builder.add_extension(x509.SubjectAlternativeName([x509.DNSName("localhost")]), critical=False)
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    (folder / "privkey.pem").write_bytes(private)
    (folder / "fullchain.pem").write_bytes(builder.sign(key, hashes.SHA256()).public_bytes(pem))
    return folder / "fullchain.pem"
