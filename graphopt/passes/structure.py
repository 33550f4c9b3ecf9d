"""The two passes that every other one depends on."""

from __future__ import annotations

from graphopt.analysis.cycles import StructureError, find_problems
from graphopt.analysis.order import disordered_blocks, topological_order
from graphopt.passes.base import Context, Pass


def check_cycles(context: Context) -> None:
    if problems := [problem for problem in find_problems(context.model) if problem.fatal]:
        raise StructureError(context.source, problems)


def sort(context: Context) -> None:
    for graph in context.model.graphs:
        for block in disordered_blocks(graph):
            for node in topological_order(block):
                context.rewriter.move(node, block.end)
            context.rewriter.commit("sort-nodes", block, "put the nodes in topological order")


CHECK_CYCLES = Pass(
    "check-cycles",
    """Stop on a cycle, a recursive function, or an undefined or duplicate name.

It runs before anything else even if the pipeline leaves it out, since no pass is sound without it.
""",
    check_cycles,
)
SORT = Pass(
    "sort",
    """Put nodes in topological order.

Nodes that are in order already do not move. It runs at the start even if the pipeline leaves it
out, since the other passes rely on the order.
""",
    sort,
    {"sort-nodes": "Move each producer before its first reader."},
)
