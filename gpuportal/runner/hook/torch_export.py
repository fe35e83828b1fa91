"""Add a PyTorch model to model.tar.gz, for a script that saves none."""

from __future__ import annotations

import re
import sys
from pathlib import Path
from typing import Any, Mapping

from .. import archive, workdir
from .process import Process

SUFFIXES = (".pt", ".pth", ".ckpt", ".safetensors", ".bin", ".onnx", ".tar")
WRAPPERS = {"DataParallel": "module", "DistributedDataParallel": "module", "OptimizedModule": "_orig_mod"}


def export_modules(modules: Mapping[str, Any], process: Process) -> None:
    """One module's state_dict becomes model.pt. Of several, each becomes model.NAME.pt."""
    outputs = workdir.changed(workdir.files(Path(process.plan.working_folder)), process.plan.inputs)
    if archive.own_archive(outputs) or any(name.endswith(SUFFIXES) for name in outputs):
        return
    distinct = {id(bare): (name, bare) for name, bare in ((name, _bare(each)) for name, each in modules.items())}
    weights = {name: module.state_dict() for name, module in distinct.values() if module.state_dict()}
    for name, state in weights.items():
        file = "model.pt" if len(weights) == 1 else f"model.{re.sub(r'[^A-Za-z0-9_]+', '_', name).strip('_')}.pt"
        draft = process.exchange.root / file  # so that half a file is never packed
        sys.modules["torch"].save(
            {key: each.cpu() if hasattr(each, "cpu") else each for key, each in state.items()}, draft
        )
        draft.replace(process.exchange.export / file)


def _bare(module: Any) -> Any:
    while type(module).__name__ in WRAPPERS:
        module = getattr(module, WRAPPERS[type(module).__name__])
    return module
