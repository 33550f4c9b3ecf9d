"""Every pass and rule, by name."""

from graphopt.passes import (
    annotate,
    cse,
    dce,
    fold,
    fuse,
    identity,
    inline,
    loops,
    lowering,
    shapes,
    simplify,
    specialize,
    structure,
    upgrade,
)
from graphopt.passes.base import Pass
from graphopt.passes.loops import explain

_MODULES = (
    specialize,
    upgrade,
    lowering,
    dce,
    inline,
    identity,
    fold,
    cse,
    shapes,
    simplify,
    loops,
    fuse,
    annotate,
    explain,
)
_ALL = (structure.CHECK_CYCLES, structure.SORT, *(module.PASS for module in _MODULES))

PASSES: dict[str, Pass] = {entry.name: entry for entry in _ALL}
#: The pass that each rule belongs to.
RULES = {rule: entry for entry in PASSES.values() for rule in entry.rules}
