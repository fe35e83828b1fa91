import math

import torch
from torch import nn

import checksums

max_iters, block_size, batch_size = 120, 8, 16
torch.manual_seed(1)

text = "a job that is evicted starts again, and a job that starts again should not forget what it learned. " * 20
stoi = {ch: i for i, ch in enumerate(sorted(set(text)))}
tokens = torch.tensor([stoi[ch] for ch in text])


def get_batch():
    windows = tokens.unfold(0, block_size + 1, 1)
    chosen = windows[torch.randint(len(windows), (batch_size,))]
    return chosen[:, :-1], chosen[:, 1:]


class CharModel(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(len(stoi), 16)
        self.rnn = nn.GRU(16, 16, batch_first=True)
        self.head = nn.Linear(16, len(stoi), bias=False)
        self.head.weight = self.embed.weight

    def forward(self, x):
        return self.head(self.rnn(self.embed(x))[0])


model = CharModel()
optimizer = torch.optim.AdamW(model.parameters())
smoothed = None
x, y = get_batch()
for it in range(max_iters):
    for group in optimizer.param_groups:
        group["lr"] = 0.01 * (1 + math.cos(math.pi * it / max_iters))
    loss = nn.functional.cross_entropy(model(x).flatten(0, 1), y.flatten())
    x, y = get_batch()
    optimizer.zero_grad(set_to_none=True)
    loss.backward()
    optimizer.step()
    smoothed = loss.item() if smoothed is None else 0.95 * smoothed + 0.05 * loss.item()
    if it % 20 == 0:
        print(f"step {it}: loss {smoothed:.4f}")

checksums.show(weights=model, optimizer=optimizer, history=smoothed)
