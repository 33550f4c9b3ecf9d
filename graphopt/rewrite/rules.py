"""A rule is a named function whose docstring gives the identity and when it holds."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from graphopt.ir.graph import Node, Value
from graphopt.rewrite.editor import Editor

#: What replaces the node's outputs, even if it has none; True if the rule edited by itself;
#: None if it does not apply.
Outcome = Value | Sequence[Value | None] | bool | None
Rewrite = Callable[[Node, Editor], Outcome]


@dataclass(frozen=True)
class Rule:
    name: str
    #: The operators that the rule starts from; if there are none, it is tried on all.
    ops: tuple[str, ...]
    apply: Rewrite
    #: Whether floating-point results may round differently afterwards.
    rounds: bool
    dialect: str = "onnx"

    @property
    def doc(self) -> str:
        return (self.apply.__doc__ or "") + (" May change rounding." if self.rounds else "")


class RuleSet:
    """Rules in the order in which they are tried on a node."""

    def __init__(self, *parts: RuleSet, dialect: str = "onnx") -> None:
        self.dialect = dialect
        self.rules = [rule for part in parts for rule in part]

    def __iter__(self) -> Iterator[Rule]:
        return iter(self.rules)

    def on(self, *ops: str, rounds: bool = False) -> Callable[[Rewrite], Rewrite]:
        """Add the decorated function, under its own name with hyphens. It checks, then edits."""

        def add(function: Rewrite) -> Rewrite:
            name = function.__name__.replace("_", "-")
            self.rules.append(Rule(name, ops, function, rounds, self.dialect))
            return function

        return add

    @property
    def docs(self) -> dict[str, str]:
        return {rule.name: rule.doc for rule in self.rules}
