"""Utilities that every package uses: errors, limits, files, text, compilation and processes."""
