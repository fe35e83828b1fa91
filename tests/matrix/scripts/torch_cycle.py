import itertools

import torch
import torch.nn.functional as F
from torch.utils.data import DataLoader

import checksums
from common import Net, dataset

torch.manual_seed(3)
unlabelled = DataLoader(dataset(256), batch_size=32, shuffle=True)
labelled = itertools.cycle(DataLoader(dataset(208, seed=2), batch_size=16, shuffle=True))
model = Net()
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)

losses = []
for epoch in range(12):
    for u, _ in unlabelled:
        x, y = next(labelled)
        loss = F.cross_entropy(model(x), y) + F.mse_loss(model(u), model(u).detach())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    losses.append(loss.item())
    print(f"epoch {epoch}: loss {losses[-1]:.4f}")

checksums.show(weights=model, optimizer=optimizer, history=losses)
