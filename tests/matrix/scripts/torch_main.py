import argparse
import random

import numpy as np
import torch
import torch.nn.functional as F
from torch.utils.data import DataLoader, Dataset

import checksums
import synthetic
from common import Net, dataset


class Jittered(Dataset):
    def __init__(self):
        self.x, self.y = synthetic.table(256)

    def __len__(self):
        return len(self.x)

    def __getitem__(self, i):
        x = self.x[i] * random.uniform(0.9, 1.1) + np.random.normal(0, 0.05, synthetic.FEATURES)
        return torch.tensor(x, dtype=torch.float32), self.y[i]


def train(args, model, loader, optimizer, epoch):
    model.train()
    for i, (x, y) in enumerate(loader):
        loss = F.cross_entropy(model(x), y)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if i % args.print_every == 0:
            print(f"epoch {epoch} batch {i}/{len(loader)} loss {loss.item():.4f}")


def test(model, loader):
    model.eval()
    with torch.no_grad():
        correct = sum((model(x).argmax(1) == y).sum().item() for x, y in loader)
    return correct / len(loader.dataset)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--epochs", type=int, default=12)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--print-every", type=int, default=4)
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    torch.manual_seed(args.seed)

    train_loader = DataLoader(Jittered(), batch_size=32, shuffle=True, num_workers=args.workers)
    test_loader = DataLoader(dataset(64, seed=1), batch_size=64)
    model = Net()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.2, momentum=0.9)
    scheduler = torch.optim.lr_scheduler.StepLR(optimizer, step_size=3, gamma=0.7)

    best_acc, accuracies = 0, []
    for epoch in range(1, args.epochs + 1):
        train(args, model, train_loader, optimizer, epoch)
        acc = test(model, test_loader)
        accuracies.append(acc)
        best_acc = max(acc, best_acc)
        scheduler.step()

    checksums.show(weights=model, optimizer=[optimizer, scheduler], history=accuracies, best=best_acc)


if __name__ == "__main__":
    main()
