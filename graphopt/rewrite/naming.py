"""Names for new values, and the renaming that moved or inlined ones need."""

from __future__ import annotations

from graphopt.ir.graph import Block
from graphopt.ir.model import Model


class Namer:
    """Hands out names that nothing in the model has, or had when the namer was made."""

    def __init__(self, model: Model) -> None:
        self.taken = {value.name for block in model.all_blocks() for value in block.definitions()}
        self.counts: dict[str, int] = {}

    def fresh(self, base: str) -> str:
        name = base
        while not name or name in self.taken:
            self.counts[base] = self.counts.get(base, 0) + 1
            name = f"{base or 'value'}_{self.counts[base]}"
        self.taken.add(name)
        return name

    def separate(self, block: Block, outer: tuple[set[str], ...] = ()) -> None:
        """Rename whatever shares a name with something in its own or an enclosing block."""
        values = [value for value in block.definitions() if value.name]
        interface = {*block.inputs, *block.outputs}
        names: set[str] = set()
        for value in sorted(values, key=lambda v: not (v in interface or v.pinned)):
            if value.name in names or any(value.name in scope for scope in outer):
                value.name = self.fresh(value.name)
            names.add(value.name)
        nodes = list(block)
        self.taken.update(node.name for node in nodes)
        node_names: set[str] = set()
        for node in nodes:
            if node.name and node.name in node_names:  # ONNX Runtime refuses these.
                node.name = self.fresh(node.name)
            node_names.add(node.name)
            for inner in node.blocks:
                self.separate(inner, (*outer, names))
