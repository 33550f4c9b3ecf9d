"""What a pass is, and what it is given."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from graphopt.ir.model import Model
from graphopt.rewrite.rewriter import Rewriter


@dataclass(frozen=True)
class Option:
    """A setting of a pass: a flag, a count that is not negative, or one of `choices`."""

    name: str
    type: type
    default: Any
    help: str
    choices: tuple[str, ...] = ()


@dataclass
class Context:
    """What the passes of one run share."""

    model: Model
    rewriter: Rewriter
    #: What messages call the model.
    source: str = "model"
    #: The names of the rules that must not be applied.
    skip: frozenset[str] = frozenset()
    #: The options of the pass that is running, defaults included.
    options: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Pass:
    name: str
    #: A one-line summary, then a blank line and the details.
    doc: str
    run: Callable[[Context], None]
    #: Each rule's name and what it does.
    rules: Mapping[str, str] = field(default_factory=dict)
    options: tuple[Option, ...] = ()

    @property
    def summary(self) -> str:
        return self.doc.partition("\n")[0]
