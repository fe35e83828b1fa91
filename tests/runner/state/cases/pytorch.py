"""Cases with PyTorch and NumPy."""

# ruff: noqa: B905

import collections
import copy
import itertools
import random

import numpy as np
import torch
from driver import epochs, is_new_process
from torch import nn
from torch.optim import lr_scheduler, swa_utils
from torch.utils.data import DataLoader, Dataset, DistributedSampler, TensorDataset, random_split


class Net(nn.Module):
    def __init__(self, width=8):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(4, width), nn.BatchNorm1d(width), nn.ReLU(), nn.Dropout(0.2))
        self.head = nn.Linear(width, 1)
        self.register_buffer("calls", torch.zeros(()), persistent=False)

    def forward(self, x):
        self.calls += 1
        return self.head(self.body(x)) + self.calls / 100


class Noisy(Dataset):
    def __len__(self):
        return 16

    def __getitem__(self, index):
        return torch.randn(4), torch.ones(1)


def data():
    return TensorDataset(torch.randn(24, 4), torch.randn(24, 1))


def setup(**options):
    model = Net()
    return model, torch.optim.Adam(model.parameters(), 0.01), DataLoader(data(), 8, shuffle=True, **options)


def train(model, optimizer, batches):
    for x, y in batches:
        optimizer.zero_grad()
        loss = nn.functional.mse_loss(model(x), y)
        loss.backward()
        optimizer.step()
    return loss


def case_exact_usual():
    model, optimizer, loader = setup()
    scheduler, best_loss = lr_scheduler.LambdaLR(optimizer, lambda epoch: 0.9**epoch), 99.0
    plateau, losses = lr_scheduler.ReduceLROnPlateau(optimizer, patience=0), []
    for _ in epochs(5):
        loss = train(model, optimizer, loader)
        scheduler.step()
        plateau.step(loss.item())
        losses.append(loss)
        best_loss = min(best_loss, loss.item())
    return model, optimizer, losses, best_loss


def case_exact_modes_and_frozen_layers():
    model, optimizer, loader = setup()
    model.head.requires_grad_(False)
    for epoch in epochs(5):
        train(model, optimizer, loader)
        if epoch == 1:
            model.body[3].p = 0.6
            model.body[1].eval()
            model.head.requires_grad_(True)
            model.body[0].bias.requires_grad = False
            model.head.register_forward_hook(lambda module, inputs, output: output * 2)
            model.head.weight.register_hook(lambda grad: grad / 3)
        if epoch == 3:
            model.head.register_forward_hook(lambda module, inputs, output: output + 1)
    return model


def case_exact_best_models():
    model, optimizer, loader = setup()
    for epoch in epochs(5):
        train(model, optimizer, loader)
        if epoch == 0:
            alias, twin, weights = model.state_dict(), copy.deepcopy(model), copy.deepcopy(model.state_dict())
            shared = model.head.weight.detach().numpy()[:, ::2]
    return alias, twin.eval()(torch.ones(2, 4)), weights, weights._metadata, shared


def case_exact_replaced_optimizer():
    model, optimizer, loader = setup()
    scheduler = lr_scheduler.StepLR(optimizer, 1, 0.5)
    for epoch in epochs(5):
        if epoch == 1:
            model.head = nn.Linear(8, 1)
            optimizer = torch.optim.SGD(model.parameters(), 0.1, momentum=0.9)
            parts = [
                lr_scheduler.LambdaLR(optimizer, lambda at: 1 / (1 + at)),
                lr_scheduler.ExponentialLR(optimizer, 0.7),
            ]
            scheduler = lr_scheduler.SequentialLR(optimizer, parts, [2])
            loader = DataLoader(loader.dataset, 12, shuffle=True)
        train(model, optimizer, loader)
        scheduler.step()
    return model, optimizer


def case_exact_accumulation_scaler_and_averages():
    model, optimizer, loader = setup()
    scaler, step = torch.amp.GradScaler("cpu", growth_interval=2), 0
    averaged, cycle = swa_utils.AveragedModel(model), lr_scheduler.OneCycleLR(optimizer, 0.1, total_steps=20)
    shadow = {name: value.detach().clone() for name, value in model.named_parameters()}
    context = torch.autocast("cpu", torch.bfloat16)
    for _ in epochs(5):
        for x, y in loader:
            with context:
                output = model(x)
            scaler.scale((output - y).square().mean()).backward()
            step += 1
            if step % 4 == 0:
                scaler.step(optimizer)
                scaler.update()
                optimizer.zero_grad()
                cycle.step()
        averaged.update_parameters(model)
        for name, value in model.named_parameters():
            shadow[name].data.lerp_(value.data, 0.1)
            value.data = value.data.clamp(-0.4, 0.4)
    return model, averaged, shadow, scaler


