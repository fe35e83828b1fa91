"""PyTorch's tensors. A tensor is a layout over a memory, so views and `state_dict()` stay aliases of the weights."""

from __future__ import annotations

import bisect
import contextlib
import sys
import warnings
from typing import TYPE_CHECKING, Any

from .. import digests
from ..errors import Mismatch
from ..nodes import CLASS, Node, Ref
from ..pools import NotPlain, Pool
from . import arrays
from .base import KINDS, Kind, attributes, set_attributes
from .data import Data
from .objects import Partly

if TYPE_CHECKING:
    from ..rebuild import Rebuild
    from ..walk import Reader

MEMORY = "<memory>"
_SPARSE_PARTS = {
    "torch.sparse_coo": ("_indices", "_values"),
    "torch.sparse_csr": ("crow_indices", "col_indices", "values"),
    "torch.sparse_bsr": ("crow_indices", "col_indices", "values"),
    "torch.sparse_csc": ("ccol_indices", "row_indices", "values"),
    "torch.sparse_bsc": ("ccol_indices", "row_indices", "values"),
}


def _torch() -> Any:
    import torch

    return torch


def _plainly(tensor: Any) -> Any:
    """Subclasses, such as the parameters of a lazy module, intercept every call."""
    torch = _torch()
    is_plain = type(tensor) is torch.Tensor or type(tensor) is torch.nn.Parameter
    return contextlib.nullcontext() if is_plain else torch._C.DisableTorchFunction()


class Storage:
    def __init__(self, storage: Any, dtype: Any) -> None:
        self.storage = storage
        self.dtype = dtype  # bytes, except before PyTorch 2, whose storages have types

    def flat(self) -> Any:
        return _torch().empty(0, dtype=self.dtype, device=self.storage.device).set_(self.storage)

    def extent(self) -> tuple[int, int]:
        return self.storage.data_ptr(), self.storage.size() * self.storage.element_size()

    def view(self, layout: tuple[Any, ...]) -> Any:
        shape, dtype, strides, offset, is_conjugate = layout
        view = _torch().empty(0, dtype=dtype, device=self.storage.device).set_(self.storage, offset, shape, strides)
        return view.conj() if is_conjugate else view


def memory_of(tensor: Any, reader: Reader) -> Storage:
    is_untyped = hasattr(tensor, "untyped_storage")
    storage = tensor.untyped_storage() if is_untyped else tensor.storage()
    dtype = _torch().uint8 if is_untyped else tensor.dtype
    memory: Storage = reader.once(("storage", storage._cdata), lambda: Storage(storage, dtype))
    return memory


def _layout(tensor: Any) -> tuple[Any, ...]:
    is_conjugate = tensor.is_complex() and hasattr(tensor, "is_conj") and tensor.is_conj()
    return tuple(tensor.size()), tensor.dtype, tensor.stride(), tensor.storage_offset(), is_conjugate


def _bytes(tensor: Any) -> bytes:
    tensor = tensor.detach().cpu().contiguous()
    return bytes(digests.memory(tensor.data_ptr(), tensor.numel() * tensor.element_size()))


def checksum_on_device(flat: Any) -> int:
    """What `digests.checksum` gives for these bytes, with only the sums leaving the device."""
    if flat.numel() < digests.FOLD_FROM or flat.element_size() > 1 or "numpy" not in sys.modules:
        return digests.checksum(_bytes(flat))
    rows = flat.numel() // digests.ROW
    words = flat[: rows * digests.ROW].view(_torch().int64).view(rows, digests.WIDTH)
    return digests.folded(_bytes(words.sum(1)), _bytes(words.sum(0)), _bytes(flat[rows * digests.ROW :]))


class Memory(Data):
    def read(self, value: Any, reader: Reader) -> Node:
        device = value.storage.device
        if device.type == "meta":
            node = Node(digest=0)
        else:
            start, size = value.extent()
            on_host = device.type == "cpu"
            digest = digests.checksum(digests.memory(start, size)) if on_host else checksum_on_device(value.flat())
            node = Node(meta=size, digest=digest, size=size)
        node.recipe = (str(device), value.dtype, None)
        return node

    def dump(self, value: Any) -> Any:
        device = value.storage.device.type
        return (
            b""
            if device == "meta"
            else bytes(digests.memory(*value.extent()))
            if device == "cpu"
            else _bytes(value.flat())
        )

    def fits(self, present: Node, wanted: Node) -> bool:
        return bool(present.meta == wanted.meta)

    def make(self, node: Node, rebuild: Rebuild) -> Any:
        torch = _torch()
        device, dtype, lender = node.recipe
        if lender:
            array = rebuild.value(lender[0])
            flat = torch.from_numpy(arrays.borrow(array, arrays.extent(array)[0] + lender[1], node.size))
        else:
            count = node.size // torch.empty(0, dtype=dtype).element_size()
            flat = torch.empty(count, dtype=dtype, device=rebuild.devices.get(device, device))
        return memory_of(flat, rebuild.reader)

    def fill(self, value: Any, node: Node, rebuild: Rebuild) -> None:
        if not node.size or node.data is None:
            return
        flat = value.flat()
        host = flat if flat.device.type == "cpu" else _torch().empty_like(flat, device="cpu")
        digests.memory(host.data_ptr(), node.size)[:] = node.data
        if host is not flat:
            flat.copy_(host)


