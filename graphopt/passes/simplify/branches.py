"""Rules for If."""

from __future__ import annotations

from graphopt.ir.graph import Node
from graphopt.rewrite.editor import Editor
from graphopt.rewrite.rules import Outcome, RuleSet

RULES = RuleSet()


@RULES.on("If")
def inline_constant_if(node: Node, ed: Editor) -> Outcome:
    """An If whose condition is known becomes the branch that it takes."""
    condition = ed.scalar(node.inputs[0])
    if condition is None or len(node.blocks) != 2:
        return None
    taken, other = sorted(node.blocks, key=lambda b: (b.role == "then_branch") != bool(condition))
    if len(taken.outputs) != len(node.outputs) or any(inner.frozen for inner in other.walk()):
        return None
    return ed.rewriter.dissolve(taken, node)
