"""Disks that can really be filled: tmpfs, mounted where only this process and its descendants see it."""

import contextlib
import ctypes
import errno
import os
import shutil
import time
from pathlib import Path

_NEW_MOUNTS, _NEW_USERS = 0x20000, 0x10000000
_REMOUNT, _BIND, _RECURSIVE, _PRIVATE = 0x20, 0x1000, 0x4000, 0x40000
_DETACH = 2
_ROOMY = 6 << 30  # a limit: only what is written takes memory

_libc = ctypes.CDLL(None, use_errno=True)


def enter_namespace():
    """Call before any thread starts. An ordinary user stays that user, and may mount until the next exec."""
    user, group = os.getuid(), os.getgid()
    if _libc.unshare(_NEW_MOUNTS) != 0:
        _check(_libc.unshare(_NEW_USERS | _NEW_MOUNTS), "unshare")
        for name, text in (("setgroups", "deny"), ("uid_map", f"{user} {user} 1"), ("gid_map", f"{group} {group} 1")):
            Path("/proc/self", name).write_text(text)
    _mount("none", "/", _RECURSIVE | _PRIVATE)


def bind(source, target):
    for folder in (source, target):
        folder.mkdir(parents=True, exist_ok=True)
    _mount(source, target, _BIND)


def unmount(path):
    _check(_libc.umount2(os.fsencode(path), _DETACH), f"umount {path}")


class Disk:
    def __init__(self, path):
        self.path = path
        path.mkdir(parents=True, exist_ok=True)
        _mount("tmpfs", path, 0, f"size={_ROOMY},mode=700")

    def fill(self, seconds):
        """Keep it full for that long, taking up whatever is freed. Returns whether a write met ENOSPC."""
        filler, refused = self.path / "filler", False
        try:
            with filler.open("wb", buffering=0) as file:
                self._shrink()
                deadline = time.monotonic() + seconds
                while time.monotonic() < deadline:
                    try:
                        file.write(bytes(1 << 20))
                    except OSError as error:
                        if error.errno != errno.ENOSPC:
                            raise
                        refused = True
                        time.sleep(0.02)
        finally:
            self._resize(_ROOMY)
            filler.unlink()
        return refused

    def keep(self):
        """Put its files on the real disk beneath it, since the mount ends with this process."""
        copy = self.path.with_name(f"{self.path.name}.kept")
        with contextlib.suppress(shutil.Error):  # sockets cannot be copied
            shutil.copytree(self.path, copy, symlinks=True)
        unmount(self.path)
        copy.replace(self.path)

    def _shrink(self):
        # tmpfs refuses a size below what it holds, which may have grown since it was measured.
        while True:
            try:
                return self._resize(shutil.disk_usage(self.path).used + (1 << 20))
            except OSError as error:
                if error.errno != errno.EINVAL:
                    raise

    def _resize(self, size):
        _mount("tmpfs", self.path, _REMOUNT, f"size={size}")


def _mount(source, target, flags, options=""):
    done = _libc.mount(os.fsencode(source), os.fsencode(target), b"tmpfs", ctypes.c_ulong(flags), options.encode())
    _check(done, f"mount {target}")


def _check(status, what):
    if status != 0:
        raise OSError(ctypes.get_errno(), f"{what}: {os.strerror(ctypes.get_errno())}")
