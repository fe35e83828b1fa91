"""Where a node stands among the nodes of its start, and the variables that tell the script's frameworks so."""

from __future__ import annotations

import json
import os
from dataclasses import asdict, dataclass
from pathlib import Path

from . import wire
from .spec import Spec

NAME = "group.json"  # in the node's exchange folder


@dataclass(frozen=True)
class Group:
    node: int  # from 0, which leads
    addresses: list[str]
    worker_ports: list[int]  # for TensorFlow, one on each node
    master_port: int  # for PyTorch, on the first node
    ranks_port: int  # for the hooks, on the first node
    key: str
    asked: int  # the job's nodes. A trial run has one, whatever the job asks for

    @classmethod
    def alone(cls, asked: int) -> Group:
        worker, master, ranks = wire.free_ports(3)
        return cls(0, [wire.LOOPBACK], [worker], master, ranks, os.urandom(32).hex(), asked)

    @classmethod
    def read(cls, exchange: Path) -> Group | None:
        """None in a job of one node."""
        try:
            return cls(**json.loads((exchange / NAME).read_bytes()))
        except FileNotFoundError:
            return None

    def write(self, exchange: Path) -> None:
        write_private(exchange / NAME, json.dumps(asdict(self)).encode())

    @property
    def nodes(self) -> int:
        return len(self.addresses)

    @property
    def is_on_one_machine(self) -> bool:
        return set(self.addresses) == {wire.LOOPBACK}

    def add_variables(self, environment: dict[str, str]) -> None:
        """Those that are set already stay, and torchrun's follow them."""
        workers = [f"{address}:{port}" for address, port in zip(self.addresses, self.worker_ports)]
        usual = {
            "MASTER_ADDR": self.addresses[0],
            "MASTER_PORT": self.master_port,
            "NNODES": self.nodes,
            "NODE_RANK": self.node,
            # For a script that is its node's one process. A launcher replaces them in those that it starts.
            "WORLD_SIZE": self.nodes,
            "RANK": self.node,
            "LOCAL_RANK": 0,
            "TF_CONFIG": json.dumps({"cluster": {"worker": workers}, "task": {"type": "worker", "index": self.node}}),
            **(dict.fromkeys(("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"), "lo") if self.is_on_one_machine else {}),
        }
        for name, value in usual.items():
            environment.setdefault(name, str(value))
        for name in ("MASTER_ADDR", "MASTER_PORT", "NNODES", "NODE_RANK"):
            environment.setdefault(f"PET_{name}", environment[name])
        environment["GPUPORTAL_NODE"] = str(self.node)


def add_variables_of_one_node(spec: Spec, environment: dict[str, str]) -> None:
    """So that a shell script which was written for several of Slurm's nodes runs on one too."""
    if spec.interpreter == "shell" and "SLURM_NODEID" in environment:
        usual = {"MASTER_ADDR": wire.LOOPBACK, "MASTER_PORT": wire.free_ports(1)[0], "NNODES": 1, "NODE_RANK": 0}
        for name, value in usual.items():
            environment.setdefault(name, str(value))


def write_private(path: Path, content: bytes) -> None:
    """By a rename, and for this user alone."""
    draft = path.with_name(f".{path.name}.part")
    with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as target:
        target.write(content)
    draft.replace(path)
