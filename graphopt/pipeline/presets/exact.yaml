# No rewrite that may change the rounding of a floating-point result.
version: 1
extends: default
exact: true
