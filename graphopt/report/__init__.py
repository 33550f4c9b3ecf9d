"""Presentation: data in, text out."""
