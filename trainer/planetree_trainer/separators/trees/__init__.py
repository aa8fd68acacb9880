"""Conversion of a partition of the points to planes, and of those to a verified float32 model."""
