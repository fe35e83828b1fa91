import torch

import checksums
from common import Net, evaluate, loaders, train_one_epoch


class EarlyStopper:
    def __init__(self, patience):
        self.patience = patience
        self.counter = 0
        self.best = float("inf")

    def __call__(self, loss):
        if loss < self.best:
            self.best, self.counter = loss, 0
        else:
            self.counter += 1
        return self.counter >= self.patience


def main():
    torch.manual_seed(0)
    train_loader, val_loader = loaders()
    model = Net()
    optimizer = torch.optim.Adam(model.parameters(), lr=0.03)
    should_stop = EarlyStopper(patience=10)

    for epoch in range(100):
        train_one_epoch(model, train_loader, optimizer)
        if should_stop(evaluate(model, val_loader)):
            print("Stopping early after epoch", epoch + 1)
            break
    else:
        print("The validation loss was still falling")

    checksums.show(weights=model, optimizer=optimizer, best=should_stop.best, epoch=epoch)


if __name__ == "__main__":
    main()
