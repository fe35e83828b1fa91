"""The scripts of the matrix, and what the judge needs to know of each."""

from dataclasses import dataclass
from pathlib import Path

SCRIPTS = Path(__file__).with_name("scripts")
BATCHES = 8  # in an epoch, in every script that has epochs


@dataclass(frozen=True)
class Case:
    entry: str
    shows: str
    siblings: tuple[str, ...] = ()
    epoch_steps: int = BATCHES  # optimizer steps in one turn of its loop, over all optimizers and replicas
    checkpoint_epochs: int = 1
    seeded: bool = True
    mid_epoch: bool = False  # whether a warning must save the batch under way
    old_tensorflow: bool = False
    folder: Path = SCRIPTS

    @property
    def name(self):
        return Path(self.entry).stem

    @property
    def interval_steps(self):
        return self.epoch_steps * self.checkpoint_epochs


def _tensorflow(entry, shows, **fields):
    return Case(entry, shows, ("checksums.py", "synthetic.py"), **fields)


def _keras(entry, shows, **fields):
    return _tensorflow(entry, shows, mid_epoch=True, **fields)


def _torch(entry, shows, *siblings, **fields):
    return Case(entry, shows, ("checksums.py", "synthetic.py", "common.py", *siblings), **fields)


_CASES = (
    _keras("keras_callbacks.py", "Arrays, an unbuilt model, `EarlyStopping` and three more callbacks, `plt.show()`"),
    _keras("keras_tf_data.py", "`tf.data` with `shuffle` and a parallel random `map`, and shuffled validation data"),
    _keras("keras_mirrored.py", "`MirroredStrategy` on two CPUs, `repeat` with `steps_per_epoch`", epoch_steps=16),
    _keras("keras_pydataset.py", "A `PyDataset` with random augmentation, a subclassed model, its own callback"),
    _keras("keras_fine_tuning.py", "Two `fit` calls on one data set, with layers unfrozen in between"),
    _keras("keras_kfold.py", "`fit` in a k-fold loop, unseeded splits, a log written between calls", seeded=False),
    _keras("keras_gan.py", "A subclassed GAN with its own `train_step` and two optimizers", epoch_steps=16),
    _keras("keras_2_6.py", "TensorFlow 2.6 on Python 3.7, with `Dropout` and shuffled data", old_tensorflow=True),
    _tensorflow("tape_function.py", "`GradientTape` in a `tf.function`, an unbuilt model, shuffled `tf.data`"),
    _tensorflow("tape_eager.py", "Eager `GradientTape` in a function, a `tf.Module`, a `tf.random.Generator`"),
    _torch("torch_top_level.py", "A loop at top level, the best weights in a file, an appended log"),
    _torch("torch_main.py", "`main()` with `train()` and `test()`, loader workers that augment, a scheduler"),
    _torch("torch_trainer_class.py", "A trainer class, persistent workers that augment, `tqdm`, `logging`"),
    _torch("torch_amp.py", "A scaler, gradient accumulation, a schedule by step, averaged weights", epoch_steps=4),
    _torch(
        "torch_gan.sh",
        "A GAN in a package, run by `python -m`, with a file for each epoch",
        *("toygan/__init__.py", "toygan/__main__.py", "toygan/engine.py"),
        epoch_steps=16,
    ),
    _torch("torch_kfold.py", "An epoch loop inside a k-fold loop, unseeded splits", seeded=False),
    _torch("torch_steps.py", "A loop over steps, tied weights, a prefetched batch", epoch_steps=1, checkpoint_epochs=8),
    _torch("torch_ddp.sh", "`torchrun` with two ranks on gloo, from a shell script", "torch_ddp.py"),
    _torch("torch_early_stopper.py", "An early-stopper object, `break` and `else`"),
    _torch("torch_dropout_decay.py", "`Dropout.p` changed in each epoch"),
    _torch("torch_sibling_global.py", "A step count in a sibling module's global", "warmup.py"),
    _torch("torch_best_alias.py", "`best = model.state_dict()`, an alias of the live weights"),
    _torch("torch_cycle.py", "`itertools.cycle(loader)`"),
    _torch("torch_open_log.py", 'A log opened with `"w"` and never flushed'),
    _torch("torch_new_optimizer.py", "An optimizer replaced in mid-run"),
    _torch("torch_best_copy.py", "A deep-copied best model"),
    _torch("torch_feeder_thread.py", "Batches from a thread with its own random state"),
    _torch("torch_named_state.py", "`gpuportal.epochs`"),
    _torch("torch_own_resume.py", "A script that saves and resumes by itself"),
    _torch("lightning_module.py", "Lightning, with `ModelCheckpoint` and `EarlyStopping`", mid_epoch=True),
    _torch("transformers_trainer.py", "Hugging Face `Trainer` that saves no checkpoints of its own", mid_epoch=True),
)
CASES = {case.name: case for case in _CASES}