def _refuse_gradient(gradient: Any) -> None:
    raise Mismatch(
        "the script takes gradients through a computation from before the checkpoint, of which only the result was "
        "saved. Detach the tensors that it carries from one epoch to the next"
    )


class Tensor(Kind):
    def refine(self, value: Any, reader: Reader) -> Kind:
        torch = _torch()
        with _plainly(value):
            if value.layout is not torch.strided:
                return KINDS["Sparse" if str(value.layout) in _SPARSE_PARTS else "Unknown"]
            if value.is_quantized:
                return KINDS["Quantized"]
            dispatch = getattr(type(value), "__torch_dispatch__", None)
            is_a_shell = dispatch is not getattr(torch.Tensor, "__torch_dispatch__", None) and not value.data_ptr()
            return KINDS["Unknown"] if is_a_shell or getattr(value, "is_nested", False) else self

    def read(self, value: Any, reader: Reader) -> Node:
        attrs = attributes(value)
        with _plainly(value):
            attrs[MEMORY], attrs["<trainable>"] = memory_of(value, reader), value.requires_grad
            attrs["<leaf>"] = value.is_leaf
            if value.is_leaf:
                attrs["<grad>"], attrs["<hooks>"] = value.grad, value._backward_hooks
            else:
                base = value._base
                attrs["<view of>"] = base if base is not None and base.is_leaf and base.dtype == value.dtype else None
                attrs["<keeps its gradient>"] = getattr(value, "retains_grad", False)
            return Node(attrs, meta=_layout(value))

    def is_weight(self, node: Node) -> bool:
        return "Parameter" in node.title

    def fits(self, present: Node, wanted: Node) -> bool:
        return bool(present.attrs["<leaf>"] == wanted.attrs["<leaf>"])

    def make(self, node: Node, rebuild: Rebuild) -> Any:
        torch = _torch()
        view, cls = rebuild.value(node.attrs[MEMORY]).view(node.meta), rebuild.value(node.attrs[CLASS])
        if node.attrs["<leaf>"]:
            return view if cls is torch.Tensor else torch.Tensor._make_subclass(cls, view)
        base = rebuild.value(node.attrs["<view of>"])
        with torch.enable_grad():
            if base is not None:
                return base.as_strided(node.meta[0], node.meta[2], node.meta[3])
            # A result such as `loss` gets its values back, without the computation behind them.
            source = view.detach().requires_grad_()
            result = source.clone() if cls is torch.Tensor else source.clone().as_subclass(cls)
        if node.attrs["<keeps its gradient>"]:
            result.retain_grad()
        else:
            source.register_hook(_refuse_gradient)
        return result

    def fill(self, value: Any, node: Node, rebuild: Rebuild) -> None:
        attrs = rebuild.attrs(node)
        with _plainly(value):
            if value.is_leaf:
                value.grad = None
                value.requires_grad = value.requires_grad and attrs["<trainable>"]
            if memory_of(value, rebuild.reader) is not attrs[MEMORY] or _layout(value) != node.meta:
                value.data = attrs[MEMORY].view(node.meta)
            if value.is_leaf:
                value.requires_grad = attrs["<trainable>"]
                value.grad = attrs["<grad>"]
                if attrs["<hooks>"] is not value._backward_hooks:
                    value._backward_hooks = attrs["<hooks>"]
        set_attributes(value, attrs, attributes(value))

    def pool(self, group: list[Any], pool: Pool) -> list[Any]:
        torch = _torch()
        if type(group[0]) is not torch.Tensor or any(t.requires_grad or t.layout is not torch.strided for t in group):
            raise NotPlain
        pool.note_text(str([(tensor.dtype, *tensor.shape) for tensor in group]))
        places = list(map(torch.Tensor.data_ptr, group))
        views, others = [], []
        for tensor, place in zip(group, places):
            if tensor.device.type == "cpu" and tensor.is_contiguous():
                views.append(digests.memory(place, tensor.numel() * tensor.element_size()))
            else:
                others.append(tensor)

        def checksums() -> Any:
            # The views are valid only while each tensor keeps its memory.
            return list(map(digests.crc32, views)) if list(map(torch.Tensor.data_ptr, group)) == places else None

        pool.note(pool.watch(checksums))
        pool.note(pool.watch(lambda: [digests.crc32(_bytes(tensor)) for tensor in others]))
        return []


