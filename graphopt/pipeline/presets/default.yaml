# Everything that is safe for every input that the model accepts.
version: 1
passes:
  - check-cycles
  - sort
  - repeat: [dce, inline, identity, fold, shapes, cse, simplify, fuse]
  - annotate
