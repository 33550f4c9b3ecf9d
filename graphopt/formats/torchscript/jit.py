"""Small questions about PyTorch's own graph objects, which have no usable type annotations."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from graphopt.errors import ReadError


class Unrepresentable(ReadError):
    """A graph holds something that the format cannot express."""


def walk(block: Any) -> Iterator[Any]:
    """The nodes of a graph or block, and of the blocks inside it."""
    for node in block.nodes():
        yield node
        for inner in node.blocks():
            yield from walk(inner)


def subgraphs(node: Any) -> list[Any]:
    return [node.g(name) for name in node.attributeNames() if node.kindOf(name) == "g"]


def place(node: Any) -> str:
    """Where a node was written, as ' (model.py, line 3)', or nothing if that was not recorded."""
    source = node.sourceRange()
    # The model's own source follows the listing that was generated for the archive.
    lines = re.findall(r'File "([^"\n]+)", line (\d+)', source)
    lines = lines or re.findall(r"^(.+)\((\d+)\): ", source, re.MULTILINE)[:1]
    return " ({}, line {})".format(*lines[-1]) if lines else ""


def class_name(jit_type: Any) -> str:
    """A class's name as it was in Python."""
    return re.sub(r"__torch__\.|___torch_mangle_\d+\.", "", jit_type.annotation_str)


def cause(error: Exception) -> str:
    """The first line of one of PyTorch's long messages."""
    return str(error).strip().partition("\n")[0]
