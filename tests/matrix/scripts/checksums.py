"""Prints a checksum of each result, by which two runs can be compared."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

import numpy as np


def show(**results):
    for name, value in results.items():
        print(f"\nchecksum {name} {hashlib.sha256(flatten(value)).hexdigest()[:16]}", flush=True)


def flatten(value):
    if isinstance(value, Path):
        return value.read_bytes()
    if isinstance(value, Mapping):
        return flatten(sorted(value.items(), key=lambda item: str(item[0])))
    if isinstance(value, (list, tuple)):
        return b"[" + b",".join(map(flatten, value)) + b"]"
    if hasattr(value, "state_dict"):
        return flatten(value.state_dict())
    if hasattr(value, "detach"):
        value = value.detach()
    if hasattr(value, "numpy"):
        value = value.numpy()
    if isinstance(value, (np.ndarray, np.generic)):
        return f"{value.dtype}{value.shape}".encode() + value.tobytes()
    return repr(value).encode()
