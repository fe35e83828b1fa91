"""A convolutional network of 0.8 million parameters on made-up 28 by 28 images, in epochs of 16 steps.

Its arguments: the count of epochs, the batch size, and the seconds to wait after each step, as if for a GPU.
"""

import sys
import time

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

epochs, batch, wait = int(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3])

torch.manual_seed(0)
dataset = TensorDataset(torch.rand(16 * batch, 1, 28, 28), torch.randint(10, (16 * batch,)))
loader = DataLoader(dataset, batch, shuffle=True)

model = nn.Sequential(
    nn.Conv2d(1, 32, 3, padding=1),
    nn.ReLU(),
    nn.MaxPool2d(2),
    nn.Conv2d(32, 64, 3, padding=1),
    nn.ReLU(),
    nn.MaxPool2d(2),
    nn.Flatten(),
    nn.Linear(64 * 7 * 7, 256),
    nn.ReLU(),
    nn.Dropout(0.3),
    nn.Linear(256, 10),
)
optimizer = torch.optim.Adam(model.parameters())

for epoch in range(epochs):
    began = time.perf_counter()
    total = 0.0
    for images, labels in loader:
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(images), labels)
        loss.backward()
        optimizer.step()
        total += loss.item()
        time.sleep(wait)
    print(f"epoch {epoch + 1} took {time.perf_counter() - began:.3f} s, loss {total / len(loader):.4f}")

torch.save(model.state_dict(), "model.pt")
