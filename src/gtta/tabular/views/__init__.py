"""Views of a table's rows."""
