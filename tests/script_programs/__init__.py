"""Seeded random TorchScript programs, and the properties that optimizing them must keep.

From `tests/`, `python -m script_programs START COUNT` runs many seeds and
`python -m script_programs SEED --show` explains one.
"""
