import argparse
from pathlib import Path

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, DistributedSampler

import checksums
from common import Net, dataset, train_one_epoch


def main(args):
    dist.init_process_group("gloo")
    rank = dist.get_rank()
    torch.manual_seed(10 + rank)

    data = dataset(256)
    sampler = DistributedSampler(data)
    loader = DataLoader(data, batch_size=16, sampler=sampler)
    model = DistributedDataParallel(Net())
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9)

    losses = []
    for epoch in range(args.epochs):
        sampler.set_epoch(epoch)
        loss = torch.tensor(train_one_epoch(model, loader, optimizer))
        dist.all_reduce(loss)
        losses.append(loss.item() / dist.get_world_size())
        if rank == 0:
            print(f"epoch {epoch} loss {losses[-1]:.4f}")
            with open("losses.txt", "a") as f:
                print(losses[-1], file=f)

    if rank == 0:
        checksums.show(weights=model.module, optimizer=optimizer, history=losses, log=Path("losses.txt"))
    dist.destroy_process_group()


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--epochs", type=int)
    main(parser.parse_args())
