"""Trains in the way that the argument names. A batch takes PAUSE to make, and one for validation thrice that."""

import sys
import time

import torch

PAUSE, BATCHES = 0.04, 6


class Slow(torch.utils.data.Dataset):
    def __init__(self, pause):
        self.pause = pause

    def __len__(self):
        return BATCHES

    def __getitem__(self, index):
        time.sleep(self.pause)
        return {"x": torch.full((4,), index / 10), "labels": torch.ones(1)}


class Net(torch.nn.Linear):
    def forward(self, x, labels):
        time.sleep(PAUSE)
        return {"loss": (super().forward(x) - labels).square().mean()}


def loop():
    from torch.utils.tensorboard import SummaryWriter

    model, writer = Net(4, 1), SummaryWriter("logs")
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    for epoch in range(2):
        for batch in torch.utils.data.DataLoader(training):
            optimizer.zero_grad()
            loss = model(**batch)["loss"]
            loss.backward()
            optimizer.step()
        for batch in torch.utils.data.DataLoader(validation):
            loss = model(**batch)["loss"]
        writer.add_scalar("loss", loss.item(), epoch)
        torch.save(model.state_dict(), "last.pt")


def lightning():
    import pytorch_lightning as pl

    class Module(pl.LightningModule):
        def __init__(self):
            super().__init__()
            self.net = Net(4, 1)

        def training_step(self, batch):
            return self.net(**batch)["loss"]

        def validation_step(self, batch):
            self.log("val_loss", self.net(**batch)["loss"])

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.1)

    trainer = pl.Trainer(max_epochs=2, val_check_interval=3, limit_val_batches=3, enable_progress_bar=False)
    trainer.fit(Module(), *map(torch.utils.data.DataLoader, (training, validation)))


def trainer():
    import transformers

    sizes = {"per_device_train_batch_size": 1, "per_device_eval_batch_size": 1, "num_train_epochs": 2}
    often = {"eval_strategy": "steps", "eval_steps": 4, "save_steps": 4}
    arguments = transformers.TrainingArguments("out", report_to="tensorboard", use_cpu=True, **sizes, **often)
    transformers.Trainer(Net(4, 1), arguments, train_dataset=training, eval_dataset=validation).train()


training, validation = Slow(PAUSE), Slow(3 * PAUSE)
if sys.argv[1] == "loop":
    loop()
elif sys.argv[1] == "lightning":
    lightning()
else:
    trainer()
