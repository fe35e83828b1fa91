import torch

import checksums
from common import Net, loaders
from warmup import advance


def main():
    torch.manual_seed(2)
    loader, _ = loaders()
    model = Net()
    optimizer = torch.optim.Adam(model.parameters())

    for epoch in range(12):
        for x, y in loader:
            advance(optimizer)
            loss = torch.nn.functional.cross_entropy(model(x), y)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        print(f"epoch {epoch}: loss {loss:.4f}")

    checksums.show(weights=model, optimizer=optimizer, history=loss)


if __name__ == "__main__":
    main()
