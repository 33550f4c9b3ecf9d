"""Each check is a function from a `Subject` to findings."""
