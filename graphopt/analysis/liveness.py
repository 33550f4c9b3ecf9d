"""Which nodes and values matter: the mark phase of dead code elimination."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from graphopt.ir.graph import Graph, Node, Value
from graphopt.ir.model import Model
from graphopt.ir.traits import Channel, Effect


class Liveness:
    """Marks outwards from a graph's results and from the nodes that must stay.

    A live branch or loop does not make all its operands live. Those that feed a channel wait until
    something reads the channel, so a carried value that only feeds itself is never reached.
    Each edge is followed once, which gives the fixed point over loops in linear time.
    """

    def __init__(
        self, model: Model, graph: Graph, *, keep_nodes: bool = False, keep_channels: bool = False
    ) -> None:
        self.model, self.keep_channels = model, keep_channels
        self.nodes: set[Node] = set()
        self.values: set[Value] = set()
        self.channels: dict[Node, Sequence[Channel]] = {}
        self._channel_of: dict[Value, Channel] = {}
        self._pending: list[Value | None] = list(graph.outputs)
        for block in model.editable_blocks(graph):
            self._pending += (value for value in block.initializers if value.pinned)
            for node in block:
                if keep_nodes or node.frozen or model.dialect.effect(node) is Effect.OBSERVABLE:
                    self._mark_node(node)
        self._propagate()
        if model.dialect.copy_op is not None:  # Such a format has no node without an output.
            for node in list(self.channels):
                if self.values.isdisjoint(node.outputs):
                    self._pending += node.outputs[:1]
                    self._propagate()

    def dead_channels(self, node: Node) -> list[Channel]:
        return [c for c in self.channels.get(node, ()) if self.values.isdisjoint(c.values)]

    def _propagate(self) -> None:
        while self._pending:
            value = self._pending.pop()
            if value is None or value in self.values:
                continue
            self.values.add(value)
            if value.producer is not None:
                self._mark_node(value.producer)
            if channel := self._channel_of.get(value):
                self._pending += (node.inputs[position] for node, position in channel.feeds)

    def _mark_node(self, node: Node) -> None:
        if node in self.nodes:
            return
        self.nodes.add(node)
        if node.parent is not None and node.parent.owner is not None:
            self._mark_node(node.parent.owner)
        if not node.blocks:
            self._pending += node.inputs
        elif not self.model.open_blocks(node):
            for inner in (node, *node.inner_nodes()):
                self.nodes.add(inner)
                self._pending += inner.inputs
        else:
            self._mark_control(node, (node, *(block.end for block in node.blocks)))

    def _mark_control(self, node: Node, readers: Iterable[Node]) -> None:
        channels = self.channels[node] = (
            () if self.keep_channels else self.model.dialect.channels(node)
        )
        self._channel_of |= {value: channel for channel in channels for value in channel.values}
        waiting = {feed for channel in channels for feed in channel.feeds}
        for reader in readers:
            self._pending += (v for k, v in enumerate(reader.inputs) if (reader, k) not in waiting)
