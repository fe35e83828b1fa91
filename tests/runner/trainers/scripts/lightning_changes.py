"""One fit for each name in the arguments, which changes something as its second epoch begins."""

import sys

import lightning.pytorch as pl
import torch
from torch.optim import lr_scheduler

from bits import Noisy, net, show
from cue import reach


class Warmup(lr_scheduler.LRScheduler):
    def __init__(self, optimizer, after):
        self.after = after
        super().__init__(optimizer)

    def get_lr(self):
        return self.base_lrs

    def step(self):
        if self.last_epoch < 0:
            super().step()
        else:
            self.after.step()


class Data(pl.LightningDataModule):
    def __init__(self, noise=0.1):
        super().__init__()
        self.save_hyperparameters()

    def train_dataloader(self):
        return torch.utils.data.DataLoader(Noisy(32, self.hparams.noise), 8, shuffle=True)

    def val_dataloader(self):
        return torch.utils.data.DataLoader(Noisy(16), 8)


class Model(pl.LightningModule):
    def __init__(self, name):
        super().__init__()
        self.name, self.net = name, net()
        self.net[0].requires_grad_(name != "group")

    def training_step(self, batch, index):
        reach(f"{self.name} {self.current_epoch}.{index}")
        return torch.nn.functional.cross_entropy(self.net(batch["x"]), batch["labels"])

    def validation_step(self, batch, index):
        self.net(batch["x"])

    def on_train_epoch_start(self):
        trainer = self.trainer
        if self.current_epoch != 1:
            return
        if self.name == "hparams":
            trainer.datamodule.hparams.noise = 0.5
        elif self.name == "settings":
            trainer.check_val_every_n_epoch, trainer.gradient_clip_val = 2, 0.01
        elif self.name == "group":
            self.net[0].requires_grad_(True)
            trainer.optimizers[0].add_param_group({"params": self.net[0].parameters(), "lr": 0.01})
        elif self.name == "replace":
            trainer.strategy.setup_optimizers(trainer)

    def configure_optimizers(self):
        parameters = [each for each in self.parameters() if each.requires_grad]
        if self.current_epoch:
            optimizer = torch.optim.SGD(parameters, lr=0.1, momentum=0.9)
            return [optimizer], [lr_scheduler.StepLR(optimizer, 1, 0.3)]
        optimizer = torch.optim.Adam(parameters, lr=0.03)
        decay = lr_scheduler.ExponentialLR(optimizer, 0.5)
        return [optimizer], [Warmup(optimizer, decay) if self.name == "warmup" else decay]


def fit(name):
    pl.seed_everything(1)
    model = Model(name)
    trainer = pl.Trainer(
        accelerator="cpu",
        max_epochs=4,
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        reload_dataloaders_every_n_epochs=int(name == "hparams"),
        callbacks=[pl.callbacks.ModelPruning("l1_unstructured", amount=0.1)] if name == "prune" else [],
    )
    trainer.fit(model, Data())
    show(name, model, trainer.optimizers)


for each in sys.argv[1:]:
    fit(each)
