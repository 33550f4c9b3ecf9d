# Remove waste and nothing else: every node that stays is as the exporter wrote it.
version: 1
passes:
  - check-cycles
  - sort
  # A group runs again until a round changes nothing.
  - repeat: [dce, identity]
    max_rounds: 5
