"""Image models that bring their own preprocessing."""
