"""A plain Lightning script, with what the tests change taken from the environment."""

import json
import os

import pytorch_lightning as pl
import torch

from bits import Noisy, show
from cue import reach

given = json.loads(os.environ.get("GIVEN", "{}"))


class Model(pl.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(4, given.get("width", 2))
        self.numbers = (number for number in range(1000)) if given.get("generator") else iter(range(1000))
        self.steps = 0

    def training_step(self, batch, index):
        reach(f"{self.current_epoch}.{index}")
        next(self.numbers)
        self.steps += 1
        loss = torch.nn.functional.cross_entropy(self.layer(batch["x"]), batch["labels"])
        self.log("loss", loss, on_step=False, on_epoch=True)
        return loss

    def on_load_checkpoint(self, checkpoint):
        if given.get("spoil"):
            checkpoint["state_dict"]["layer.bias"] += 1

    def configure_optimizers(self):
        optimizer = torch.optim.SGD(self.parameters(), lr=given.get("lr", 0.5), momentum=0.9)
        return [optimizer], [torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.5)]


pl.seed_everything(1)
model, folder = Model(), given.get("folder")
trainer = pl.Trainer(
    max_epochs=given.get("epochs", 3),
    callbacks=[pl.callbacks.ModelCheckpoint(folder, save_last=True, **given.get("best", {}))] if folder else [],
    enable_checkpointing=bool(folder),
    logger=pl.loggers.TensorBoardLogger("board", version=given.get("version")),
    enable_progress_bar=False,
    **given.get("trainer", {}),
)
loader = torch.utils.data.DataLoader(Noisy(96), 8, shuffle=True, num_workers=given.get("workers", 0))
trainer.fit(model, loader, ckpt_path=given.get("ckpt_path"))
show("steps", trainer.global_step, model.steps, [each.param_groups[0]["lr"] for each in trainer.optimizers])
if folder:
    best = trainer.checkpoint_callback.best_model_path
    show("best", os.path.relpath(best, folder), os.path.exists(best))