def case_exact_lazy_tied_and_normalised():
    model = nn.Sequential(
        nn.LazyLinear(4),
        nn.LazyBatchNorm1d(),
        nn.utils.spectral_norm(nn.Linear(4, 4)),
        nn.utils.parametrizations.weight_norm(nn.Linear(4, 4)),
        nn.Linear(4, 4),
        nn.Linear(4, 4),
    )
    model[5].weight = model[4].weight
    optimizer = torch.optim.RMSprop(model.parameters())
    for _ in epochs(5):
        train(model, optimizer, [(torch.randn(8, 3), torch.randn(8, 4))])
    return model


def case_exact_recurrent_and_lbfgs():
    model, hidden, x = nn.LSTM(2, 3), None, torch.randn(4, 1, 2)
    optimizer = torch.optim.LBFGS(model.parameters(), 0.1, max_iter=2)
    for _ in epochs(5):

        def closure():
            optimizer.zero_grad()
            loss = model(x, hidden)[0].square().sum()  # noqa: B023
            loss.backward()
            return loss

        optimizer.step(closure)
        hidden = tuple(part.detach() for part in model(x, hidden)[1])
    return model, hidden


def case_exact_odd_tensors():
    base, embedding = torch.zeros(4, 6, dtype=torch.bfloat16), nn.Embedding(5, 2, sparse=True)
    graph, generator = torch.eye(4).to_sparse(), torch.Generator().manual_seed(3)
    optimizer, weight = torch.optim.SparseAdam(embedding.parameters()), torch.ones(2, requires_grad=True)
    for epoch in epochs(5):
        if epoch == 0:
            column, wide, rows = base.t()[1::2], torch.ones(1).expand(3, 3), torch.eye(3).to_sparse_csr()
            top, wave, empty = torch.randn(3, 2).max(0), torch.randn(2, dtype=torch.cfloat).conj(), torch.empty(0, 3)
        column += torch.rand(3, 4, generator=generator)
        graph = graph * 2
        embedding(torch.tensor([epoch])).sum().backward()
        optimizer.step()
        weight = weight - 0.1 * torch.autograd.grad(weight.square().sum(), weight)[0]
    return (
        base,
        wide.stride(),
        rows.to_dense(),
        top.indices,
        wave.resolve_conj(),
        empty,
        graph.to_dense(),
        embedding,
        weight,
    )


def case_exact_views_of_weights():
    weight, make = nn.Parameter(torch.ones(2, 3)), torch.FloatTensor
    optimizer, rng, twice = torch.optim.SGD([weight], 0.1), np.random.default_rng, np.vectorize(lambda x: 2 * x)
    constant = np.frombuffer(bytes([is_new_process()]), "u1")
    for epoch in epochs(5):
        if epoch == 0:
            turned = weight.t()
        (turned @ make(twice(rng(epoch).random(2))) + int(constant[0])).square().sum().backward()
        optimizer.step()
    return weight


def case_exact_another_count_of_cores():
    loader, seen = DataLoader(Noisy(), 8, num_workers=2 if is_new_process() else 1), []
    for _ in epochs(4):
        seen += [x for x, _ in loader]
    return seen


def case_mismatch_graph_across_epochs():
    weight = nn.Parameter(torch.ones(1))
    hidden = torch.ones(1)
    for _ in epochs(3):
        hidden = hidden * weight
        hidden.backward(retain_graph=True)


def case_exact_checksum_for_accelerators():
    from gpuportal.runner.hook.state import digests
    from gpuportal.runner.hook.state.kinds.tensors import checksum_on_device

    for _ in epochs(4):
        flat = torch.randint(256, (100_003,), dtype=torch.uint8)
        assert checksum_on_device(flat) == digests.checksum(flat.numpy().tobytes())
    return flat


def case_exact_numpy():
    x, rng, legacy = np.random.rand(40_000, 8), np.random.default_rng(4), np.random.RandomState(2)
    weights, things, total = np.zeros((8, 3), order="F"), np.array([[], None], dtype=object), np.float32(0)
    for epoch in epochs(5):
        np.random.shuffle(x[:50])
        batch = x[4:0:-1]
        weights += batch.T @ rng.normal(size=(4, 3)) + legacy.randn()
        things[0].append(epoch)
        total += np.float32(rng.spawn(1)[0].random())
        if epoch == 0:
            own, buffer, masked = np.random.default_rng(9), np.zeros(3), np.ma.array([1, 2], mask=[0, 1])
            lent, turned, row = torch.from_numpy(buffer[1:]), np.asfortranarray(weights * 2), weights[2]
        buffer += own.random(3)
    return weights, things, total, lent, turned, turned.strides, row, masked, x[:50]


def case_exact_large_data():
    x, pairs = torch.randn(100_000, 8), [(torch.randn(300), np.ones(300) * n, n) for n in range(1500)]
    part, weights = random_split(TensorDataset(x), [0.9, 0.1])[0], torch.zeros(8)
    for epoch in epochs(5):
        batch, sample = x[epoch : epoch + 4], pairs[epoch]
        weights += batch.sum(0) + part[epoch][0] + sample[0][:8]
    return weights


def case_exact_changes_that_leave_no_version():
    table, rows = torch.zeros(100_000, 4), [torch.zeros(2) for _ in range(1200)]
    for epoch in epochs(5):
        table.data[epoch * 999] += 1
        rows[epoch].numpy()[0] = epoch + 1
    return table.nonzero(), rows[:6]


