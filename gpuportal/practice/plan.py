"""What the outside process decides and the supervisor carries out: paths as the daemons see them, and ports."""

import json
import os
import random
import socket
from dataclasses import asdict, dataclass
from pathlib import Path

from gpuportal.practice import PracticeError
from gpuportal.practice.layout import SLURM_NODES

LOOPBACK = "127.0.0.1"
# How long a job has between SIGTERM and SIGKILL when the clusters stop.
EVICTION_SECONDS = 5

_SERVICES = ("ssh", "htcondor", "slurmctld", *SLURM_NODES, "slurmdbd")
# Below Linux's ephemeral range, so that no outgoing connection takes one of them between two starts.
_PORTS = range(20000, 32000)


@dataclass(frozen=True)
class Plan:
    # Short and plain whatever the home is called: neither scheduler's configuration can quote a path.
    root: Path
    user: str
    hostname: str
    ports: dict[str, int]
    accounting: bool = False

    @property
    def etc(self) -> Path:
        """Written from outside, and read-only in the sandbox."""
        return self.root / "etc"

    @property
    def data(self) -> Path:
        """Written from inside. Jobs can put anything here, so the outside process never opens a path below it."""
        return self.root / "data"

    @property
    def scratch(self) -> Path:
        """Like `data`, but emptied at every start."""
        return self.root / "tmp"

    @property
    def logs(self) -> Path:
        return self.data / "logs"

    @property
    def home(self) -> Path:
        return self.data / "home"

    @property
    def jobs(self) -> Path:
        return self.data / "jobs"

    def tool(self, name: str) -> Path:
        """A link to the prefix of `access`, `htcondor`, `slurm` or `accounting`."""
        return self.etc / "tools" / name

    def environment(self) -> dict[str, str]:
        """The whole environment of the daemons and of a login."""
        path = (self.tool("htcondor") / "usr/bin", self.tool("htcondor") / "usr/sbin", self.tool("slurm") / "usr/bin")
        return {
            "PATH": os.pathsep.join((*map(str, path), "/usr/local/bin", "/usr/bin", "/bin")),
            "HOME": str(self.home),
            "USER": self.user,
            "LOGNAME": self.user,
            "LANG": "C.UTF-8",
            "CONDOR_CONFIG": str(self.etc / "condor_config"),
            "SLURM_CONF": str(self.etc / "slurm.conf"),
        }

    def to_json(self) -> str:
        return json.dumps(asdict(self), default=str)

    @classmethod
    def from_json(cls, text: str) -> "Plan":
        fields = json.loads(text)
        return cls(Path(fields.pop("root")), **fields)


def choose_ports(record: Path) -> dict[str, int]:
    """The ports of the last start, with a new one for each that has been taken since."""
    try:
        before = dict(json.loads(record.read_text()))
    except (FileNotFoundError, ValueError, TypeError):
        before = {}
    ports: dict[str, int] = {name: before[name] for name in _SERVICES if _free(before.get(name))}
    spare = (port for port in random.sample(_PORTS, 500) if port not in ports.values() and _free(port))
    for name in _SERVICES:
        if name not in ports:
            if (port := next(spare, None)) is None:
                raise PracticeError(f"Found no free port on {LOOPBACK}. Check that the loopback interface is up.")
            ports[name] = port
    if ports != before:
        record.write_text(json.dumps(ports))
    return ports


def _free(port: object) -> bool:
    if not isinstance(port, int) or port not in _PORTS:
        return False
    try:
        socket.create_server((LOOPBACK, port)).close()
    except OSError:
        return False
    return True
