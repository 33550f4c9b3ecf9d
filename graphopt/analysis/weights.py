"""A model's constant tensors, wherever its format keeps them."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any, NamedTuple, TypeVar

import numpy as np

from graphopt.ir.graph import Value
from graphopt.ir.literals import Literal
from graphopt.ir.model import Model
from graphopt.ir.storage import CHUNK, Array
from graphopt.ir.tensor import SMALL, SparseTensor, Tensor, numpy_dtype

T = TypeVar("T")


class Weight(NamedTuple):
    value: Value
    tensor: Tensor | SparseTensor

    @property
    def elements(self) -> int:
        return math.prod(self.tensor.shape)

    @property
    def dense(self) -> Tensor:
        """The stored elements."""
        return self.tensor.values if isinstance(self.tensor, SparseTensor) else self.tensor


def weights(model: Model) -> Iterator[Weight]:
    """Initializers, constant nodes and, in TorchScript, tensors inside any literal."""
    for block in model.all_blocks():
        yield from (Weight(value, value.tensor) for value in block.initializers if value.tensor)
        for node in (*block, block.end):
            if model.dialect.imperative:
                literals = [(v, v.literal) for v in node.inputs if v and v.literal]
                literals += [
                    (v, a)
                    for v in node.outputs[:1]
                    for a in node.attrs.values()
                    if isinstance(a, Literal)
                ]
                yield from (Weight(v, t) for v, literal in literals for t in literal.tensors())
            elif node.op == "Constant" and node.outputs:
                tensor = model.dialect.literal(node) or node.attrs.get("sparse_value")
                if isinstance(tensor, Tensor | SparseTensor):
                    yield Weight(node.outputs[0], tensor)


def element_chunks(tensor: Tensor) -> Iterator[Array]:
    """A readable tensor's elements in order, in pieces whose lengths depend only on the type."""
    assert tensor.storage is not None
    dtype, pending = numpy_dtype(tensor.dtype), b""
    for chunk in tensor.storage.chunks():
        data = memoryview(pending + chunk if pending else chunk)
        whole = len(data) - len(data) % CHUNK
        yield from (np.frombuffer(data[at : at + CHUNK], dtype) for at in range(0, whole, CHUNK))
        pending = bytes(data[whole:])
    if pending:
        yield np.frombuffer(pending, dtype)


def equal_groups(items: Iterable[T], tensor_of: Callable[[T], Any]) -> list[list[T]]:
    """The groups with equal contents. A tensor is read in full only if it has a likely twin."""
    keys: tuple[Callable[[Any], Hashable], ...] = (
        lambda tensor: tensor.type,
        lambda tensor: tensor.storage.head(tensor.dtype.bits // 8),
        lambda tensor: tensor.storage.head(SMALL),
        Tensor.digest,
    )
    groups = [list(items)]
    for key in keys:
        parts: dict[Hashable, list[T]] = {}
        for number, group in enumerate(groups):
            for item in group:
                parts.setdefault((number, key(tensor_of(item))), []).append(item)
        groups = [part for part in parts.values() if len(part) > 1]
    return groups
