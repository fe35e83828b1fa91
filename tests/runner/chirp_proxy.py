"""The part of HTCondor's chirp protocol that the runner uses, with faults that a real pool cannot be made to show."""

import errno
import os
import re
import shutil
import socketserver
import threading
from pathlib import Path

NOT_AUTHORIZED, NO_SPACE, UNKNOWN = -2, -6, -127
ERRORS = {errno.ENOSPC: NO_SPACE, errno.ENOENT: -3, errno.EEXIST: -4, errno.ENOTEMPTY: -15}
HANG_UP_BEFORE, HANG_UP_AFTER = "hang up before the command runs", "hang up instead of replying"


class ChirpProxy(socketserver.ThreadingTCPServer):
    """`fault` is asked about each command and the path that it concerns. It returns None, an error or a hang-up."""

    daemon_threads = True

    def __init__(self, folder: Path):
        super().__init__(("127.0.0.1", 0), _Connection)
        self.folder = folder
        self.fault = lambda command, path: None
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def announce(self, scratch: Path) -> Path:
        (scratch / ".chirp.config").write_text(f"127.0.0.1 {self.server_address[1]} cookie")
        return scratch

    def close(self):
        self.shutdown()
        self.server_close()


class _Connection(socketserver.StreamRequestHandler):
    def handle(self):
        self.opened = {}
        try:
            self._serve()
        except ConnectionError:
            pass
        finally:
            for descriptor in self.opened:
                os.close(descriptor)

    def _serve(self):
        for line in self.rfile:
            command, *words = (re.sub(r"\\(.)", r"\1", word) for word in re.findall(r"(?:\\.|[^ \n])+", line.decode()))
            data = self.rfile.read(int(words[1])) if command in ("write", "pwrite") else b""
            fault = self.server.fault(command, self.opened[int(words[0])] if words[0].isdigit() else words[0])
            if fault == HANG_UP_BEFORE:
                return
            try:
                reply = fault if isinstance(fault, int) else self._run(command, words, data)
            except OSError as error:
                reply = ERRORS.get(error.errno, UNKNOWN)
            if fault == HANG_UP_AFTER:
                return
            if not isinstance(reply, bytes):
                reply = reply.encode() if isinstance(reply, str) else b"%d\n" % (reply or 0)
            self.wfile.write(reply)

    def _run(self, command, words, data):
        folder = self.server.folder
        match command, *words:
            case ("cookie" | "fsync", _):
                return 0
            case "getdir", name:
                listing = "".join(f"{path.name}\n" for path in (folder / name).iterdir()) + ".\n..\n"
                return f"{len(listing.encode())}\n{listing}"
            case "mkdir", name, _:
                return (folder / name).mkdir()
            case "rename", old, new:
                (folder / old).rename(folder / new)
                return 0
            case "stat", name:
                return f"0\n{' '.join('0' * 7)} {(folder / name).stat().st_size} {' '.join('0' * 5)}\n"
            case "unlink", name:
                return (folder / name).unlink()
            case "rmall", name:
                return shutil.rmtree(folder / name)
            case "read", descriptor, length:
                content = os.read(int(descriptor), int(length))
                return b"%d\n%b" % (len(content), content)
            case "open", name, flags, mode:
                truncate = os.O_TRUNC if "t" in flags else 0
                access = os.O_WRONLY | os.O_CREAT if "w" in flags else os.O_RDONLY
                descriptor = os.open(folder / name, access | truncate, int(mode))
                self.opened[descriptor] = name
                return f"{descriptor}\n{' '.join('0' * 13)}\n"
            case "write", descriptor, _:
                return os.write(int(descriptor), data)
            case "pwrite", descriptor, _, offset:
                return os.pwrite(int(descriptor), data, int(offset))
            case "close", descriptor:
                del self.opened[int(descriptor)]
                return os.close(int(descriptor))
        raise AssertionError(f"The runner sent {command}, which this proxy does not know")
