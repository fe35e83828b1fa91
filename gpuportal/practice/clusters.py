"""Start and stop the practice clusters of one home."""

import contextlib
import ipaddress
import os
import pwd
import shutil
import socket
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from gpuportal.practice import PracticeError, accounting, htcondor, sandbox, slurm, sshd, supervisor
from gpuportal.practice.folders import make_private, short_folder, try_lock
from gpuportal.practice.plan import LOOPBACK, Plan, choose_ports
from gpuportal.practice.processes import Child, wait_until, wait_until_ready
from gpuportal.practice.tools import ClusterTools, accounting_tools, accounting_wanted, cluster_tools

# A stop signals the whole group. Bubblewrap must sit that out, or its death would kill the jobs with no warning.
_IGNORING_SIGTERM = ("/bin/sh", "-c", 'trap "" TERM; exec "$@"', "sh")


@dataclass(frozen=True)
class Access:
    """How to reach the login node. `work_root` is a path there, not on the portal's side."""

    host: str
    port: int
    username: str
    key_file: Path
    host_key: str
    work_root: str
    python: str
    sandboxed: bool


class PracticeClusters:
    """HTCondor, Slurm and an sshd. They keep their queues in `state`, whose parent is hidden from jobs.

    `accounting` gives Slurm a slurmdbd. None leaves that to GPUPORTAL_PRACTICE_ACCOUNTING.
    """

    child: Child

    def __init__(self, state: Path, accounting: bool | None = None) -> None:
        self._accounting = accounting_wanted() if accounting is None else accounting
        self._home = state.absolute().parent
        self._state = state.resolve()
        self._entry: list[str] = []
        self._cleanup = contextlib.ExitStack()

    def start(self) -> Access:
        tools = cluster_tools()
        with contextlib.ExitStack() as cleanup:
            try:
                access = self._start(tools, cleanup)
            except OSError as error:
                raise PracticeError(
                    f"Could not start the practice clusters: {error}. Check {self._state} and the space on its disk."
                ) from error
            self._cleanup = cleanup.pop_all()
        return access

    def stop(self) -> None:
        """Evict the running jobs and end every process. The jobs run again after the next start."""
        self._entry = []
        self._cleanup.close()

    def inside(self, argv: Sequence[str]) -> list[str]:
        """A command line that runs `argv` as a login would, but without SSH."""
        if not self._entry:
            raise PracticeError("The practice clusters are not running. Start them first.")
        return [*self._entry, *argv]

    def _start(self, tools: ClusterTools, cleanup: contextlib.ExitStack) -> Access:
        prefixes = vars(tools) | ({"accounting": accounting_tools()} if self._accounting else {})
        make_private(self._state)
        if not try_lock(cleanup.enter_context((self._state / "owner.lock").open("ab"))):
            raise PracticeError(
                f"The practice clusters in {self._state} are already running. "
                "Stop that portal, or set GPUPORTAL_HOME to another folder."
            )
        bwrap = tools.access / "bin" / "bwrap"
        obstacle = sandbox.obstacle(bwrap)
        # Two queues, so that a job which was accepted for the sandbox never runs outside it.
        folder = self._state / ("unsandboxed" if obstacle else "sandbox")
        for name in ("etc", "data", "tmp"):
            (folder / name).mkdir(parents=True, exist_ok=True)
        with (folder / "etc" / "running.lock").open("ab") as lock:
            wait_until(lambda: try_lock(lock), 30, "the practice clusters of a killed portal to end")

        ports = choose_ports(self._state / "ports.json")
        if obstacle:
            user, hostname = _identity_without_sandbox(obstacle)
            plan = Plan(_link_briefly(folder, cleanup), user, hostname, ports, self._accounting)
            enter = []
        else:
            plan = Plan(sandbox.ROOT, sandbox.USER, sandbox.HOSTNAME, ports, self._accounting)
            enter = sandbox.command(bwrap, plan, folder, prefixes.values(), hidden=(self._home, self._state))
        key_file, host_key = self._configure(plan, folder / "etc", prefixes)

        # -I and -S keep out whatever a job has left in the practice user's home.
        program = [sys.executable, "-I", "-S", str(plan.etc / "supervisor.pyz")]
        log = self._state / "clusters.log"
        self.child = Child("the practice clusters", [*_IGNORING_SIGTERM, *enter, *program], log, plan.environment())
        cleanup.callback(self.child.stop, grace=20)
        wait_until_ready(self.child, lambda: supervisor.READY in self.child.output(), 90)

        environment = [f"{name}={value}" for name, value in plan.environment().items()]
        # The caller's environment is dropped before bubblewrap starts, since /proc shows bubblewrap's own.
        self._entry = ["/usr/bin/env", "-i", *environment]
        if enter:
            self._entry += [*enter, "--die-with-parent", "--new-session"]
        self._entry += ["/usr/bin/env", "-C", str(plan.home)]
        return Access(
            LOOPBACK, ports["ssh"], plan.user, key_file, host_key, str(plan.jobs), sys.executable, not obstacle
        )

    def _configure(self, plan: Plan, etc: Path, prefixes: dict[str, Path]) -> tuple[Path, str]:
        """Write everything that the supervisor reads. Returns the client's key file and the host's public key."""
        keygen = prefixes["access"] / "bin" / "ssh-keygen"
        key_file = self._state / "client_key"
        host_key = sshd.ensure_key(keygen, self._state / "host_key")
        shutil.copy(self._state / "host_key", etc)
        files = {"plan.json": plan.to_json(), "authorized_keys": sshd.ensure_key(keygen, key_file) + "\n"}
        for part in (sandbox, htcondor, slurm, accounting, sshd):
            files |= part.files(plan)
        for name, text in files.items():
            (etc / name).write_text(text)
            (etc / name).chmod(0o600)  # slurmdbd accepts no other mode
        supervisor.pack(etc / "supervisor.pyz")
        (etc / "tools").mkdir(exist_ok=True)
        plugins = {f"{name}-plugins": path for name in prefixes for path in prefixes[name].glob("usr/lib/*/slurm-wlm")}
        for name, target in (prefixes | plugins).items():
            (etc / "tools" / name).unlink(missing_ok=True)
            (etc / "tools" / name).symlink_to(target)
        return key_file, host_key


def _identity_without_sandbox(obstacle: str) -> tuple[str, str]:
    """The user and the hostname that the daemons would have, if it is safe to run them so."""
    cause = f"The practice clusters' sandbox cannot run here ({obstacle})"
    if os.getuid() == 0:
        raise PracticeError(
            f"{cause}, and without it jobs would run as root. Allow user namespaces, or start as an ordinary user."
        )
    hostname = socket.gethostname()
    try:
        addresses = socket.gethostbyname_ex(hostname)[2]
    except OSError:
        addresses = []
    if not addresses or not all(ipaddress.ip_address(address).is_loopback for address in addresses):
        raise PracticeError(
            f"{cause}, and without it Slurm listens on the address of the hostname, which is not loopback. "
            f"Allow user namespaces, or map {hostname} to {LOOPBACK} in /etc/hosts."
        )
    return pwd.getpwuid(os.getuid()).pw_name, hostname.partition(".")[0]


def _link_briefly(folder: Path, cleanup: contextlib.ExitStack) -> Path:
    """A short path to `folder`, the same at every start because queued jobs hold it."""
    short = short_folder(folder)
    make_private(short)
    cleanup.callback(shutil.rmtree, short, ignore_errors=True)
    link = short / "practice"
    link.unlink(missing_ok=True)
    link.symlink_to(folder)
    return link
