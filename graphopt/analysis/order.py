"""Which node of a block depends on which. A read inside a subgraph counts for its owner."""

from __future__ import annotations

from typing import NamedTuple

from graphopt.analysis.digraph import components
from graphopt.ir.graph import Block, Node, Value


class Read(NamedTuple):
    value: Value
    #: The dependent node itself, or a node in one of its blocks.
    reader: Node


class Dependencies:
    """`reads[i][j]` is how node i depends on node j of the same block."""

    def __init__(self, block: Block) -> None:
        self.nodes = list(block)
        position = {node: index for index, node in enumerate(self.nodes)}
        self.reads: list[dict[int, Read]] = []
        for node in self.nodes:
            reads: dict[int, Read] = {}
            for reader in (node, *node.inner_nodes()) if node.blocks else (node,):
                for value in reader.inputs:
                    if value is not None and value.producer in position:
                        reads.setdefault(position[value.producer], Read(value, reader))
            self.reads.append(reads)
        self.edges = [list(reads) for reads in self.reads]


def disordered_blocks(root: Block) -> list[Block]:
    """The blocks in which some value is read before it is made: by a cycle, or by bad order."""
    done: set[Node | None] = {None}
    found: dict[Block, None] = {}

    def visit(block: Block) -> None:
        for node in (*block, block.end):
            for value in node.inputs:
                if value is not None and value.producer not in done and value.block is not None:
                    found[value.block] = None
            for inner in node.blocks:
                visit(inner)
            done.add(node)

    visit(root)
    return list(found)


def topological_order(block: Block) -> list[Node]:
    """The nodes of an acyclic block as they stand, but with each producer before its readers."""
    graph = Dependencies(block)
    return [graph.nodes[index] for (index,) in components(graph.edges)]
