"""What the data of a fit call remember, and so how much of them a resume has to read again."""

from __future__ import annotations

import sys
from dataclasses import dataclass
from typing import Any

from .. import tf_pipelines
from ..tf_pipelines import EVERYTHING, Pipeline
from .call import FitCall

RACING = "Keras 2's workers run on into the next epoch, in an order that differs in every run: use workers=1."


@dataclass(frozen=True)
class Input:
    pipeline: Pipeline
    goes_on: bool = False  # one iterator serves all epochs
    varies: bool = False  # and they differ from each other

    @property
    def outlasts_call(self) -> bool:
        return bool(self.pipeline.memory)

    @property
    def needs_all_epochs(self) -> bool:
        return self.outlasts_call or self.varies

    @property
    def needs_all_batches(self) -> bool:
        return self.goes_on or self.pipeline.memory == EVERYTHING


def of_call(call: FitCall) -> tuple[Input, Input]:
    """For training, and for validation."""
    data, steps = call.given.get("x"), call.given.get("steps_per_epoch")
    pipeline = _pipeline(data)
    if tf_pipelines.is_dataset(data):
        goes_on = steps is not None and steps != _length(data)
        training = Input(pipeline, goes_on, goes_on)
    elif call.is_keras_2:
        training = Input(pipeline, True, steps is not None or bool(call.given.get("shuffle", True)))
    else:  # Keras 3 gives arrays the same order in every epoch
        training = Input(pipeline, steps is not None, steps is not None)
    validation = call.given.get("validation_data")
    is_packed = isinstance(validation, (tuple, list)) and len(validation)
    inputs = training, Input(_pipeline(validation[0] if is_packed else validation))  # type: ignore[index]
    if call.is_keras_2 and (call.given.get("workers", 1) > 1 or call.given.get("use_multiprocessing")):
        for each in inputs:
            if each.pipeline.runs_python and not tf_pipelines.is_dataset(each.pipeline.keepers[0]):
                each.pipeline.reasons.append(RACING)
    return inputs


def is_sequence(data: Any) -> bool:
    return hasattr(type(data), "on_epoch_end")


def rest_between_epochs(call: FitCall) -> bool:
    """Whether each epoch reads its data to their end, so that no thread still reads ahead while its callbacks run."""
    for name, limit in (("x", "steps_per_epoch"), ("validation_data", "validation_steps")):
        data, steps = call.given.get(name), call.given.get(limit)
        if steps is not None and steps != (len(data) if is_sequence(data) else _length(data)):  # type: ignore[arg-type]
            return False
    return True


def _pipeline(data: Any) -> Pipeline:
    if tf_pipelines.is_dataset(data):
        return Pipeline.of(data)
    is_array = hasattr(data, "shape") and not is_sequence(data)  # a Sequence may keep its images' shape
    if data is None or isinstance(data, (list, tuple, dict)) or is_array:
        return Pipeline()
    return Pipeline(EVERYTHING, runs_python=True, keepers=[data])


def _length(dataset: Any) -> int | None:
    if not hasattr(dataset, "_variant_tensor"):
        return None
    return int(sys.modules["tensorflow"].data.experimental.cardinality(dataset))
