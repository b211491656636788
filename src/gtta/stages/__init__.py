"""The work behind each method of `GTTA`."""
