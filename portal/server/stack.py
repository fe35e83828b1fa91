"""Start every part, start again one that dies, and stop them all."""

import contextlib
import http.client
import os
import shlex
import shutil
import signal
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from django.conf import settings
from django.contrib.auth.hashers import make_password
from django.core.management.base import CommandError
from django.db import close_old_connections

from clusters import leases
from clusters.models import Cluster
from gpuportal.practice import PracticeError, tools
from gpuportal.practice.clusters import PracticeClusters
from gpuportal.practice.folders import try_lock
from gpuportal.practice.processes import Child, wait_until
from gpuportal.practice.redis import Redis
from portal import home
from portal.management import database
from portal.models import User
from portal.server import address, practice, web
from portal.views import signin

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_DEATHS_A_MINUTE = 10


@dataclass
class _Part:
    start: Callable[[], Child]
    stop: Callable[[], None]
    child: Child
    deaths: list[float] = field(default_factory=list)


def run(port: int, with_practice: bool) -> None:
    with (settings.HOME / home.LOCK_FILE).open("ab") as lock:
        if not try_lock(lock):
            raise CommandError(
                f"A portal is already running for {settings.HOME}, at {address.recall()}. "
                "Use that one, or set GPUPORTAL_HOME to another folder."
            )
        stack = _Stack(port, address.claim(port))
        for number in _STOP_SIGNALS:
            signal.signal(number, _interrupt)
        try:
            stack.start(with_practice)
            stack.supervise()
        except KeyboardInterrupt:
            _say("\nStopping. Unfinished jobs go on at the next start.")
        finally:
            _ignore_signals()
            stack.stop()


def _interrupt(*_: object) -> None:
    _ignore_signals()
    raise KeyboardInterrupt


def _ignore_signals() -> None:
    for number in _STOP_SIGNALS:
        signal.signal(number, lambda *_: None)


def _say(text: str) -> None:
    with contextlib.suppress(OSError):  # the terminal may have been closed
        print(text, flush=True)


class _Stack:
    def __init__(self, port: int, url: str) -> None:
        self._port = port
        self._url = settings.PUBLIC_URL if settings.DEPLOYED else url
        self._parts: list[_Part] = []
        self._cleanup = contextlib.ExitStack()

    def start(self, with_practice: bool) -> None:
        _say(f"Keeping data in {settings.HOME}")
        if settings.OWN_REDIS:
            self._start_redis()
        _say("Preparing the database")
        database.migrate()
        # A worker that was killed would otherwise hold its accounts until their leases ran out.
        leases.revoke_all()
        self._start_practice(with_practice)
        _say("Starting the worker and the web server")
        self._start_python("worker", [sys.executable, "-P", "-m", "gpuportal.cli", "worker"])
        self._start_python("web", web.command(f"{address.HOST}:{self._port}", processes=2, grace_seconds=1))
        wait_until(self._is_ready, 120, f"the portal to answer (see {settings.HOME / 'logs'})")
        self._welcome()

    def supervise(self) -> None:
        while True:
            time.sleep(0.2)
            for part in self._parts:
                if not part.child.alive():
                    self._revive(part)

    def stop(self) -> None:
        self._cleanup.close()

    def _add(self, start: Callable[[], Child], stop: Callable[[], None] | None = None) -> None:
        child = start()
        part = _Part(start, stop or (lambda: part.child.stop(grace=5)), child)
        self._cleanup.callback(part.stop)
        self._parts.append(part)

    def _start_redis(self) -> None:
        redis = Redis(settings.HOME, tools.install_redis(_say))

        def start() -> Child:
            redis.start()
            return redis.child

        _say("Starting Redis")
        self._add(start, redis.stop)

    def _start_practice(self, wanted: bool) -> None:
        clusters = PracticeClusters(settings.HOME / "practice")

        def start() -> Child:
            access = clusters.start()
            close_old_connections()
            practice.register(access)
            if not access.sandboxed:
                _say("The practice clusters have no sandbox on this machine, so only staff may use them.")
            return clusters.child

        try:
            if settings.DEPLOYED:
                raise PracticeError(Cluster.BARRED)
            if not wanted:
                raise PracticeError("The portal was started with --no-practice.")
            tools.install_clusters(_say)
            _say("Starting the practice clusters: HTCondor, Slurm and sshd")
            self._cleanup.callback(clusters.stop)
            self._add(start, clusters.stop)
        except PracticeError as error:
            clusters.stop()
            _say(f"Going on without the practice clusters. {error}")
            practice.withdraw(str(error).partition("\n")[0])

    def _start_python(self, name: str, argv: list[str]) -> None:
        environment = {**os.environ, "GPUPORTAL_HOME": str(settings.HOME)}
        self._add(lambda: Child(name, argv, settings.HOME / "logs" / f"{name}.log", environment))

    def _is_ready(self) -> bool:
        for part in self._parts:
            if not part.child.alive():
                raise CommandError(f"Could not start {part.child.name}. Its log ends:\n{part.child.output()}")
        connection = http.client.HTTPConnection(address.HOST, self._port, timeout=10)
        try:
            connection.request("GET", "/healthz")
            return connection.getresponse().status == 200
        except (OSError, http.client.HTTPException):
            return False
        finally:
            connection.close()

    def _welcome(self) -> None:
        defaults = {"is_staff": True, "password": make_password(None)}
        user = User.objects.get_or_create(username="admin", defaults=defaults)[0]
        if user.is_active:
            _say(f"\nReady. This link signs you in as {user}, once:\n\n    {self._url}{signin.new_link(user)}\n")
        else:
            _say(f"\nReady at {self._url}\n")
        # A checkout's command is not on the path.
        program = "gpuportal" if shutil.which("gpuportal") else shlex.quote(sys.argv[0])
        _say(f"For another link, run `{program} link NAME`. Ctrl-C stops everything.")

    def _revive(self, part: _Part) -> None:
        child, now = part.child, time.monotonic()
        part.deaths = [death for death in part.deaths if now - death < 60] + [now]
        if len(part.deaths) > _DEATHS_A_MINUTE:
            raise CommandError(f"Gave up on {child.name}, which keeps exiting. Its log ends:\n{child.output()}")
        _say(f"Starting {child.name} again after exit code {child.exit_code}. See {child.log}")
        part.stop()
        part.child = part.start()
