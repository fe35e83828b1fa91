"""The model, the data and the evaluation that the PyTorch experiments share."""

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import synthetic


class Net(nn.Module):
    def __init__(self, dropout=0.2):
        super().__init__()
        self.hidden = nn.Linear(synthetic.FEATURES, 64)
        self.norm = nn.BatchNorm1d(64)
        self.dropout = nn.Dropout(dropout)
        self.head = nn.Linear(64, synthetic.CLASSES)

    def forward(self, x):
        return self.head(self.dropout(self.norm(self.hidden(x)).relu()))


def dataset(count, seed=0):
    return TensorDataset(*map(torch.from_numpy, synthetic.table(count, seed)))


def loaders():
    return DataLoader(dataset(256), batch_size=32, shuffle=True), DataLoader(dataset(64, seed=1), batch_size=32)


def train_one_epoch(model, loader, optimizer):
    model.train()
    total = 0.0
    for x, y in loader:
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(x), y)
        loss.backward()
        optimizer.step()
        total += loss.item()
    return total / len(loader)


@torch.no_grad()
def evaluate(model, loader):
    model.eval()
    return sum(nn.functional.cross_entropy(model(x), y).item() for x, y in loader) / len(loader)
