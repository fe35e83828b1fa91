import queue
import threading

import numpy as np
import torch

import checksums
import synthetic
from common import Net


def feed(batches):
    x, y = synthetic.table(256)
    rng = np.random.default_rng(0)
    while True:
        chosen = rng.choice(len(x), 32, replace=False)
        batches.put((torch.from_numpy(x[chosen]), torch.from_numpy(y[chosen])))


torch.manual_seed(6)
model = Net()
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
batches = queue.Queue(maxsize=4)
threading.Thread(target=feed, args=(batches,), daemon=True).start()

losses = []
for epoch in range(12):
    for _ in range(8):
        x, y = batches.get()
        loss = torch.nn.functional.cross_entropy(model(x), y)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    losses.append(loss.item())
    print(f"epoch {epoch}: loss {losses[-1]:.4f}")

checksums.show(weights=model, optimizer=optimizer, history=losses)
