"""Well-formedness: what every pass may assume, and must leave true."""

from __future__ import annotations

from graphopt.ir.graph import Block, Node, Value
from graphopt.ir.model import Model


class MalformedGraphError(AssertionError):
    """The IR breaks one of its own rules."""


def check_model(model: Model) -> None:
    """Check links, use lists, and that each value is defined before and around its uses."""
    for graph in model.graphs:
        _check_block(graph, set(), model)


def _require(condition: object, where: Block, message: str) -> None:
    if not condition:
        raise MalformedGraphError(f"{where.path}: {message}")


def _check_block(block: Block, visible: set[Value], model: Model) -> None:
    defined: list[Value] = []

    def define(value: Value) -> None:
        _require(value.block is block, block, f"{value} belongs to another block")
        _require(value not in visible, block, f"{value} is defined twice")
        _require(value.name or not value.uses, block, "an omitted output is read")
        for user, position in value.uses:
            _require(user.input(position) is value, block, f"{value} lists a stale use")
            _require(user.parent is not None, block, f"{value} is read by an erased node")
        visible.add(value)
        defined.append(value)

    def read(node: Node) -> None:
        _require(node.parent is block and node.next.prev is node, block, f"{node} is badly linked")
        for position, value in enumerate(node.inputs):
            if value is not None:
                known = value in visible or value.literal is not None
                _require(known, block, f"{node} reads {value}, which is not in scope")
                _require((node, position) in value.uses, block, f"{value} misses a use by {node}")

    for value in block.inputs:
        _require(value.is_input, block, f"{value} is not marked as an input")
        define(value)
    for value in block.initializers:
        _require(value.tensor is not None, block, f"the initializer {value} has no tensor")
        if not value.is_input:
            define(value)
    for node in block:
        read(node)
        for inner in node.blocks:
            _require(inner.owner is node, block, f"a block of {node} has another owner")
            _check_block(inner, visible, model)
        for value in node.outputs:
            _require(value.producer is node, block, f"{value} has another producer")
            define(value)
    read(block.end)
    for value in block.outputs:
        own = model.dialect.copy_op is None or value.block is block
        _require(own, block, f"the outer value {value} is returned directly")
    visible.difference_update(defined)
