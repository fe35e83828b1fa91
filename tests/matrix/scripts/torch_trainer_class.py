import logging
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import torch
from torch.utils.data import DataLoader, Dataset
from tqdm import tqdm

import checksums
from common import Net, dataset, evaluate, train_one_epoch

logger = logging.getLogger(__name__)


@dataclass
class Config:
    max_epochs: int = 12
    lr: float = 0.02
    output: Path = Path("runs/baseline")


class Noisy(Dataset):
    def __init__(self, clean):
        self.clean = clean

    def __len__(self):
        return len(self.clean)

    def __getitem__(self, i):
        x, y = self.clean[i]
        return x + 0.1 * torch.randn_like(x), y


class Trainer:
    def __init__(self, config):
        self.config = config
        self.model = Net()
        self.optimizer = torch.optim.AdamW(self.model.parameters(), lr=config.lr)
        self.scheduler = torch.optim.lr_scheduler.ReduceLROnPlateau(self.optimizer, factor=0.5, patience=2)
        self.train_loader = DataLoader(Noisy(dataset(256)), 32, shuffle=True, num_workers=2, persistent_workers=True)
        self.val_loader = DataLoader(dataset(64, seed=1), 32)
        self.history = defaultdict(list)
        self.epoch = 0

    def fit(self):
        for self.epoch in tqdm(range(self.config.max_epochs), desc="epochs"):
            self.history["train"].append(train_one_epoch(self.model, self.train_loader, self.optimizer))
            self.validate()

    def validate(self):
        loss = evaluate(self.model, self.val_loader)
        self.scheduler.step(loss)
        self.history["val"].append(loss)
        logger.info("epoch %d: val_loss %r", self.epoch, loss)


if __name__ == "__main__":
    config = Config()
    config.output.mkdir(parents=True, exist_ok=True)
    logging.basicConfig(filename=config.output / "train.log", level=logging.INFO, format="%(message)s")
    logger.info("%s", config)
    torch.manual_seed(123)
    trainer = Trainer(config)
    trainer.fit()
    checksums.show(weights=trainer.model, optimizer=[trainer.optimizer, trainer.scheduler])
    checksums.show(history=trainer.history, log=config.output / "train.log")
