import os

import torch

import checksums
from common import Net, loaders, train_one_epoch

CHECKPOINT = "checkpoint.pth"

torch.manual_seed(9)
loader, _ = loaders()
model = Net()
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)

start_epoch, losses = 0, []
if os.path.exists(CHECKPOINT):
    saved = torch.load(CHECKPOINT)
    model.load_state_dict(saved["model"])
    optimizer.load_state_dict(saved["optimizer"])
    torch.set_rng_state(saved["rng"])
    start_epoch, losses = saved["epoch"] + 1, saved["losses"]
    print("Resuming at epoch", start_epoch)

for epoch in range(start_epoch, 12):
    losses.append(train_one_epoch(model, loader, optimizer))
    state = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "rng": torch.get_rng_state()}
    torch.save({**state, "epoch": epoch, "losses": losses}, CHECKPOINT + ".tmp")
    os.replace(CHECKPOINT + ".tmp", CHECKPOINT)

checksums.show(weights=model, optimizer=optimizer, history=losses)
