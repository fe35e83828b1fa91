import torch

import checksums
from common import Net, loaders, train_one_epoch

UNFREEZE_AT = 1


def main():
    torch.manual_seed(5)
    loader, _ = loaders()
    model = Net()
    model.hidden.requires_grad_(False)
    optimizer = torch.optim.SGD(model.head.parameters(), lr=0.1, momentum=0.9)

    losses = []
    for epoch in range(12):
        if epoch == UNFREEZE_AT:
            print("Unfreezing the backbone")
            model.requires_grad_(True)
            optimizer = torch.optim.Adam(model.parameters(), lr=0.003)
        losses.append(train_one_epoch(model, loader, optimizer))

    checksums.show(weights=model, optimizer=optimizer, history=losses)


if __name__ == "__main__":
    main()
