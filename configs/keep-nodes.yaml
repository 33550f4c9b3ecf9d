# The default pipeline, but hands off some nodes.
version: 1
extends: default
keep:
  # Shell patterns, matched against the names of nodes and of their outputs.
  names: ["debug*", "/head/*"]
  # An operator of another domain is written com.microsoft::Gelu.
  operators: [Dropout]
# Passes or single rules; `graphopt passes` lists them.
skip: [dead-opset]
