"""The intermediate representation that every format is loaded into."""
