"""Digests of live tensors, by which a restore is verified."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from typing import Any, Iterator

import torch


def digest(value: Any) -> str:
    """Of tensors and plain values, in any nesting. Other objects count by their type."""
    total = hashlib.sha256()
    for leaf in _leaves(value):
        if isinstance(leaf, torch.Tensor):
            total.update(f"{leaf.dtype}{list(leaf.shape)}".encode())
            total.update(_bytes(leaf))
        else:
            total.update(ascii(leaf if isinstance(leaf, (int, float, str)) else type(leaf).__name__).encode())
    return total.hexdigest()


def tensors(value: Any) -> list[Any]:
    return [leaf for leaf in _leaves(value) if isinstance(leaf, torch.Tensor)]


def of_optimizer(optimizer: Any) -> str:
    """Not of its state_dict, which a sharded optimizer gathers from all ranks."""
    optimizer = getattr(optimizer, "optim", optimizer)
    parameters = [each for group in optimizer.param_groups for each in group["params"]]
    # Loading casts the state to its parameter's type, and may add settings that were left at their defaults.
    rates = [float(group.get("lr") or 0) for group in optimizer.param_groups]
    return digest([rates, [optimizer.state.get(each, {}) for each in parameters]])


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, Mapping):
        for key in sorted(value, key=str):
            yield from _leaves(value[key])
    elif isinstance(value, (list, tuple)):
        for item in value:
            yield from _leaves(item)
    else:
        yield value


def _bytes(tensor: Any) -> Any:
    if tensor.is_meta or torch.nn.parameter.is_lazy(tensor):
        return b""
    tensor = tensor.detach().cpu()
    if tensor.is_quantized:
        tensor = tensor.int_repr()
    elif tensor.layout != torch.strided:
        tensor = tensor.to_dense()
    flat = torch.empty(tensor.numel(), dtype=tensor.dtype, device="cpu").copy_(tensor.reshape(-1))
    return flat.view(torch.uint8).numpy()
