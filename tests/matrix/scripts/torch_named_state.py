import torch
from gpuportal import epochs

import checksums
from common import Net, loaders, train_one_epoch

torch.manual_seed(8)
loader, _ = loaders()
model = Net()
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 12)

losses = []
for epoch in epochs(12, model=model, optimizer=optimizer, scheduler=scheduler, losses=losses):
    losses.append(train_one_epoch(model, loader, optimizer))
    scheduler.step()
    print(f"epoch {epoch}: loss {losses[-1]:.4f}")

checksums.show(weights=model, optimizer=[optimizer, scheduler], history=losses)
