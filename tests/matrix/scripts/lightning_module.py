import lightning as L
import torch
from lightning.pytorch.callbacks import EarlyStopping, ModelCheckpoint

import checksums
from common import Net, loaders


class Classifier(L.LightningModule):
    def __init__(self, lr=0.03):
        super().__init__()
        self.save_hyperparameters()
        self.net = Net()

    def training_step(self, batch, batch_idx):
        x, y = batch
        loss = torch.nn.functional.cross_entropy(self.net(x), y)
        self.log("train_loss", loss)
        return loss

    def validation_step(self, batch, batch_idx):
        x, y = batch
        self.log("val_loss", torch.nn.functional.cross_entropy(self.net(x), y), prog_bar=True)

    def configure_optimizers(self):
        optimizer = torch.optim.Adam(self.parameters(), lr=self.hparams.lr)
        return [optimizer], [torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.9)]


def main():
    L.seed_everything(42)
    model = Classifier()
    best = ModelCheckpoint(monitor="val_loss")
    trainer = L.Trainer(max_epochs=20, callbacks=[best, EarlyStopping("val_loss", patience=10)], log_every_n_steps=4)
    trainer.fit(model, *loaders())
    checksums.show(weights=model, optimizer=trainer.optimizers, history=[trainer.global_step, trainer.callback_metrics])
    checksums.show(best=[best.best_model_score, Classifier.load_from_checkpoint(best.best_model_path)])


if __name__ == "__main__":
    main()
