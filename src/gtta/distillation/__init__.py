"""Teaches a plan's gain to a model that takes one pass."""
