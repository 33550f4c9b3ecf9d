"""Every pass and rule, by name."""

from graphopt.passes import dce, identity, structure

PASSES = {
    entry.name: entry for entry in (structure.CHECK_CYCLES, structure.SORT, dce.PASS, identity.PASS)
}
#: The pass that each rule belongs to.
RULES = {rule: entry for entry in PASSES.values() for rule in entry.rules}
