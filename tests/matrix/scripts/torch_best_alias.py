import torch

import checksums
from common import Net, evaluate, loaders, train_one_epoch

torch.manual_seed(0)
train_loader, val_loader = loaders()
model = Net()
optimizer = torch.optim.Adam(model.parameters(), lr=0.03)

best, best_loss = None, float("inf")
for epoch in range(12):
    train_one_epoch(model, train_loader, optimizer)
    val_loss = evaluate(model, val_loader)
    if val_loss < best_loss:
        print("Best epoch:", epoch + 1)
        best_loss = val_loss
        best = model.state_dict()  # a common slip: this is no copy, so it goes on following the weights

checksums.show(weights=model, optimizer=optimizer, best=[best_loss, best])
