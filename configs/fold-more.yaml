# Trade file size for fewer nodes.
version: 1
extends: default
# Inputs that have a default become constants, so that they can be folded.
freeze_initializers: true
options:
  fold:
    # Let a folded constant be up to 1 MB larger than the constants that it replaces.
    max_growth: 1000000
