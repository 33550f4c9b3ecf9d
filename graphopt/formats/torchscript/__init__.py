"""The `graphopt.torchscript` JSON format."""
