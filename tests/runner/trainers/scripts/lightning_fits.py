"""One fit for each name in the arguments."""

import importlib
import os
import sys
from pathlib import Path

import torch
import torchmetrics
from torch.utils.data import DataLoader

from bits import Noisy, Stream, net, show
from cue import reach

L = importlib.import_module(os.environ.get("PACKAGE", "lightning.pytorch"))
epoch_losses = []


class Model(L.LightningModule):
    def __init__(self, name, lr=0.03):
        super().__init__()
        self.save_hyperparameters()
        self.net = net()
        self.accuracy = torchmetrics.Accuracy(task="multiclass", num_classes=2)
        self.losses, self.weight = [], 1.0

    def loss(self, batch):
        scores = self.net(batch["x"])
        return scores, torch.nn.functional.cross_entropy(scores, batch["labels"])

    def training_step(self, batch, index):
        reach(f"{self.hparams.name} {self.current_epoch}.{index}")
        scores, loss = self.loss(batch)
        self.accuracy(scores, batch["labels"])
        self.log("accuracy", self.accuracy, on_step=False, on_epoch=True)
        self.log("loss", loss, on_step=True, on_epoch=True)
        self.losses.append(loss.detach())
        self.weight *= 0.99
        return loss * self.weight

    def validation_step(self, batch, index):
        self.log("val_loss", self.loss(batch)[1] + torch.rand(()) / 100, sync_dist=True)

    def test_step(self, batch, index):
        self.log("test_loss", self.loss(batch)[1], sync_dist=True)

    def on_train_epoch_start(self):
        self.net[3].p *= 0.9

    def on_train_epoch_end(self):
        epoch_losses.append(torch.stack(self.losses).mean().item())
        self.losses.clear()

    def configure_optimizers(self):
        optimizer = torch.optim.Adam([each for each in self.parameters() if each.requires_grad], lr=self.hparams.lr)
        plateau = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer, "max", patience=0, factor=0.7)
        return [optimizer], [{"scheduler": plateau, "monitor": "loss_epoch"}]


class Manual(Model):
    def __init__(self, name):
        super().__init__(name)
        self.automatic_optimization = False

    def training_step(self, batch, index):
        self.manual_backward(super().training_step(batch, index))
        if index % 4 == 3:
            self.optimizers().step()
            self.optimizers().zero_grad()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1, momentum=0.9)


class Average(L.Callback):
    def on_train_start(self, trainer, model):
        self.mean = [each.detach().clone() for each in model.parameters()]

    def on_train_batch_end(self, trainer, model, *_):
        for mean, each in zip(self.mean, model.parameters()):
            mean.lerp_(each.detach(), 0.1)

    def on_validation_end(self, trainer, model):
        self.alias = model.net[0].state_dict()


class Thaw(L.callbacks.BaseFinetuning):
    def freeze_before_training(self, model):
        self.freeze(model.net[0])

    def finetune_function(self, model, epoch, optimizer):
        if epoch == 1:
            self.unfreeze_and_add_param_group(model.net[0], optimizer)


class Growing(L.LightningDataModule):
    def train_dataloader(self):
        return DataLoader(Noisy(48 + 8 * self.trainer.current_epoch), 8, shuffle=True)

    def val_dataloader(self):
        return DataLoader(Noisy(16, 0), 8)


def shuffled(**options):
    return DataLoader(Noisy(96), 8, shuffle=True, **options)


def fit(name):
    model, train, validation = Model(name), shuffled(), DataLoader(Noisy(16, 0), 8)
    best = L.callbacks.ModelCheckpoint(monitor="val_loss", save_top_k=2, save_last="link")
    average, stopper = Average(), L.callbacks.EarlyStopping("val_loss", patience=10)
    options = {"max_epochs": 3, "callbacks": [best, stopper, average], "logger": L.loggers.CSVLogger("logs")}
    start = None
    if name == "accumulate":
        options.update(accumulate_grad_batches=2, val_check_interval=0.5, max_steps=16, max_epochs=-1)
    elif name == "workers":
        train = shuffled(num_workers=2, generator=torch.Generator().manual_seed(3))
    elif name == "persistent":
        train = shuffled(num_workers=1, persistent_workers=True)
        validation = DataLoader(Noisy(16, 0), 8, num_workers=1, persistent_workers=True)
        options.update(num_sanity_val_steps=0)
    elif name == "stream":
        train = DataLoader(Stream(), 4)
    elif name == "manual":
        model = Manual(name)
    elif name == "thaw":
        options["callbacks"].append(Thaw())
    elif name == "swa":
        options["callbacks"].append(L.callbacks.StochasticWeightAveraging(0.01, swa_epoch_start=2))
        options.update(max_epochs=4)
    elif name == "reload":
        train, validation = Growing(), None
        options.update(reload_dataloaders_every_n_epochs=2, max_epochs=4)
    elif name == "stop":
        stopper.patience, stopper.min_delta = 2, -9
        options.update(max_epochs=9)
    elif name == "ddp":
        options.update(devices=2, strategy="ddp")
    elif name == "continued":
        earlier = L.Trainer(accelerator="cpu", max_steps=5, logger=False, enable_checkpointing=False)
        earlier.fit(Model("earlier"), train, validation)
        earlier.save_checkpoint(start := "earlier.ckpt")
    trainer = L.Trainer(accelerator="cpu", log_every_n_steps=2, enable_model_summary=False, **options)
    if name == "tuned":
        L.tuner.Tuner(trainer).lr_find(model, train, validation, num_training=15, max_lr=0.1)
        model.losses.clear()
    trainer.fit(model, train, validation, ckpt_path=start)
    results = [model, trainer.optimizers, average.mean[0][0], average.alias["bias"], epoch_losses[-3:]]
    results += [trainer.callback_metrics, trainer.global_step, stopper.wait_count]
    tested = trainer.test(dataloaders=DataLoader(Noisy(8, 0), 4), ckpt_path="best", verbose=False)
    if trainer.is_global_zero:
        show(name, *results, tested, sorted(os.listdir(best.dirpath)), os.path.relpath(best.best_model_path))
        show(f"{name} table", Path(trainer.logger.log_dir, "metrics.csv").read_text().split())


L.seed_everything(1)
for each in sys.argv[1:]:
    fit(each)