def case_exact_replay_buffer():
    transition = collections.namedtuple("transition", "state reward")
    memory, (model, optimizer, _) = collections.deque(maxlen=30), setup()
    for _ in epochs(5):
        memory.extend(transition(torch.randn(4), np.random.rand(1).astype("f")) for _ in range(12))
        batch = transition(*zip(*random.sample(memory, 8)))
        train(model, optimizer, [(torch.stack(batch.state), torch.tensor(np.array(batch.reward)))])
    return model


def case_exact_open_iterators():
    model, optimizer, loader = setup()
    ring, batches, peek = itertools.cycle(DataLoader(data(), 5, shuffle=True)), iter(loader), iter(loader)
    next(peek)
    for _ in epochs(7):
        try:
            batch = next(batches)
        except StopIteration:
            batches = iter(loader)
            batch = next(batches)
        train(model, optimizer, [batch, next(ring), next(ring)])
    return model


def case_exact_endless_loaders():
    def forever(loader):
        while True:
            for x, y in loader:
                yield x * 2, y

    def delegating(loader):
        while True:
            yield from loader

    model, optimizer, loader = setup()
    batches, begun = forever(loader), delegating(DataLoader(data(), 5, shuffle=True))
    next(begun)
    for _ in epochs(6):
        train(model, optimizer, [next(batches), next(batches), *itertools.islice(begun, 3)])
    return model


def case_exact_workers():
    model, optimizer, loader = setup(num_workers=1, persistent_workers=True)
    sampler = DistributedSampler(Noisy(), 1, 0)
    noisy = DataLoader(Noisy(), 8, sampler=sampler, num_workers=1)
    for epoch in epochs(4):
        train(model, optimizer, loader)
        train(model, optimizer, noisy)
        sampler.set_epoch(epoch + 1)
    return model


def case_exact_named():
    model, optimizer, loader = setup()
    scheduler, best = lr_scheduler.CosineAnnealingLR(optimizer, 5), 9.0
    model.source = (batch for batch in itertools.count())
    for _ in epochs(5, names={"model": model, "opt": optimizer, "scheduler": scheduler, "best": best}):
        next(model.source)
        model.calls.zero_()
        best = min(best, train(model, optimizer, loader).item())
        scheduler.step()
    return model, best


JITTER = np.random.default_rng(5)


class Augmented(Noisy):
    def __init__(self):
        self.own, self.late = torch.Generator(), None

    def __getitem__(self, index):
        seed = torch.utils.data.get_worker_info().seed
        self.late = self.late or np.random.RandomState(seed % 1000)
        shift = JITTER.random() + np.random.rand() + random.random() + self.late.rand() + seed % 7
        return torch.randn(4) + torch.rand(4, generator=self.own) * shift, torch.ones(1)


class Counting(Noisy):
    served = 0

    def __getitem__(self, index):
        self.served += 1
        return torch.ones(4) * self.served, torch.ones(1)


def case_exact_persistent_workers():
    model, optimizer, _ = setup()
    JITTER.bit_generator.state = np.random.PCG64(5).state
    late, early = (DataLoader(Augmented(), 4, True, num_workers=n, persistent_workers=True) for n in (2, 1))
    next(iter(early))
    for _ in epochs(4):
        train(model, optimizer, late)
        train(model, optimizer, itertools.islice(early, 1))
    return model


def case_inexact_persistent_workers():
    model, optimizer, _ = setup()
    loader = DataLoader(Counting(), 8, num_workers=1, persistent_workers=True)
    for _ in epochs(3):
        train(model, optimizer, loader)


def case_obstacle_prefetching():
    model, optimizer, loader = setup(num_workers=1)
    batches = itertools.cycle(loader)
    for _ in epochs(5):
        train(model, optimizer, [next(batches)])


def case_mismatch_split():
    x = np.arange(400_000.0)
    np.random.default_rng(is_new_process()).shuffle(x[:4])
    for epoch in epochs(3):
        x[epoch]


def case_corrected():
    count, rate = (6, 0.0) if is_new_process() else (2, 0.1)
    model, _, loader = setup()
    optimizer, seen = torch.optim.SGD(model.parameters(), rate, momentum=0.9), torch.zeros(count)
    scheduled = torch.optim.SGD([nn.Parameter(torch.ones(1))], 8.0 if is_new_process() else 1.0)
    scheduler, losses = lr_scheduler.ExponentialLR(scheduled, 0.5), np.zeros(count)
    for epoch in epochs(count, corrected=True):
        train(model, optimizer, loader)
        scheduled.step()
        scheduler.step()
        seen[epoch] = losses[epoch] = epoch + 1
    return model.head.bias, seen, losses, scheduler.get_last_lr()


def case_corrected_width():
    model = Net(9 if is_new_process() else 8)
    optimizer = torch.optim.Adam(model.parameters())
    for _ in epochs(3, corrected=True):
        train(model, optimizer, DataLoader(data(), 8))
