# Everything that is safe for every input that the model accepts.
version: 1
passes:
  - check-cycles
  - sort
  - lower-loops
  - repeat: [dce, inline, identity, fold, shapes, cse, simplify, loops, fuse]
  - annotate
