"""A compiled step that calls what the runner wraps. Prints the functions that torch.compile has traced."""

import torch
from torch._dynamo.utils import get_compilation_metrics

model = torch.nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), 0.1)
loader = torch.utils.data.DataLoader(torch.ones(3, 4))


@torch.compile(backend="eager")
def step(batches):
    model(next(batches)).sum().backward()
    optimizer.step()
    torch.save(model.bias, "bias.pt")


for epoch in range(2):
    batches = iter(loader)
    for _ in range(3):
        step(batches)
    print("epoch", epoch)
print("TRACED", sorted(each.co_name for each in get_compilation_metrics() if each.co_name))
