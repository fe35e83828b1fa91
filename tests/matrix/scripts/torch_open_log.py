import csv
from pathlib import Path

import torch

import checksums
from common import Net, evaluate, loaders, train_one_epoch

torch.manual_seed(4)
train_loader, val_loader = loaders()
model = Net()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)

with open("metrics.csv", "w", newline="") as log:
    writer = csv.writer(log)
    writer.writerow(["epoch", "loss", "val_loss"])
    for epoch in range(12):
        writer.writerow([epoch, train_one_epoch(model, train_loader, optimizer), evaluate(model, val_loader)])

checksums.show(weights=model, optimizer=optimizer, log=Path("metrics.csv"))
