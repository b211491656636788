"""Reads and writes files. Knows nothing of the mathematics."""
