"""The portal's web application on a port of its own, with a place for faults; and a worker's part, played by hand."""

import contextlib
import hashlib
import os
import pty
import socket
import subprocess
import sys
import threading
from pathlib import Path

from django.core.files.base import ContentFile
from django.core.handlers.wsgi import WSGIHandler
from django.core.servers.basehttp import ThreadedWSGIServer
from django.test.testcases import QuietWSGIRequestHandler

from jobs import logs
from jobs.models import Artifact, Job
from jobs.transitions import locked

# A test run in the background ignores SIGINT, and its children would too.
COMMAND = ["env", "--default-signal=INT", sys.executable, "-m", "gpuportal.cli"]


class Server:
    """`faults[end of a path]` lists WSGI applications that take its next requests in turn. None lets one through."""

    def __init__(self):
        self.portal = WSGIHandler()
        self.faults = {}
        self.seen = []
        # Bound and never listening, so that the port stays this test's while the server is stopped.
        self._holder = socket.socket()
        self._holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._holder.bind(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self._holder.getsockname()[1]}"

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        self._holder.close()

    def start(self):
        self._http = ThreadedWSGIServer(self._holder.getsockname(), QuietWSGIRequestHandler)
        self._http.daemon_threads = False  # so that stopping waits for the requests under way
        self._http.set_app(self._answer)
        threading.Thread(target=self._http.serve_forever, args=[0.01]).start()

    def stop(self):
        self._http.shutdown()
        self._http.server_close()

    def _answer(self, request, start):
        self.seen.append(request)
        waiting = next((each for path, each in self.faults.items() if request["PATH_INFO"].endswith(path)), None)
        return ((waiting and waiting.pop(0)) or self.portal)(request, start)

    def cut_off(self, count):
        """A fault: the portal does its work, and only so many bytes of the answer's body arrive."""

        def application(request, start):
            with contextlib.closing(self.portal(request, start)) as response:
                yield b"".join(response)[:count]

        return application

    def after(self, change):
        """Not a fault: something happens between the portal's answer and its arrival."""

        def application(request, start):
            with contextlib.closing(self.portal(request, start)) as response:
                body = b"".join(response)
            change()
            return [body]

        return application


def answer(status, body=b"", **headers):
    def application(request, start):
        start(status, [("Content-Length", str(len(body))), *headers.items()])
        return [body]

    return application


def change(job, **fields):
    Job.objects.filter(pk=job.pk).update(**fields)


def print_to_log(job, data):
    with locked(job.pk) as row:
        logs.append(row, data)


def add_artifact(job, content, name="model.tar.gz", kind="model"):
    return Artifact.objects.create(
        job=job,
        submission=job.submissions.get(),
        **{"name": name, "kind": kind, "stage": "ready", "size": len(content)},
        sha256=hashlib.sha256(content).hexdigest(),
        file=ContentFile(content, name),
    )


def launch(*words, **options):
    environment = {**os.environ, "PYTHONPATH": str(Path(__file__).parents[2])}
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([*COMMAND, *map(str, words)], env=environment, **streams | options)


def on_a_terminal(*words, typed=b"", after=b""):
    """The exit code, and all that the terminal got."""
    ours, theirs = pty.openpty()
    process = launch(*words, stdin=theirs, stdout=theirs, stderr=theirs, start_new_session=True)
    os.close(theirs)
    shown = b""
    with contextlib.suppress(OSError):  # how Linux says that the other end is closed
        while chunk := os.read(ours, 65536):
            shown += chunk
            if typed and after in shown:
                typed = typed[os.write(ours, typed) :]
    os.close(ours)
    return process.wait(30), shown.decode()
