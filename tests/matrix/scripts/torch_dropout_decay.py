import torch

import checksums
from common import Net, loaders, train_one_epoch

torch.manual_seed(1)
loader, _ = loaders()
model = Net(dropout=0.6)
optimizer = torch.optim.RMSprop(model.parameters(), lr=0.005)

losses = []
for epoch in range(12):
    losses.append(train_one_epoch(model, loader, optimizer))
    for module in model.modules():
        if isinstance(module, torch.nn.Dropout):
            module.p *= 0.85
    print(f"epoch {epoch}: loss {losses[-1]:.4f}, dropout {model.dropout.p:.3f}")

checksums.show(weights=model, optimizer=optimizer, history=losses)
