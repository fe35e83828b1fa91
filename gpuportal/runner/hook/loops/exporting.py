"""Add the models that a loop has trained to model.tar.gz."""

from __future__ import annotations

from typing import Any

from ..process import Process
from ..torch_export import export_modules


def export_models(models: dict[str, Any], process: Process) -> None:
    of_keras = [model for model in models.values() if hasattr(model, "save_weights")]
    if not of_keras:
        export_modules({name: model for name, model in models.items() if hasattr(model, "state_dict")}, process)
        return
    from ..keras_fit.export import export_model

    export_model(models["model"] if hasattr(models.get("model"), "save_weights") else of_keras[0], process)
