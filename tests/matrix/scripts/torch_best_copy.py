import copy

import torch

import checksums
from common import Net, evaluate, loaders, train_one_epoch


def train_model(model, optimizer, train_loader, val_loader, num_epochs=12):
    best_model, best_loss = None, float("inf")
    for epoch in range(num_epochs):
        train_one_epoch(model, train_loader, optimizer)
        val_loss = evaluate(model, val_loader)
        if val_loss < best_loss:
            print("Best epoch:", epoch + 1)
            best_model, best_loss = copy.deepcopy(model), val_loss
    return best_model


torch.manual_seed(0)
train_loader, val_loader = loaders()
model = Net()
optimizer = torch.optim.Adam(model.parameters(), lr=0.03)
best_model = train_model(model, optimizer, train_loader, val_loader)
checksums.show(weights=model, optimizer=optimizer, best=[best_model, evaluate(best_model, val_loader)])
