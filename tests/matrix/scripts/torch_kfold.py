import numpy as np
import torch
from torch.utils.data import DataLoader, SubsetRandomSampler, random_split

import checksums
from common import Net, dataset, evaluate, train_one_epoch

K = 3
data, held_out = random_split(dataset(448), [384, 64])
folds = np.array_split(np.random.permutation(len(data)), K)

results, models = {}, []
for k in range(K):
    print(f"Fold {k + 1} of {K}")
    train_ids = np.concatenate(folds[:k] + folds[k + 1 :])
    train_loader = DataLoader(data, batch_size=32, sampler=SubsetRandomSampler(train_ids))
    val_loader = DataLoader(data, batch_size=32, sampler=SubsetRandomSampler(folds[k]))
    model = Net()
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    curve = []
    for epoch in range(4):
        curve.append(train_one_epoch(model, train_loader, optimizer))
        print(f"  epoch {epoch}: {curve[-1]:.4f}")
    results[k] = {"curve": curve, "val_loss": evaluate(model, val_loader)}
    models.append(model)

test_losses = [evaluate(model, DataLoader(held_out, batch_size=64)) for model in models]
checksums.show(weights=models, optimizer=optimizer, history=results, test=test_losses)
