"""Patterns that invite a rewrite, each with the near misses that would make the rewrite wrong."""

from fuzz.motifs import (
    activations,
    algebra,
    control,
    functions,
    layout,
    linear,
    loops,
    operators,
    pieces,
    shapes,
)

__all__ = [
    "activations",
    "algebra",
    "control",
    "functions",
    "layout",
    "linear",
    "loops",
    "operators",
    "pieces",
    "shapes",
]
