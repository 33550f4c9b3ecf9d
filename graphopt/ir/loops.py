"""One view of ONNX's Loop and Scan and of TorchScript's lowered prim::Loop."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from graphopt.ir.graph import Block, Node, Value

LOOP_OPS = ("Loop", "Scan", "prim::Loop")
BRANCH_OPS = ("If", "prim::If")
CONTROL_OPS = (*LOOP_OPS, *BRANCH_OPS, "SequenceMap")
#: The limit of a loop that only its condition ends.
UNLIMITED = 2**63 - 1


class Carried(NamedTuple):
    """A value that each trip hands to the next."""

    initial: Value
    parameter: Value
    result: Value
    output: Value


class Scanned(NamedTuple):
    """A tensor outside the loop, of which each trip reads or makes one slice."""

    whole: Value
    part: Value
    axis: int = 0
    backwards: bool = False


@dataclass(frozen=True)
class Loop:
    """A snapshot, which an edit of the node outdates. What a format lacks or omits is None."""

    node: Node
    body: Block
    carried: Sequence[Carried]
    limit: Value | None = None
    #: The condition before the first trip, and the one that each trip gives for the next.
    go: Value | None = None
    again: Value | None = None
    #: The body's parameters for the number of the trip and for the condition.
    index: Value | None = None
    flag: Value | None = None
    sliced: Sequence[Scanned] = ()
    stacked: Sequence[Scanned] = ()

    def defines(self, value: Value) -> bool:
        """Whether a value belongs to the body, at any depth."""
        return value.block is not None and self.body in value.block.lineage()


def view(node: Node) -> Loop | None:
    """None for any other node, for a Scan before opset 9, and where the counts disagree."""
    if node.op not in LOOP_OPS or len(node.blocks) != 1:
        return None
    return _scan(node) if node.op == "Scan" else _loop(node)


def _carried(*columns: Sequence[Value | None]) -> list[Carried]:
    rows = zip(*columns, strict=False)
    return [Carried(a, b, c, d) for a, b, c, d in rows if a and b and c and d]


def _loop(node: Node) -> Loop | None:
    (body,), has_flag = node.blocks, node.op == "Loop"
    initial, parameters, results = node.inputs[2:], body.inputs[1 + has_flag :], body.outputs[1:]
    carried = _carried(initial, parameters, results, node.outputs)
    if len(body.inputs) <= has_flag or len(body.outputs) != len(node.outputs) + 1:
        return None
    if not len(carried) == len(initial) == len(parameters):
        return None
    stacked = list(map(Scanned, node.outputs[len(carried) :], results[len(carried) :]))
    if stacked and not has_flag:
        return None
    flag = body.inputs[1] if has_flag else None
    limit, go, again, index = node.input(0), node.input(1), body.outputs[0], body.inputs[0]
    return Loop(node, body, carried, limit, go, again, index, flag, (), stacked)


def _scan(node: Node) -> Loop | None:
    (body,), count = node.blocks, node.attrs.get("num_scan_inputs")
    inputs = [value for value in node.inputs if value is not None]
    if body.root.opset < 9 or not isinstance(count, int) or not 0 < count <= len(inputs):
        return None
    states = len(inputs) - count
    if not len(inputs) == len(node.inputs) == len(body.inputs):
        return None
    if not states <= len(node.outputs) == len(body.outputs):
        return None
    sliced = _scanned(node, "input", inputs[states:], body.inputs[states:])
    stacked = _scanned(node, "output", node.outputs[states:], body.outputs[states:])
    if sliced is None or stacked is None:
        return None
    carried = _carried(inputs[:states], body.inputs, body.outputs, node.outputs)
    return Loop(node, body, carried, sliced=sliced, stacked=stacked)


def _scanned(
    node: Node, side: str, wholes: Sequence[Value], parts: Sequence[Value]
) -> list[Scanned] | None:
    zeros = (0,) * len(wholes)
    axes, directions = (node.attrs.get(f"scan_{side}_{n}", zeros) for n in ("axes", "directions"))
    if not all(isinstance(row, tuple) and len(row) == len(wholes) for row in (axes, directions)):
        return None
    return list(map(Scanned, wholes, parts, axes, map(bool, directions)))
