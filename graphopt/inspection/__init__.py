"""What a model holds and costs, as data."""
