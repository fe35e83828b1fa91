"""Have torchrun, `accelerate launch` and Lightning start their ranks on all of the job's nodes."""

from __future__ import annotations

import importlib
import os
from pathlib import Path
from typing import Any

from ..group import Group
from .report import Reporter
from .wrapping import Method, wrap


def hook_torchrun(api: Any, exchange: str) -> None:
    """Its meeting through c10d numbers the nodes anyhow, and the first rank must be on the node that saves."""
    group = Group.read(Path(exchange))
    if group is None:
        return

    def launch_agent(original: Method, args: Any, kwargs: Any) -> Any:
        config = args[0] if args else kwargs["config"]
        if any(config.min_nodes <= count <= config.max_nodes for count in (group.nodes, group.asked)):
            config.min_nodes = config.max_nodes = group.nodes
            config.run_id = str(group.master_port)  # with --standalone or $RANDOM, each node has made up its own
            if config.rdzv_backend != "static" or group.nodes != group.asked:
                config.rdzv_backend = "static"
                config.rdzv_endpoint = ":".join(_master(group))
                config.rdzv_configs = {**config.rdzv_configs, "rank": group.node}
        elif group.node or config.max_nodes > 1:  # the first node may run something by itself
            Reporter.at(exchange).fail(
                f"torchrun was told to use {_nodes(config.max_nodes)}, and the job has {group.asked}. Leave out "
                "--nnodes, or ask for as many nodes as it names."
            )
        return original(*args, **kwargs)

    wrap(api, "launch_agent", launch_agent)


def hook_accelerate(module: Any, exchange: str) -> None:
    """It reads no variables, and one configuration file cannot give each node its rank."""
    group = Group.read(Path(exchange))
    if group is None:
        return

    def prepare(original: Method, args: Any, kwargs: Any) -> Any:
        options = args[0] if args else kwargs["args"]
        typed, machines = getattr(options, "nondefault", ()), options.num_machines or 1
        if machines == group.asked or (machines == 1 and "num_machines" not in typed):
            options.num_processes = max(1, (options.num_processes or 1) // machines) * group.nodes
            options.num_machines = group.nodes
            address, port = _master(group)
            found = {"machine_rank": group.node, "main_process_ip": address, "main_process_port": int(port)}
            for name in found.keys() - set(typed):
                setattr(options, name, found[name])
        elif group.node or machines > 1:
            Reporter.at(exchange).fail(
                f"accelerate was told to use {_nodes(machines)}, and the job has {group.asked}. Leave out "
                "--num_machines, or ask for as many nodes as it names."
            )
        return original(*args, **kwargs)

    for name in ("prepare_multi_gpu_env", "prepare_simple_launcher_cmd_env"):
        wrap(module, name, prepare)


def hook_slurm_detection(module: Any) -> None:
    """Lightning expects Slurm to start a task for each GPU. Ours is one for each node, so it must start the others."""
    if "SLURM_NTASKS" not in os.environ or os.environ.get("SLURM_NTASKS") != os.environ.get("SLURM_NNODES"):
        return
    os.environ["SLURM_JOB_NAME"] = "interactive"  # its own way to turn the detection off, which its ranks inherit
    module.SLURMEnvironment._validate_srun_used = staticmethod(lambda: None)  # it would advise the user to call srun
    is_ours = os.environ.get("LOCAL_RANK") == "0" and os.environ.get("WORLD_SIZE") == os.environ["SLURM_NNODES"]

    def make(original: Method, args: Any, kwargs: Any) -> Any:
        """With LOCAL_RANK it would start no ranks, and with RANK all that it starts would take that for theirs."""
        nonlocal is_ours
        if is_ours and "GPUPORTAL_NODE" in os.environ and "TORCHELASTIC_RUN_ID" not in os.environ:
            for name in ("LOCAL_RANK", "RANK"):
                os.environ.pop(name, None)
        is_ours = False
        return original(*args, **kwargs)

    wrap(importlib.import_module(f"{module.__package__}.lightning").LightningEnvironment, "__init__", make)


def fit_lightning_to_trial(trainer: Any, exchange: Path) -> None:
    """A trial run has one node, whatever the script says."""
    group = Group.read(exchange)
    if group is None or group.nodes == group.asked:
        return

    def make(original: Method, args: Any, kwargs: Any) -> Any:
        return original(*args, **({**kwargs, "num_nodes": 1} if kwargs.get("num_nodes") == group.asked else kwargs))

    wrap(trainer, "__init__", make)


def check_lightning_nodes(trainer: Any, exchange: Path, reporter: Reporter) -> None:
    """It would wait for nodes that never come, or give the ranks of the others numbers beyond its last."""
    group = Group.read(exchange)
    nodes, asked = (group.nodes, group.asked) if group else (1, 1)
    is_launched = "TORCHELASTIC_RUN_ID" in os.environ  # then it checks for itself
    if trainer.num_nodes != nodes and not is_launched and (trainer.num_nodes > 1 or (group and group.node)):
        reporter.fail(
            f"Lightning's Trainer has num_nodes={trainer.num_nodes}, and the job has {_nodes(asked)}. Pass "
            f"num_nodes={asked}, or ask for {_nodes(trainer.num_nodes)}."
        )


def _master(group: Group) -> tuple[str, str]:
    """As the job's variables give it. A shell script may have worked out another, for a meeting of another kind."""
    address = os.environ.get("PET_MASTER_ADDR", group.addresses[0])
    return address, os.environ.get("PET_MASTER_PORT", str(group.master_port))


def _nodes(count: int) -> str:
    return f"{count} node{'s' * (count != 1)}"
