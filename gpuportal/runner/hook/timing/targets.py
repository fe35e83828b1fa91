"""The libraries' functions that are timed, by the module that defines them. A version may lack any of them."""

SAVING, SCRIPT_SAVING, SUMMARY = "saving_seconds", "script_saving_seconds", "summary_seconds"
DATA, VALIDATION = "data", "validation"
LOADER, TF_DATA, TF_SUMMARY = "loader", "tf.data", "tf.summary"
GRADIENT, TF_FUNCTION = "gradient", "tf.function"

_KERAS_2 = ("keras", "keras.src", "tf_keras.src")
_FUNCTIONS = ("function", "polymorphic_function.monomorphic_function", "polymorphic_function.concrete_function")
_LIGHTNING = ("lightning.pytorch", "pytorch_lightning")
_MODEL = {"Model.save": SCRIPT_SAVING, "Model.save_weights": SCRIPT_SAVING, "Model.export": SCRIPT_SAVING}
_BOARD = {"TensorBoard.on_*": SUMMARY}
_WRITER = {"SummaryWriter.add_*": SUMMARY, "SummaryWriter.flush": SUMMARY}

TARGETS = {
    "keras.src.models.model": _MODEL,
    **{f"{package}.engine.training": _MODEL for package in _KERAS_2},
    **{f"{package}.saving.saving_api": {"save_model": SCRIPT_SAVING} for package in _KERAS_2},
    "keras.saving.save": {"save_model": SCRIPT_SAVING},
    "keras.src.callbacks.tensorboard": _BOARD,
    **{f"{package}.callbacks": _BOARD for package in _KERAS_2},
    "tensorflow.python.checkpoint.checkpoint": {"TrackableSaver.save": SCRIPT_SAVING},
    "tensorflow.python.training.tracking.util": {"TrackableSaver.save": SCRIPT_SAVING},
    "tensorflow.python.saved_model.save": {"save_and_return_nodes": SCRIPT_SAVING},
    "tensorflow.python.ops.summary_ops_v2": {"write": TF_SUMMARY, "flush": TF_SUMMARY},
    "tensorflow.python.data.ops.iterator_ops": {
        "OwnedIterator._next_internal": TF_DATA,
        "OwnedIterator.get_next_as_optional": TF_DATA,
    },
    "tensorflow.python.eager.imperative_grad": {"imperative_grad": GRADIENT},  # under GradientTape.gradient
    **{f"tensorflow.python.eager.{module}": {"ConcreteFunction._call_flat": TF_FUNCTION} for module in _FUNCTIONS},
    "torch.serialization": {"save": SCRIPT_SAVING},
    "torch.utils.data.dataloader": {"_BaseDataLoaderIter.__next__": LOADER},
    "torch.utils.tensorboard.writer": _WRITER,
    "tensorboardX.writer": _WRITER,
    "safetensors.torch": {"save_file": SCRIPT_SAVING},
    "transformers.modeling_utils": {"PreTrainedModel.save_pretrained": SCRIPT_SAVING},
    "transformers.trainer": {
        "Trainer._save_checkpoint": SCRIPT_SAVING,
        "Trainer.save_model": SCRIPT_SAVING,
        "Trainer.evaluate": VALIDATION,
        "Trainer.predict": VALIDATION,
    },
    **{f"{package}.trainer.trainer": {"Trainer.save_checkpoint": SCRIPT_SAVING} for package in _LIGHTNING},
    **{f"{package}.loops.evaluation_loop": {"_EvaluationLoop.run": VALIDATION} for package in _LIGHTNING},
}
