"""Copies the contents of a block into another place, as inlining and unrolling do."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from graphopt.ir.graph import Attributes, Block, Node, Value
from graphopt.rewrite.rewriter import Rewriter


class Cloner:
    """Copies keep their names, with a suffix if the name is taken.

    Declared types that are only annotations are dropped: they may describe another use.
    """

    def __init__(
        self, rewriter: Rewriter, bind: Callable[[Attributes], Attributes] = lambda attrs: attrs
    ) -> None:
        self.rewriter, self.bind = rewriter, bind
        #: What stands for each value of the original. Values from outside stand for themselves.
        self.mapping: dict[Value | None, Value | None] = {}

    def inline(
        self, block: Block, arguments: Sequence[Value | None], before: Node
    ) -> list[Value | None]:
        """Run a copy of `block` just before a node. Returns the copies of its results."""
        assert before.parent is not None
        padded = [*arguments, *[None] * len(block.inputs)]
        self.mapping.update(zip(block.inputs, padded, strict=False))
        for value in block.initializers:
            if value.tensor is not None and not value.is_input:
                constant = self.rewriter.add_constant(value.tensor, before.parent, value.name)
                self.mapping[value] = constant
        self.copy_nodes(block, before)
        return [self.mapping.get(value, value) for value in block.outputs]

    def copy_nodes(self, nodes: Iterable[Node], before: Node) -> None:
        for node in nodes:
            self.rewriter.insert(self._node(node), before)

    def _value(self, value: Value) -> Value:
        copy = self.mapping[value] = Value(value.name and self.rewriter.namer.fresh(value.name))
        if self.rewriter.model.dialect.imperative:
            copy.type = value.type
        return copy

    def _node(self, node: Node) -> Node:
        inputs = [self.mapping.get(value, value) for value in node.inputs]
        copy = Node(node.op, inputs, map(self._value, node.outputs), self.bind(node.attrs))
        copy.name, copy.overload, copy.origin = node.name, node.overload, node.origin
        for block in node.blocks:
            copy.add_block(self.block(block))
        return copy

    def block(self, block: Block) -> Block:
        """A copy of a whole block that belongs to no node yet."""
        copy = Block(block.name, block.role)
        copy.origin = block.origin
        for value in block.inputs:
            copy.add_input(self._value(value))
        for value in block.initializers:
            twin = self.mapping[value] if value.is_input else self._value(value)
            assert twin is not None
            twin.tensor = value.tensor
            copy.add_initializer(twin)
        for node in block:
            copy.append(self._node(node))
        copy.end.set_inputs(self.mapping.get(value, value) for value in block.outputs)
        for value in (*block.inputs, *block.outputs):
            if (twin := self.mapping.get(value)) is not None and twin.block is copy:
                twin.type, twin.origin = value.type, value.origin
        return copy
