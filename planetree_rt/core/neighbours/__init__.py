"""Exact nearest-neighbour search: a vantage-point tree, and the SIMD scan for confidence."""
