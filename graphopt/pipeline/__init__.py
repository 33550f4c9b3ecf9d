"""Configuration, the pass runner and its report."""
