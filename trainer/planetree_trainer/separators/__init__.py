"""Exact separators: the minimal tree of a given kind, or a witness that none exists."""