class Sparse(Kind):
    in_place = False

    def read(self, value: Any, reader: Reader) -> Node:
        layout = str(value.layout)
        parts = [getattr(value.detach(), name)() for name in _SPARSE_PARTS[layout]]
        is_leaf = value.is_leaf
        meta = (layout, tuple(value.shape), [_layout(part) for part in parts], value.is_sparse and value.is_coalesced())
        attrs = {CLASS: type(value), "<trainable>": is_leaf and value.requires_grad}
        attrs["<grad>"] = value.grad if is_leaf else None
        return Node(attrs, [memory_of(part, reader) for part in parts], meta)

    def make(self, node: Node, rebuild: Rebuild) -> Any:
        torch = _torch()
        layout, shape, layouts, is_coalesced = node.meta
        parts = [memory.view(part) for memory, part in zip(rebuild.items(node), layouts)]
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about a call that the script did not make
            value = getattr(torch, layout.partition(".")[2] + "_tensor")(*parts, shape)
        if value.is_sparse:
            value._coalesced_(is_coalesced)
        attrs = rebuild.attrs(node)
        if attrs[CLASS] is not torch.Tensor:
            value = torch.Tensor._make_subclass(attrs[CLASS], value)
        value.requires_grad, value.grad = attrs["<trainable>"], attrs["<grad>"]
        return value


class Quantized(Data):
    in_place = False

    def read(self, value: Any, reader: Reader) -> Node:
        return Node(meta=tuple(value.shape), digest=digests.checksum(_bytes(value.dequantize())), size=value.numel())


class TorchRandom(Data):
    def read(self, value: Any, reader: Reader) -> Node:
        state = self.dump(value)
        return Node(meta=value.device.type, digest=digests.crc32(state), size=len(state))

    def dump(self, value: Any) -> Any:
        return _bytes(value.get_state())

    def make(self, node: Node, rebuild: Rebuild) -> Any:
        return _torch().Generator(node.meta)

    def fill(self, value: Any, node: Node, rebuild: Rebuild) -> None:
        torch = _torch()
        value.set_state(torch.tensor(list(node.data), dtype=torch.uint8, device="cpu"))


class Parallel(Partly):
    """DistributedDataParallel. Its other attributes describe this process's reducer."""

    def wanted(self, name: str, item: Any, value: Any, reader: Reader) -> bool:
        return name in ("_modules", "training") or super().wanted(name, item, value, reader)


class Scripted(Kind):
    """A TorchScript module keeps its attributes in C++."""

    needs_recipe = True

    def read(self, value: Any, reader: Reader) -> Node:
        attrs = {f"<{name}>": tensor for name, tensor in [*value.named_parameters(), *value.named_buffers()]}
        return Node(attrs, meta=[module.training for module in value.modules()])

    def fill(self, value: Any, node: Node, rebuild: Rebuild) -> None:
        for module, is_training in zip(value.modules(), node.meta):
            module.training = is_training
        present = self.read(value, rebuild.reader).attrs
        for label, tensor in rebuild.attrs(node).items():
            if tensor is not present[label]:
                path, _, name = label[1:-1].rpartition(".")
                setattr(dict(value.named_modules())[path], name, tensor)


def find_lenders(nodes: dict[int, Node], objects: dict[int, Any], first: dict[int, Node]) -> None:
    """Record which array each new `torch.from_numpy` tensor shares its memory with."""
    new = [number for number, node in nodes.items() if node.kind == "Memory" and number not in first]
    borrowed = [n for n in new if nodes[n].size and not getattr(objects[n].storage, "resizable", lambda: True)()]
    if not borrowed:
        return

    owners = sorted((*arrays.extent(objects[number]), number) for number, node in nodes.items() if node.kind == "Array")
    for number in borrowed:
        start, size = objects[number].extent()
        position = bisect.bisect(owners, (start, sys.maxsize, 0)) - 1
        if position >= 0 and start + size <= owners[position][0] + owners[position][1]:
            nodes[number].recipe = (*nodes[number].recipe[:2], (Ref(owners[position][2]), start - owners[position][0]))
