"""Counting by eroded segmentation, the paper's Algorithm 2."""
