"""The passes that a pipeline can name."""
