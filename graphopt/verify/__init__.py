"""Runs models, to compare what they compute."""
