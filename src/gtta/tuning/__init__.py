"""Chooses a plan's mixture, with labels or without. Knows nothing of frameworks."""
